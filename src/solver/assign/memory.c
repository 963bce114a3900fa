#include "solver/assign/memory.h"

#include <stdlib.h>

#include "solver/search/transport.h"

/* Each cost outweighs any sum of those below it. */
#define COST_OFF_HOME (INT64_C(1) << 44)
#define COST_PER_DISTANCE (INT64_C(1) << 14)
enum { COST_OTHER_HOME_NODE = 1 };

/* A row of the transportation problem: one home node's share of one request. The columns are the nodes. */
struct row {
    int choice, slot;
    const struct mem_req *mem_req;
};

/* Aligned DRAM has one possible source. HBM or CXL may have several, and is routed like the rest. */
static bool is_fixed(const struct choice *choice, const struct mem_req *mem_req)
{
    return mem_req_is_aligned(mem_req, choice->aligned) && choice->sized->task->mem_kind == MEMORY_DRAM;
}

/*
 * Rounding the running total keeps each share within a page of its exact value, and makes the shares add up.
 */
static int64_t rounded_share(const struct choice *choice, const struct mem_req *mem_req, int slot)
{
    int64_t before = 0;

    for (int i = 0; i < slot; i++)
        before += choice->weights[i];
    return divide_up(mem_req->pages * (before + choice->weights[slot]), choice->total_weight) -
           divide_up(mem_req->pages * before, choice->total_weight);
}

static void grant_pages(const berth_machine *machine, int node, int pool, int64_t pages,
                        struct task_alloc *alloc, struct arena *arena)
{
    task_alloc_add_memory(arena, alloc,
                          (struct mem_alloc){machine->nodes[node].id, machine_huge_page_size(machine, pool),
                                             pool == ORDINARY ? pages * BASE_PAGE : pages});
}

void memory_reserve(struct inventory *inventory, const struct choice *choice, int sign)
{
    for (int i = 0; i < choice->sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &choice->sized->mem_reqs[i];

        for (int slot = 0; slot < choice->width && is_fixed(choice, mem_req); slot++)
            inventory->pages[choice->home[slot]][mem_req->pool] -=
                sign * choice_share_up(choice, mem_req, slot);
    }
}

void memory_take_aligned(struct inventory *inventory, const struct choice *choice, struct task_alloc *alloc,
                         struct arena *arena)
{
    memory_reserve(inventory, choice, 1);
    for (int i = 0; i < choice->sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &choice->sized->mem_reqs[i];

        for (int slot = 0; slot < choice->width && is_fixed(choice, mem_req); slot++)
            grant_pages(inventory->machine, choice->home[slot], mem_req->pool,
                        rounded_share(choice, mem_req, slot), alloc, arena);
    }
}

/* With no `rows`, only counts them. */
static int list_rows(const struct choice *choices, int count, int pool, struct row *rows)
{
    int row_count = 0;

    for (int i = 0; i < count; i++) {
        for (int j = 0; j < choices[i].sized->mem_req_count; j++) {
            const struct mem_req *mem_req = &choices[i].sized->mem_reqs[j];

            if (mem_req->pool != pool || is_fixed(&choices[i], mem_req))
                continue;
            for (int slot = 0; slot < choices[i].width && rows; slot++)
                rows[row_count + slot] = (struct row){i, slot, mem_req};
            row_count += choices[i].width;
        }
    }
    return row_count;
}

static int64_t cost_of(const struct inventory *inventory, const struct choice *choice, const struct row *row,
                       int source)
{
    const berth_machine *machine = inventory->machine;

    if (!scope_admits_memory(inventory, choice->sized, &choice->scope, row->mem_req, source))
        return FORBIDDEN;
    if (machine_serves(machine, source, choice->home[row->slot]))
        return 0;
    if (mem_req_is_aligned(row->mem_req, choice->aligned))
        return FORBIDDEN;
    if (serves_home(machine, source, choice->home, choice->width))
        return COST_OTHER_HOME_NODE;
    int distance = choice_distance(machine, choice, source);
    return distance * COST_PER_DISTANCE + (row->mem_req->policy == POLICY_NONE ? 0 : COST_OFF_HOME);
}

struct pool_order {
    const struct inventory *inventory;
    int pool;
};

/*
 * Of equally near nodes, the one with the most free pages gives first, so that the memory lies on few nodes.
 */
static int by_falling_free_pages(const void *one, const void *other, void *context)
{
    const struct pool_order *which = context;
    int left = *(const int *)one;
    int right = *(const int *)other;
    int order =
        compare(which->inventory->pages[right][which->pool], which->inventory->pages[left][which->pool]);

    return order ? order : compare(left, right);
}

static bool route_pool(struct inventory *inventory, const struct choice *choices, int count, int pool,
                       const struct memory_output *output, struct score *score)
{
    int nodes = inventory->machine->node_count;
    int row_count = list_rows(choices, count, pool, NULL);
    struct transport transport;

    if (!row_count)
        return true;
    struct row *rows = arena_array(inventory->arena, struct row, row_count);
    int *sources = arena_array(inventory->arena, int, nodes);
    if (!transport_init(&transport, inventory, row_count, nodes))
        return false;
    list_rows(choices, count, pool, rows);
    for (int node = 0; node < nodes; node++)
        sources[node] = node;
    qsort_r(sources, (size_t)nodes, sizeof *sources, by_falling_free_pages,
            &(struct pool_order){inventory, pool});
    for (int column = 0; column < nodes; column++)
        transport.supply[column] = inventory->pages[sources[column]][pool];
    for (int i = 0; i < row_count; i++) {
        transport.demand[i] = rounded_share(&choices[rows[i].choice], rows[i].mem_req, rows[i].slot);
        for (int column = 0; column < nodes; column++)
            transport_costs(&transport, i)[column] =
                cost_of(inventory, &choices[rows[i].choice], &rows[i], sources[column]);
    }
    if (!transport_solve(&transport, inventory))
        return false;
    for (int i = 0; i < row_count; i++) {
        for (int column = 0; column < nodes; column++) {
            int64_t pages = transport_flows(&transport, i)[column];

            if (transport_costs(&transport, i)[column] >= COST_OFF_HOME)
                score->step[STEP_OFF_HOME] += pages * (rows[i].mem_req->page_size / BASE_PAGE);
            if (!output || !pages)
                continue;
            inventory->pages[sources[column]][pool] -= pages;
            grant_pages(inventory->machine, sources[column], pool, pages, output->allocs[rows[i].choice],
                        output->arena);
        }
    }
    return true;
}

bool memory_route(struct inventory *inventory, const struct choice *choices, int count,
                  const struct memory_output *output, struct score *score)
{
    SCRATCH_SCOPE(inventory->arena);

    score->step[STEP_OFF_HOME] = 0;
    for (int pool = 0; pool < inventory->machine->pool_count; pool++)
        if (!route_pool(inventory, choices, count, pool, output, score))
            return false;
    return true;
}
