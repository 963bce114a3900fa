#include "solver/assign/memory.h"

#include <stdlib.h>

#include "solver/search/transport.h"

/* Each cost outweighs any sum of those below it. */
#define COST_OFF_HOME (INT64_C(1) << 44)
#define COST_PER_DISTANCE (INT64_C(1) << 14)
enum { COST_OTHER_HOME_NODE = 1 };

/* One home node's share of one need. */
struct row {
    int choice, slot;
    const struct need *need;
};

/* Aligned DRAM has one possible source. HBM or CXL may have several, and is routed like the rest. */
static bool is_fixed(const struct choice *choice, const struct need *need)
{
    return need_is_aligned(need, choice->aligned) && choice->goal->task->mem_kind == MEMORY_DRAM;
}

/* Rounding the running total keeps each share within a page of its due, and makes them add up. */
static int64_t rounded_share(const struct choice *choice, const struct need *need, int slot)
{
    int64_t before = 0;

    for (int i = 0; i < slot; i++)
        before += choice->weights[i];
    return divide_up(need->pages * (before + choice->weights[slot]), choice->total_weight) -
           divide_up(need->pages * before, choice->total_weight);
}

static void grant_pages(const berth_machine *machine, int node, int pool, int64_t pages,
                        struct task_alloc *part, struct arena *arena)
{
    task_alloc_add_memory(arena, part,
                          (struct mem_alloc){machine->nodes[node].id, machine_huge_page_size(machine, pool),
                                             pool == ORDINARY ? pages * BASE_PAGE : pages});
}

void memory_reserve(struct stock *stock, const struct choice *choice, int sign)
{
    for (int i = 0; i < choice->goal->need_count; i++) {
        const struct need *need = &choice->goal->needs[i];

        for (int slot = 0; slot < choice->width && is_fixed(choice, need); slot++)
            stock->pages[choice->home[slot]][need->pool] -= sign * choice_share_up(choice, need, slot);
    }
}

void memory_take_aligned(struct stock *stock, const struct choice *choice, struct task_alloc *part,
                         struct arena *arena)
{
    memory_reserve(stock, choice, 1);
    for (int i = 0; i < choice->goal->need_count; i++) {
        const struct need *need = &choice->goal->needs[i];

        for (int slot = 0; slot < choice->width && is_fixed(choice, need); slot++)
            grant_pages(stock->machine, choice->home[slot], need->pool, rounded_share(choice, need, slot),
                        part, arena);
    }
}

/* With no `rows`, only counts them. */
static int list_rows(const struct choice *choices, int count, int pool, struct row *rows)
{
    int row_count = 0;

    for (int i = 0; i < count; i++) {
        for (int j = 0; j < choices[i].goal->need_count; j++) {
            const struct need *need = &choices[i].goal->needs[j];

            if (need->pool != pool || is_fixed(&choices[i], need))
                continue;
            for (int slot = 0; slot < choices[i].width && rows; slot++)
                rows[row_count + slot] = (struct row){i, slot, need};
            row_count += choices[i].width;
        }
    }
    return row_count;
}

static int64_t cost_of(const struct stock *stock, const struct choice *choice, const struct row *row,
                       int source)
{
    const berth_machine *machine = stock->machine;

    if (!scope_admits_source(stock, choice->goal, &choice->scope, row->need, source))
        return FORBIDDEN;
    if (machine_serves(machine, source, choice->home[row->slot]))
        return 0;
    if (need_is_aligned(row->need, choice->aligned))
        return FORBIDDEN;
    if (serves_home(machine, source, choice->home, choice->width))
        return COST_OTHER_HOME_NODE;
    int distance = choice_distance(machine, choice, source);
    return distance * COST_PER_DISTANCE + (row->need->policy == POLICY_NONE ? 0 : COST_OFF_HOME);
}

struct pool_of_stock {
    const struct stock *stock;
    int pool;
};

/* Of equally near nodes the roomiest gives first, so that memory lies on few. */
static int by_room(const void *one, const void *other, void *context)
{
    const struct pool_of_stock *which = context;
    int left = *(const int *)one;
    int right = *(const int *)other;
    int order = compare(which->stock->pages[right][which->pool], which->stock->pages[left][which->pool]);

    return order ? order : compare(left, right);
}

static bool route_pool(struct stock *stock, const struct choice *choices, int count, int pool,
                       const struct delivery *delivery, struct score *score)
{
    int nodes = stock->machine->node_count;
    int row_count = list_rows(choices, count, pool, NULL);
    struct transport transport;

    if (!row_count)
        return true;
    struct row *rows = arena_array(stock->arena, struct row, row_count);
    int *sources = arena_array(stock->arena, int, nodes);
    if (!transport_init(&transport, stock, row_count, nodes))
        return false;
    list_rows(choices, count, pool, rows);
    for (int node = 0; node < nodes; node++)
        sources[node] = node;
    qsort_r(sources, (size_t)nodes, sizeof *sources, by_room, &(struct pool_of_stock){stock, pool});
    for (int column = 0; column < nodes; column++)
        transport.supply[column] = stock->pages[sources[column]][pool];
    for (int i = 0; i < row_count; i++) {
        transport.demand[i] = rounded_share(&choices[rows[i].choice], rows[i].need, rows[i].slot);
        for (int column = 0; column < nodes; column++)
            transport_costs(&transport, i)[column] =
                cost_of(stock, &choices[rows[i].choice], &rows[i], sources[column]);
    }
    if (!transport_solve(&transport, stock))
        return false;
    for (int i = 0; i < row_count; i++) {
        for (int column = 0; column < nodes; column++) {
            int64_t pages = transport_flows(&transport, i)[column];

            if (transport_costs(&transport, i)[column] >= COST_OFF_HOME)
                score->step[STEP_OFF_HOME] += pages * (rows[i].need->page_size / BASE_PAGE);
            if (!delivery || !pages)
                continue;
            stock->pages[sources[column]][pool] -= pages;
            grant_pages(stock->machine, sources[column], pool, pages, delivery->parts[rows[i].choice],
                        delivery->arena);
        }
    }
    return true;
}

bool memory_route(struct stock *stock, const struct choice *choices, int count,
                  const struct delivery *delivery, struct score *score)
{
    struct arena_mark mark = arena_mark(stock->arena);
    bool fits = true;

    score->step[STEP_OFF_HOME] = 0;
    for (int pool = 0; pool < stock->machine->pool_count && fits; pool++)
        fits = route_pool(stock, choices, count, pool, delivery, score);
    arena_rewind(stock->arena, mark);
    return fits;
}
