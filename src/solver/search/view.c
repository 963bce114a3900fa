#include "solver/search/view.h"

#include <limits.h>
#include <stdlib.h>

static void add_offer(struct demand *demand, const struct locality *locality, int count)
{
    int i = 0;

    while (i < demand->offer_count && demand->offers[i].locality != locality)
        i++;
    demand->offer_count = MAX(demand->offer_count, i + 1);
    demand->offers[i].locality = locality;
    demand->offers[i].count += count;
}

static bool build_demand(const struct view *view, const struct device_req *req, struct demand *demand)
{
    const struct stock *stock = view->stock;
    int total = 0;

    *demand = (struct demand){
        .count = req->count,
        .step = req->policy == POLICY_NONE          ? NONE
                : req->policy == POLICY_LOCAL_FIRST ? STEP_FIRST_DEVICES
                                                    : STEP_DEVICES,
        .on_home = policy_is_on_home(req->policy),
        .offers = arena_array(stock->arena, struct offer, stock->machine->locality_count),
    };
    for (int lot = 0; lot < stock->lot_count && demand->offers; lot++) {
        int count = req->near ? stock->lots[lot].count : stock->lots[lot].free;

        if (count && scope_admits_lot(stock, view->goal, &view->scope, req, lot)) {
            add_offer(demand, machine_locality(stock->machine, stock->lots[lot].first), count);
            total += count;
        }
    }
    return total >= req->count;
}

static bool build_demands(struct view *view)
{
    const struct task *task = view->goal->task;

    view->demand_count = task->device_req_count;
    view->rival_wants = task_has_overlapping_device_reqs(task);
    for (int i = 0; i < task->device_req_count; i++) {
        if (!build_demand(view, &task->device_reqs[i], &view->demands[i]))
            return false;
        view->most_offers = MAX(view->most_offers, view->demands[i].offer_count);
    }
    return true;
}

static bool count_pages(struct view *view, const struct need *need, int64_t *beside)
{
    const berth_machine *machine = view->stock->machine;
    int64_t total = 0;

    for (int source = 0; source < machine->node_count; source++) {
        if (!scope_admits_source(view->stock, view->goal, &view->scope, need, source))
            continue;
        int64_t pages = view->stock->pages[source][need->pool];
        total += pages;
        if (machine->nodes[source].core_count) {
            beside[source] = pages;
            continue;
        }
        for (int node = 0, served = 0; node < machine->node_count; node++) {
            if (machine_serves(machine, source, node)) {
                beside[node] += pages;
                view->shared_sources |= ++served > 1;
            }
        }
    }
    return total >= need->pages;
}

/* A hard policy binds memory even when no amount is asked for, so there has to be some. */
static bool has_memory_to_bind(const struct view *view)
{
    const berth_machine *machine = view->stock->machine;

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].has_memory && machine->nodes[node].kind == view->goal->task->mem_kind &&
            scope_admits_node(machine, &view->scope, view->goal->task->memory_policy, node))
            return true;
    return false;
}

static bool build_pools(struct view *view)
{
    const struct goal *goal = view->goal;

    for (int i = 0; i < goal->need_count; i++) {
        view->beside[i] = arena_array(view->stock->arena, int64_t, view->stock->machine->node_count);
        if (!view->beside[i] || !count_pages(view, &goal->needs[i], view->beside[i]))
            return false;
    }
    return !policy_is_hard(goal->task->memory_policy) || has_memory_to_bind(view);
}

/* The most cores of the node, smallest first, whose CPUs come to no more than `cpus`. */
static int cores_within(const struct view *view, int node, int64_t cpus)
{
    const struct stock *stock = view->stock;
    int cores = 0;

    for (int size = 1; size <= stock->machine->threads; size++) {
        for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++) {
            int taken = stock->bins[bin].size == size ? (int)MIN(view->room[bin], cpus / size) : 0;

            cores += taken;
            cpus -= (int64_t)taken * size;
        }
    }
    return cores;
}

/* Exact, but by weight: there the job's total is not known yet, and is taken at its most. */
static int memory_limit(const struct view *view, int node)
{
    const struct goal *goal = view->goal;
    const berth_machine *machine = view->stock->machine;
    int64_t total = (int64_t)goal->units * (goal->measure == BY_WEIGHT ? machine->threads : 1);
    int64_t limit = total;

    if (policy_is_on_home(goal->task->memory_policy) && goal->task->mem_kind == MEMORY_DRAM &&
        !machine->nodes[node].has_memory)
        return 0;
    for (int i = 0; i < goal->need_count; i++)
        if (need_is_aligned(&goal->needs[i], view->aligned) && view->beside[i][node] < goal->needs[i].pages)
            limit = MIN(limit, view->beside[i][node] * total / goal->needs[i].pages);
    return goal->measure == BY_WEIGHT ? MIN(cores_within(view, node, limit), goal->units) : (int)limit;
}

/* A socket that cannot give its whole part gives nothing. */
static void drop_short_sockets(const struct view *view, int *socket_room)
{
    const struct stock *stock = view->stock;

    for (int bin = 0; bin < stock->bin_count; bin++)
        socket_room[stock->bins[bin].socket] += view->room[bin];
    for (int bin = 0; bin < stock->bin_count; bin++)
        if (socket_room[stock->bins[bin].socket] < view->goal->per_socket)
            view->room[bin] = 0;
}

static int room_in_socket(const struct view *view, int node, int socket)
{
    const struct stock *stock = view->stock;
    int room = 0;

    for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++)
        room += stock->bins[bin].socket == socket ? view->room[bin] : 0;
    return room;
}

/* Returns the node's texture as far as sockets go, or NONE if it is like no other. */
static int fit_socket_shape(const struct view *view, int node, const int *socket_room)
{
    const struct stock *stock = view->stock;
    int each = view->goal->per_socket;
    int sockets = 0;
    int most = 0;
    bool enclosed = true;

    for (int socket = 0; socket < stock->machine->socket_count; socket++) {
        int room = machine_in_socket(stock->machine, node, socket) ? room_in_socket(view, node, socket) : 0;

        if (!room)
            continue;
        view->socket[node] = sockets++ ? NONE : socket;
        most += MIN(room, each);
        enclosed &= room == socket_room[socket];
    }
    view->limit[node] = MIN(view->limit[node], most);
    if (!enclosed)
        return view->socket[node] == NONE ? NONE : 1 + view->socket[node];
    view->limit[node] -= view->limit[node] % each;
    view->least[node] = MAX(view->least[node], each);
    return 0;
}

/* The size that all the node's free cores have, where sizes matter; NONE if they differ. */
static int common_size(const struct view *view, int node)
{
    const struct stock *stock = view->stock;
    int size = 0;

    if (view->goal->measure != BY_FILL && view->goal->measure != BY_WEIGHT)
        return 0;
    for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++) {
        if (view->room[bin] && size && size != stock->bins[bin].size)
            return NONE;
        size = view->room[bin] ? stock->bins[bin].size : size;
    }
    return size;
}

static void measure_node(const struct view *view, int node, const int *socket_room)
{
    const struct stock *stock = view->stock;
    const struct goal *goal = view->goal;
    int room = goal->measure == BY_NODE;

    for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++)
        room += view->room[bin];
    if (!room)
        return;
    view->limit[node] = MIN(room, memory_limit(view, node));
    view->least[node] = MAX(goal->per_node, 1);
    if (goal->per_node)
        view->limit[node] = MIN(view->limit[node], goal->per_node);
    int sockets = goal->per_socket ? fit_socket_shape(view, node, socket_room) : 0;
    int size = common_size(view, node);
    bool unique = sockets == NONE || size == NONE || view->shared_sources;
    view->texture[node] = unique ? -1 - node : sockets * (stock->machine->threads + 1) + size;
    if (view->limit[node] < view->least[node])
        view->limit[node] = 0;
}

static bool measure_nodes(const struct view *view)
{
    const struct stock *stock = view->stock;
    int *socket_room = NULL;

    for (int bin = stock->first_bin[view->first_node]; bin < stock->bin_count; bin++)
        if (view->goal->measure != BY_NODE &&
            scope_admits_bin(stock, view->goal, &view->scope, &stock->bins[bin]))
            view->room[bin] = bin_room(&stock->bins[bin], view->goal->measure);
    if (view->goal->per_socket) {
        socket_room = arena_array(stock->arena, int, stock->machine->socket_count);
        if (!socket_room)
            return false;
        drop_short_sockets(view, socket_room);
    }
    for (int node = view->first_node; node < stock->machine->node_count; node++)
        measure_node(view, node, socket_room);
    return true;
}

static bool find_widths(struct view *view)
{
    const struct goal *goal = view->goal;
    int candidates = 0;
    int total = 0;
    int largest = 0;
    int smallest_least = INT_MAX;

    for (int node = 0; node < view->stock->machine->node_count; node++) {
        if (!view->limit[node])
            continue;
        candidates++;
        total += view->limit[node];
        largest = MAX(largest, view->limit[node]);
        smallest_least = MIN(smallest_least, view->least[node]);
    }
    if (!largest || total < goal->units)
        return false;
    view->min_width = (int)divide_up(goal->units, largest);
    view->max_width =
        task_has_policy(goal->task, POLICY_SINGLE_NODE) ? 1 : MIN(candidates, goal->units / smallest_least);
    return view->min_width <= view->max_width;
}

bool view_build(struct view *view)
{
    const struct stock *stock = view->stock;
    const struct goal *goal = view->goal;
    int nodes = stock->machine->node_count;

    view->room = arena_array(stock->arena, int, stock->bin_count);
    view->limit = arena_array(stock->arena, int, nodes);
    view->least = arena_array(stock->arena, int, nodes);
    view->socket = arena_array(stock->arena, int, nodes);
    view->texture = arena_array(stock->arena, int, nodes);
    view->demands = arena_array(stock->arena, struct demand, goal->task->device_req_count);
    if (!stock_spend(stock, 40 + 2 * nodes + stock->bin_count + stock->lot_count))
        return false;
    if (!build_demands(view) || !build_pools(view) || !measure_nodes(view))
        return false;
    view->plain =
        !goal->per_socket && !view->shared_sources && goal->measure != BY_FILL && goal->measure != BY_WEIGHT;
    return find_widths(view);
}
