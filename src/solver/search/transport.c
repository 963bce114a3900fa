/*
 * Solves by successive shortest paths: each row in turn sends its demand along the cheapest path to a column
 * with supply left. A path may pass through a full column, by rerouting another row's flow out of that
 * column.
 *
 * Most rows have the same cost in most columns: the column's greatest. Once the paths have been extended from
 * one row, a row that is no nearer can shorten them only in its cheap columns, where it costs less than that.
 */
#include "solver/search/transport.h"

struct paths {
    int64_t *to_row, *to_column;
    int *row_before, *column_before;
    bool *changed; /* by row */

    /* The rest is set up when the first path needs rerouting. */
    int *cheap_columns; /* by row: a list in ascending order, which ends with NONE */
    uint64_t *users;    /* by column: one bit for each row with flow into it */
    int user_words;
    int64_t nearest_extended; /* the least `to_row` from which all columns have been tried */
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

static int *cheap_columns_of(const struct transport *transport, const struct paths *paths, int row)
{
    return &paths->cheap_columns[(ptrdiff_t)row * (transport->columns + 1)];
}

static void add_flow(const struct transport *transport, const struct paths *paths, int row, int column,
                     int64_t amount)
{
    int64_t flow = transport_flows(transport, row)[column] += amount;
    uint64_t bit = UINT64_C(1) << row % 64;

    if (paths->users) {
        uint64_t *word = &paths->users[(ptrdiff_t)column * paths->user_words + row / 64];

        *word = flow ? *word | bit : *word & ~bit;
    }
}

static bool prepare_rerouting(const struct transport *transport, struct paths *paths, struct arena *arena)
{
    int64_t *greatest = arena_copy(arena, transport->cost, (size_t)transport->columns, sizeof *greatest);

    paths->user_words = (int)divide_up(transport->rows, 64);
    paths->users = arena_array(arena, uint64_t, (int64_t)transport->columns * paths->user_words);
    paths->cheap_columns = arena_array(arena, int, (int64_t)transport->rows *(transport->columns + 1));
    if (arena->failed)
        return false;
    for (int row = 1; row < transport->rows; row++)
        for (int column = 0; column < transport->columns; column++)
            greatest[column] = MAX(greatest[column], transport_costs(transport, row)[column]);
    for (int row = 0; row < transport->rows; row++) {
        int *cheap = cheap_columns_of(transport, paths, row);

        for (int column = 0; column < transport->columns; column++) {
            if (transport_costs(transport, row)[column] < greatest[column])
                *cheap++ = column;
            if (transport_flows(transport, row)[column])
                add_flow(transport, paths, row, column, 0);
        }
        *cheap = NONE;
    }
    return true;
}

/* Extends the path to `column` on to the rows with flow into it. */
static void reroute_column(const struct transport *transport, const struct paths *paths, int column)
{
    for (int word = 0; word < paths->user_words; word++) {
        for (uint64_t bits = paths->users[(ptrdiff_t)column * paths->user_words + word]; bits;
             bits &= bits - 1) {
            int row = word * 64 + __builtin_ctzll(bits);
            int64_t cost = paths->to_column[column] - transport_costs(transport, row)[column];

            if (cost < paths->to_row[row]) {
                paths->to_row[row] = cost;
                paths->column_before[row] = column;
                paths->changed[row] = true;
            }
        }
    }
}

/* Whether going through `row` shortens the path to `column`. If so, the path now does. */
static inline bool relax(const struct transport *transport, const struct paths *paths, int row, int column)
{
    int64_t cost = transport_costs(transport, row)[column];

    if (cost == FORBIDDEN || paths->to_row[row] + cost >= paths->to_column[column])
        return false;
    paths->to_column[column] = paths->to_row[row] + cost;
    paths->row_before[column] = row;
    return true;
}

/* Extends the paths from `row` to each column, and on to its rows. Returns how many columns it tried. */
static int relax_row(const struct transport *transport, struct paths *paths, int row)
{
    const int *cheap = cheap_columns_of(transport, paths, row);
    int tried = 0;

    paths->changed[row] = false;
    if (paths->to_row[row] >= paths->nearest_extended) {
        for (; cheap[tried] != NONE; tried++)
            if (relax(transport, paths, row, cheap[tried]))
                reroute_column(transport, paths, cheap[tried]);
        return tried;
    }
    paths->nearest_extended = paths->to_row[row];
    for (; tried < transport->columns; tried++)
        if (relax(transport, paths, row, tried))
            reroute_column(transport, paths, tried);
    return tried;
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

static void start_paths(const struct transport *transport, const struct paths *paths, int start)
{
    for (int column = 0; column < transport->columns; column++)
        paths->to_column[column] = FORBIDDEN;
    paths->to_row[start] = 0;
}

static int find_path(const struct transport *transport, struct paths *paths, int start,
                     const struct inventory *inventory)
{
    /*
     * Rerouting never saves anything, so if a cheapest column has supply left, the direct path is the
     * shortest.
     */
    start_paths(transport, paths, start);
    for (int column = 0; column < transport->columns; column++)
        relax(transport, paths, start, column);
    int end = nearest_supply(transport, paths, true);
    if (end != NONE || (!paths->users && !prepare_rerouting(transport, paths, inventory->arena)))
        return end;
    for (int row = 0; row < transport->rows; row++)
        paths->to_row[row] = FORBIDDEN;
    start_paths(transport, paths, start);
    paths->nearest_extended = FORBIDDEN;
    relax_row(transport, paths, start);
    for (bool changed = true; changed;) {
        changed = false;
        for (int row = 0; row < transport->rows; row++) {
            if (paths->changed[row]) {
                inventory_spend(inventory, 1 + relax_row(transport, paths, row));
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

        add_flow(transport, paths, row, column, amount);
        if (row == start)
            return;
        column = paths->column_before[row];
        add_flow(transport, paths, row, column, -amount);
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
