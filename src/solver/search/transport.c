/*
 * Solves by successive shortest paths: each row in turn sends its demand along the cheapest path to a column
 * with supply left. A path may pass through a full column, by rerouting another row's flow out of that
 * column.
 */
#include "solver/search/transport.h"

struct paths {
    int64_t *to_row, *to_column;
    int *row_before, *column_before;
    bool *changed; /* by row */
};

bool transport_init(struct transport *transport, const struct inventory *inventory, int rows, int columns)
{
    *transport = (struct transport){
        .rows = rows,
        .columns = columns,
        .demand = arena_array(inventory->arena, int64_t, rows),
        .supply = arena_array(inventory->arena, int64_t, columns),
        .cost = arena_array(inventory->arena, int64_t, (int64_t)rows * columns),
        .flow = arena_array(inventory->arena, int64_t, (int64_t)rows * columns),
    };
    inventory_spend(inventory, 4 + (int64_t)rows * columns / 2);
    return !inventory->arena->failed;
}

/*
 * Extends the paths from `row` to each column. With `reroute`, also on to the rows with flow into that
 * column.
 */
static void relax_row(const struct transport *transport, const struct paths *paths, int row, bool reroute)
{
    const int64_t *costs = transport_costs(transport, row);

    paths->changed[row] = false;
    for (int column = 0; column < transport->columns; column++) {
        if (costs[column] == FORBIDDEN || paths->to_row[row] + costs[column] >= paths->to_column[column])
            continue;
        paths->to_column[column] = paths->to_row[row] + costs[column];
        paths->row_before[column] = row;
        for (int other = 0; reroute && other < transport->rows; other++) {
            if (!transport_flows(transport, other)[column])
                continue;
            int64_t cost = paths->to_column[column] - transport_costs(transport, other)[column];
            if (cost < paths->to_row[other]) {
                paths->to_row[other] = cost;
                paths->column_before[other] = column;
                paths->changed[other] = true;
            }
        }
    }
}

/*
 * The cheapest column with supply left, or NONE. With `directly`, also NONE if some full column is cheaper.
 */
static int nearest_supply(const struct transport *transport, const struct paths *paths, bool directly)
{
    int64_t least = FORBIDDEN;
    int nearest = NONE;

    for (int column = 0; column < transport->columns; column++) {
        int64_t cost = paths->to_column[column];

        least = MIN(least, cost);
        if (transport->supply[column] && cost != FORBIDDEN &&
            (nearest == NONE || cost < paths->to_column[nearest]))
            nearest = column;
    }
    return nearest != NONE && directly && least < paths->to_column[nearest] ? NONE : nearest;
}

static void start_paths(const struct transport *transport, const struct paths *paths, int start, bool reroute)
{
    for (int column = 0; column < transport->columns; column++)
        paths->to_column[column] = FORBIDDEN;
    for (int row = 0; reroute && row < transport->rows; row++)
        paths->to_row[row] = FORBIDDEN;
    paths->to_row[start] = 0;
    relax_row(transport, paths, start, reroute);
}

static int find_path(const struct transport *transport, const struct paths *paths, int start,
                     const struct inventory *inventory)
{
    /*
     * Rerouting never saves anything, so if a cheapest column has supply left, the direct path is the
     * shortest.
     */
    start_paths(transport, paths, start, false);
    int end = nearest_supply(transport, paths, true);
    if (end != NONE)
        return end;
    start_paths(transport, paths, start, true);
    for (bool changed = true; changed;) {
        changed = false;
        for (int row = 0; row < transport->rows; row++) {
            if (paths->changed[row]) {
                inventory_spend(inventory, 1 + (transport->rows + transport->columns) / 2);
                relax_row(transport, paths, row, true);
                changed = true;
            }
        }
    }
    return nearest_supply(transport, paths, false);
}

static void augment(const struct transport *transport, const struct paths *paths, int start, int end)
{
    int64_t amount = MIN(transport->demand[start], transport->supply[end]);

    for (int row = paths->row_before[end]; row != start; row = paths->row_before[paths->column_before[row]])
        amount = MIN(amount, transport_flows(transport, row)[paths->column_before[row]]);
    transport->demand[start] -= amount;
    transport->supply[end] -= amount;
    for (int column = end;;) {
        int row = paths->row_before[column];

        transport_flows(transport, row)[column] += amount;
        if (row == start)
            return;
        column = paths->column_before[row];
        transport_flows(transport, row)[column] -= amount;
    }
}

bool transport_solve(struct transport *transport, const struct inventory *inventory)
{
    struct paths paths = {
        .to_row = arena_array(inventory->arena, int64_t, transport->rows),
        .to_column = arena_array(inventory->arena, int64_t, transport->columns),
        .row_before = arena_array(inventory->arena, int, transport->columns),
        .column_before = arena_array(inventory->arena, int, transport->rows),
        .changed = arena_array(inventory->arena, bool, transport->rows),
    };

    if (inventory->arena->failed)
        return false;
    for (int row = 0; row < transport->rows; row++) {
        while (transport->demand[row]) {
            int end = find_path(transport, &paths, row, inventory);

            if (end == NONE)
                return false;
            augment(transport, &paths, row, end);
        }
    }
    return true;
}
