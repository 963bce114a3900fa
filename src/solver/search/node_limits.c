#include "solver/search/node_limits.h"

#include <limits.h>
#include <stdlib.h>

static void add_supply(struct device_demand *demand, const struct locality *locality, int count)
{
    int i = 0;

    while (i < demand->supply_count && demand->supplies[i].locality != locality)
        i++;
    demand->supply_count = MAX(demand->supply_count, i + 1);
    demand->supplies[i].locality = locality;
    demand->supplies[i].count += count;
}

static int step_of_policy(enum policy policy)
{
    if (policy == POLICY_NONE)
        return NONE;
    return policy == POLICY_LOCAL_FIRST ? STEP_FIRST_DEVICES : STEP_DEVICES;
}

static bool build_demand(const struct node_limits *limits, const struct device_req *req,
                         struct device_demand *demand)
{
    const struct inventory *inventory = limits->inventory;
    int total = 0;

    *demand = (struct device_demand){
        .count = req->count,
        .step = step_of_policy(req->policy),
        .on_home = policy_is_on_home(req->policy),
        .supplies = arena_array(inventory->arena, struct device_supply, inventory->machine->locality_count),
    };
    for (int device_class = 0; device_class < inventory->device_class_count && demand->supplies;
         device_class++) {
        int count = req->near ? inventory->device_classes[device_class].count
                              : inventory->device_classes[device_class].free;

        if (count && scope_admits_devices(inventory, limits->sized, &limits->scope, req, device_class)) {
            add_supply(demand,
                       machine_locality(inventory->machine, inventory->device_classes[device_class].first),
                       count);
            total += count;
        }
    }
    return total >= req->count;
}

static bool build_demands(struct node_limits *limits)
{
    const struct task *task = limits->sized->task;

    limits->demand_count = task->device_req_count;
    limits->overlapping_reqs = task_has_overlapping_device_reqs(task);
    for (int i = 0; i < task->device_req_count; i++) {
        if (!build_demand(limits, &task->device_reqs[i], &limits->demands[i]))
            return false;
        limits->max_supplies = MAX(limits->max_supplies, limits->demands[i].supply_count);
    }
    return true;
}

/* Fills in the free pages that are local to each node. False if the whole scope has too few. */
static bool count_pages(struct node_limits *limits, const struct mem_req *mem_req, int64_t *local_pages)
{
    const berth_machine *machine = limits->inventory->machine;
    int64_t total = 0;

    for (int source = 0; source < machine->node_count; source++) {
        if (!scope_admits_memory(limits->inventory, limits->sized, &limits->scope, mem_req, source))
            continue;
        int64_t pages = limits->inventory->pages[source][mem_req->pool];
        total += pages;
        if (machine->nodes[source].core_count) {
            local_pages[source] = pages;
            continue;
        }
        for (int node = 0, served = 0; node < machine->node_count; node++) {
            if (machine_serves(machine, source, node)) {
                local_pages[node] += pages;
                limits->shared_sources |= ++served > 1;
            }
        }
    }
    return total >= mem_req->pages;
}

/* A hard policy binds memory even when no amount is asked for, so there has to be some. */
static bool has_memory_to_bind(const struct node_limits *limits)
{
    const berth_machine *machine = limits->inventory->machine;

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].has_memory && machine->nodes[node].kind == limits->sized->task->mem_kind &&
            scope_admits_node(machine, &limits->scope, limits->sized->task->memory_policy, node))
            return true;
    return false;
}

static bool build_pools(struct node_limits *limits)
{
    const struct sized_task *sized = limits->sized;

    for (int i = 0; i < sized->mem_req_count; i++) {
        limits->local_pages[i] =
            arena_array(limits->inventory->arena, int64_t, limits->inventory->machine->node_count);
        if (!limits->local_pages[i] || !count_pages(limits, &sized->mem_reqs[i], limits->local_pages[i]))
            return false;
    }
    return !policy_is_hard(sized->task->memory_policy) || has_memory_to_bind(limits);
}

/* The most cores of the node, smallest first, whose CPUs come to no more than `cpus`. */
static int cores_within(const struct node_limits *limits, int node, int64_t cpus)
{
    const struct inventory *inventory = limits->inventory;
    int cores = 0;

    for (int size = 1; size <= inventory->machine->threads; size++) {
        for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
             core_class++) {
            int taken = inventory->core_classes[core_class].size == size
                            ? (int)MIN(limits->available[core_class], cpus / size)
                            : 0;

            cores += taken;
            cpus -= (int64_t)taken * size;
        }
    }
    return cores;
}

/*
 * The most units whose share of aligned memory the node has free. This is exact except under BY_WEIGHT, where
 * the task's total weight is not known yet and is taken at its greatest.
 */
static int memory_limit(const struct node_limits *limits, int node)
{
    const struct sized_task *sized = limits->sized;
    const berth_machine *machine = limits->inventory->machine;
    int64_t total = (int64_t)sized->units * (sized->measure == BY_WEIGHT ? machine->threads : 1);
    int64_t limit = total;

    if (policy_is_on_home(sized->task->memory_policy) && sized->task->mem_kind == MEMORY_DRAM &&
        !machine->nodes[node].has_memory)
        return 0;
    for (int i = 0; i < sized->mem_req_count; i++)
        if (mem_req_is_aligned(&sized->mem_reqs[i], limits->aligned) &&
            limits->local_pages[i][node] < sized->mem_reqs[i].pages)
            limit = MIN(limit, limits->local_pages[i][node] * total / sized->mem_reqs[i].pages);
    return sized->measure == BY_WEIGHT ? MIN(cores_within(limits, node, limit), sized->units) : (int)limit;
}

/* A socket that cannot give its whole part gives nothing. */
static void drop_short_sockets(const struct node_limits *limits, int *socket_units)
{
    const struct inventory *inventory = limits->inventory;

    for (int core_class = 0; core_class < inventory->core_class_count; core_class++)
        socket_units[inventory->core_classes[core_class].socket] += limits->available[core_class];
    for (int core_class = 0; core_class < inventory->core_class_count; core_class++)
        if (socket_units[inventory->core_classes[core_class].socket] < limits->sized->per_socket)
            limits->available[core_class] = 0;
}

static int units_in_socket(const struct node_limits *limits, int node, int socket)
{
    const struct inventory *inventory = limits->inventory;
    int available = 0;

    for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
         core_class++)
        available += inventory->core_classes[core_class].socket == socket ? limits->available[core_class] : 0;
    return available;
}

/*
 * Narrows the node's limits to the socket shape. Returns what the node's class takes from its sockets: 0 if
 * it has its sockets to itself, 1 + the socket if it shares one with other nodes, and otherwise NONE, for a
 * node that is like no other.
 */
static int fit_socket_shape(const struct node_limits *limits, int node, const int *socket_units)
{
    const struct inventory *inventory = limits->inventory;
    int per_socket = limits->sized->per_socket;
    int sockets = 0;
    int max_in_sockets = 0;
    bool enclosed = true;

    for (int socket = 0; socket < inventory->machine->socket_count; socket++) {
        int available =
            machine_in_socket(inventory->machine, node, socket) ? units_in_socket(limits, node, socket) : 0;

        if (!available)
            continue;
        limits->socket[node] = sockets++ ? NONE : socket;
        max_in_sockets += MIN(available, per_socket);
        enclosed &= available == socket_units[socket];
    }
    limits->max_units[node] = MIN(limits->max_units[node], max_in_sockets);
    if (!enclosed)
        return limits->socket[node] == NONE ? NONE : 1 + limits->socket[node];
    limits->max_units[node] -= limits->max_units[node] % per_socket;
    limits->min_units[node] = MAX(limits->min_units[node], per_socket);
    return 0;
}

/* The size of the node's free cores, or NONE if they differ. 0 where sizes do not matter. */
static int common_size(const struct node_limits *limits, int node)
{
    const struct inventory *inventory = limits->inventory;
    int size = 0;

    if (limits->sized->measure != BY_FILL && limits->sized->measure != BY_WEIGHT)
        return 0;
    for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
         core_class++) {
        if (limits->available[core_class] && size && size != inventory->core_classes[core_class].size)
            return NONE;
        if (limits->available[core_class])
            size = inventory->core_classes[core_class].size;
    }
    return size;
}

static void measure_node(const struct node_limits *limits, int node, const int *socket_units)
{
    const struct inventory *inventory = limits->inventory;
    const struct sized_task *sized = limits->sized;
    int available = sized->measure == BY_NODE;

    for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
         core_class++)
        available += limits->available[core_class];
    if (!available || (inventory->node_caps && !inventory->node_caps[node]))
        return;
    limits->max_units[node] = MIN(available, memory_limit(limits, node));
    if (inventory->node_caps)
        limits->max_units[node] = MIN(limits->max_units[node], inventory->node_caps[node]);
    limits->min_units[node] = MAX(sized->per_node, 1);
    if (sized->per_node)
        limits->max_units[node] = MIN(limits->max_units[node], sized->per_node);
    int sockets = sized->per_socket ? fit_socket_shape(limits, node, socket_units) : 0;
    int size = common_size(limits, node);
    bool unique = sockets == NONE || size == NONE || limits->shared_sources;
    limits->node_class[node] = unique ? -1 - node : sockets * (inventory->machine->threads + 1) + size;
    if (limits->max_units[node] < limits->min_units[node])
        limits->max_units[node] = 0;
}

static bool measure_nodes(const struct node_limits *limits)
{
    const struct inventory *inventory = limits->inventory;
    int *socket_units = NULL;

    for (int core_class = inventory->first_class[limits->first_node];
         core_class < inventory->core_class_count; core_class++)
        if (limits->sized->measure != BY_NODE && scope_admits_cores(inventory, limits->sized, &limits->scope,
                                                                    &inventory->core_classes[core_class]))
            limits->available[core_class] =
                core_class_units(&inventory->core_classes[core_class], limits->sized->measure);
    if (limits->sized->per_socket) {
        socket_units = arena_array(inventory->arena, int, inventory->machine->socket_count);
        if (!socket_units)
            return false;
        drop_short_sockets(limits, socket_units);
    }
    for (int node = limits->first_node; node < inventory->machine->node_count; node++)
        measure_node(limits, node, socket_units);
    return true;
}

/* A task that keeps CPUs has their nodes in every home. False if one of those cannot give them. */
static bool require_kept(struct node_limits *limits)
{
    const struct inventory *inventory = limits->inventory;

    if (!(limits->required = arena_array(inventory->arena, bool, inventory->machine->node_count)))
        return false;
    for (int node = 0; node < inventory->machine->node_count; node++) {
        int kept = 0;

        for (int i = inventory->first_class[node]; i < inventory->first_class[node + 1]; i++) {
            if (limits->available[i] < units_kept(limits, i))
                return false;
            kept += units_kept(limits, i);
        }
        if (!kept)
            continue;
        limits->required[node] = true;
        limits->required_count++;
        limits->node_class[node] = -1 - node;
        limits->min_units[node] = MAX(limits->min_units[node], kept);
        if (limits->max_units[node] < limits->min_units[node])
            return false;
    }
    return true;
}

/* Sets the range of widths for which the limits could add up. False if there is none. */
static bool find_widths(struct node_limits *limits)
{
    const struct sized_task *sized = limits->sized;
    int candidates = 0;
    int total = 0;
    int largest = 0;
    int smallest_min = INT_MAX;

    for (int node = 0; node < limits->inventory->machine->node_count; node++) {
        if (!limits->max_units[node])
            continue;
        candidates++;
        total += limits->max_units[node];
        largest = MAX(largest, limits->max_units[node]);
        smallest_min = MIN(smallest_min, limits->min_units[node]);
    }
    if (!largest || total < sized->units)
        return false;
    limits->min_width = MAX((int)divide_up(sized->units, largest), limits->required_count);
    limits->max_width =
        task_has_policy(sized->task, POLICY_SINGLE_NODE) ? 1 : MIN(candidates, sized->units / smallest_min);
    return limits->min_width <= limits->max_width;
}

bool node_limits_build(struct node_limits *limits)
{
    const struct inventory *inventory = limits->inventory;
    const struct sized_task *sized = limits->sized;
    int nodes = inventory->machine->node_count;

    limits->available = arena_array(inventory->arena, int, inventory->core_class_count);
    limits->max_units = arena_array(inventory->arena, int, nodes);
    limits->min_units = arena_array(inventory->arena, int, nodes);
    limits->socket = arena_array(inventory->arena, int, nodes);
    limits->node_class = arena_array(inventory->arena, int, nodes);
    limits->demands = arena_array(inventory->arena, struct device_demand, sized->task->device_req_count);
    if (!inventory_spend(inventory,
                         40 + 2 * nodes + inventory->core_class_count + inventory->device_class_count))
        return false;
    if (!build_demands(limits) || !build_pools(limits) || !measure_nodes(limits) ||
        (sized->task->kept && !require_kept(limits)))
        return false;
    limits->sum_suffices = !sized->per_socket && !limits->shared_sources && sized->measure != BY_FILL &&
                           sized->measure != BY_WEIGHT && !sized->task->kept;
    return find_widths(limits);
}

int demand_nearest(const struct node_limits *limits, const struct device_demand *demand)
{
    int nearest = UNREACHABLE;

    for (int node = 0; node < limits->inventory->machine->node_count; node++)
        for (int i = 0; i < demand->supply_count && limits->max_units[node]; i++)
            nearest = MIN(nearest, demand->supplies[i].locality->distance[node]);
    return nearest;
}
