/*
 * Decides whether a branch is worth searching. A branch is cut if it has no valid completion, or if a lower
 * bound on the scores of its completions loses to the incumbent.
 *
 * Each step of the score is bounded on its own, by assuming that the nodes still to be chosen are the best
 * ones for that step. Different steps may assume different nodes.
 *
 * The invariant: in every step, the bound is at most the score of every completion. So the bound never comes
 * after a completion in the order, and cutting the branch loses no better home.
 */
#include "solver/search/branch.h"

#include <string.h>

void branch_init(struct branch *branch, const struct node_limits *limits, struct home_search *search,
                 int width)
{
    const berth_machine *machine = limits->inventory->machine;
    struct arena *arena = limits->inventory->arena;
    struct bound_scratch *scratch = &branch->scratch;
    int nodes = machine->node_count;

    *branch = (struct branch){
        .limits = limits,
        .machine = machine,
        .search = search,
        .width = width,
        .capacity = arena_array(arena, int, nodes),
        .by_capacity = arena_array(arena, int, nodes),
        .open = arena_array(arena, bool, nodes),
        .closed = arena_array(arena, int, nodes),
        .chosen = arena_array(arena, int, width),
        .trips_to_chosen = arena_array(arena, int64_t, nodes),
        .settled_at = NONE,
    };
    scratch->open_nodes = arena_array(arena, int, nodes);
    scratch->page_gains = arena_array(arena, int64_t, nodes);
    scratch->distance_costs = arena_array(arena, int64_t, nodes);
    scratch->class_trips = arena_array(arena, int64_t, nodes);
    if (limits->demand_count) {
        scratch->device_gains = arena_array(arena, int64_t, nodes);
        scratch->device_distances = arena_array(arena, struct distance_count, limits->max_supplies + 1);
    }
    if (limits->sized->per_socket) {
        scratch->sockets = arena_array(arena, struct socket_tally, machine->socket_count);
        scratch->min_nodes = arena_array(arena, int64_t, machine->socket_count);
        scratch->max_nodes = arena_array(arena, int64_t, machine->socket_count);
    }
}

/* The sum of the `wanted` greatest of `values`, which it reorders. `wanted` is at most `count`. */
static int64_t sum_of_greatest(int64_t *values, int count, int wanted)
{
    int64_t total = 0;

    for (int i = 0; i < count; i++)
        total += values[i];
    return total - sum_of_least(values, count, count - wanted);
}

static int gather_open(const struct branch *branch, int *nodes)
{
    int count = 0;

    for (int i = 0; i < branch->candidates; i++)
        if (branch->open[branch->by_capacity[i]])
            nodes[count++] = branch->by_capacity[i];
    return count;
}

/*
 * Whether `left` more open nodes can give the missing units. The largest open nodes give the most. A node
 * that falls short even beside the `left` - 1 largest is in no completion, and is closed.
 */
static bool has_capacity(struct branch *branch, int left)
{
    int missing = branch->limits->sized->units - branch->chosen_units;
    int seen = 0;

    for (int i = 0; i < branch->candidates && left; i++) {
        int node = branch->by_capacity[i];

        if (!branch->open[node])
            continue;
        if (seen < left - 1)
            missing -= branch->capacity[node];
        else if (branch->capacity[node] < missing) {
            branch_close(branch, node);
            continue;
        }
        seen++;
    }
    return left ? seen >= left : missing <= 0;
}

static void tally_sockets(const struct branch *branch)
{
    const struct node_limits *limits = branch->limits;
    struct socket_tally *sockets = branch->scratch.sockets;

    memset(sockets, 0, (size_t)branch->machine->socket_count * sizeof *sockets);
    for (int i = 0; i < branch->chosen_count; i++) {
        int node = branch->chosen[i];

        sockets[limits->socket[node]].units += branch->capacity[node];
        sockets[limits->socket[node]].chosen++;
    }
    for (int i = 0; i < branch->candidates; i++) {
        int node = branch->by_capacity[i];
        struct socket_tally *socket = &sockets[limits->socket[node]];

        if (!branch->open[node])
            continue;
        socket->open++;
        if (socket->units < limits->sized->per_socket) {
            socket->units += branch->capacity[node];
            socket->needed++;
        }
    }
}

/*
 * Whether the socket shape can be completed with exactly `left` more nodes.
 *
 * A socket in use gives exactly `per_socket` units. That takes at least its `needed` open nodes. Since every
 * home node gives a unit, it takes at most `per_socket` nodes. The sockets in use are fixed, and the shape
 * says how many unused ones have to join them. So `left` has to lie between the sums over the least and the
 * most demanding choice of those. The nodes of a socket that cannot join are closed.
 */
static bool completes_sockets(struct branch *branch, int left)
{
    int per_socket = branch->limits->sized->per_socket;
    int to_add = branch->limits->sized->units / per_socket;
    const struct bound_scratch *scratch = &branch->scratch;
    int64_t min_total = 0;
    int64_t max_total = 0;
    int unused = 0;

    tally_sockets(branch);
    for (int i = 0; i < branch->machine->socket_count; i++) {
        const struct socket_tally *socket = &scratch->sockets[i];

        if (socket->chosen && (socket->units < per_socket || socket->chosen > per_socket))
            return false;
        if (socket->chosen) {
            to_add--;
            min_total += socket->needed;
            max_total += MIN(socket->open, per_socket - socket->chosen);
        } else if (socket->units >= per_socket) {
            scratch->min_nodes[unused] = socket->needed;
            scratch->max_nodes[unused++] = MIN(socket->open, per_socket);
        }
    }
    if (to_add < 0 || to_add > unused)
        return false;
    for (int i = 0; i < branch->candidates; i++) {
        const struct socket_tally *socket = &scratch->sockets[branch->limits->socket[branch->by_capacity[i]]];

        if (branch->open[branch->by_capacity[i]] && !socket->chosen &&
            (!to_add || socket->units < per_socket))
            branch_close(branch, branch->by_capacity[i]);
    }
    return min_total + sum_of_least(scratch->min_nodes, unused, to_add) <= left &&
           max_total + sum_of_greatest(scratch->max_nodes, unused, to_add) >= left;
}

/* The open nodes, and how many more of them are to be chosen. */
struct open_set {
    const int *nodes;
    int count;
    int left;
};

/*
 * A lower bound on the sum of the distances to the devices of one request, or NONE if too few are in reach.
 *
 * A device is no nearer than its nearest chosen or open node. That alone would let every device become local.
 * But a device becomes local only if one of its own nodes is chosen, and `left` nodes gain at most the
 * devices of the `left` open nodes that have the most. So such a device is listed at the distance that the
 * other nodes give it, and one extra entry stands for all that can be gained, at the least distance that any
 * of them could have. Counting a device twice only lowers the bound.
 */
static int64_t demand_bound(const struct branch *branch, const struct device_demand *demand,
                            struct open_set open)
{
    const struct bound_scratch *scratch = &branch->scratch;
    struct distance_count gained = {UNREACHABLE, 0};

    memset(scratch->device_gains, 0, (size_t)open.count * sizeof *scratch->device_gains);
    for (int i = 0; i < demand->supply_count; i++) {
        const struct device_supply *supply = &demand->supplies[i];
        const struct locality *locality = supply->locality;
        bool local = locality_distance(locality, branch->chosen, branch->chosen_count, true) != UNREACHABLE;
        int distance = locality_distance(locality, branch->chosen, branch->chosen_count, demand->on_home);
        bool gainable = false;

        for (int j = 0; j < open.count; j++) {
            int node = open.nodes[j];

            if (!local && locality->local[node]) {
                scratch->device_gains[j] += supply->count;
                gainable = true;
            } else if (local || !demand->on_home) {
                distance = MIN(distance, locality->distance[node]);
            }
        }
        if (gainable) {
            gained.count += supply->count;
            gained.distance =
                MIN(gained.distance, locality_distance(locality, open.nodes, open.count, false));
            gained.distance = MIN(gained.distance,
                                  locality_distance(locality, branch->chosen, branch->chosen_count, false));
        }
        scratch->device_distances[i] = (struct distance_count){distance, supply->count};
    }
    int64_t max_gain = sum_of_greatest(scratch->device_gains, open.count, open.left);
    gained.count = (int)MIN(gained.count, max_gain);
    scratch->device_distances[demand->supply_count] = gained;
    return sum_nearest(scratch->device_distances, demand->supply_count + 1, demand->count);
}

/*
 * Adds steps 3 and 6 to `bound`. False if some request has too few devices in reach.
 *
 * If the chosen nodes alone already achieve the bound, no further node can improve on it, and the devices are
 * settled. That does not hold for requests that compete for a device, whose score comes from a joint
 * assignment.
 */
static bool bound_devices(struct branch *branch, struct open_set open, struct score *bound)
{
    const struct node_limits *limits = branch->limits;
    bool settled = !limits->overlapping_reqs;

    if (branch->settled_at != NONE) {
        score_add(bound, &branch->device_bound, 1);
        return true;
    }
    branch->device_bound = (struct score){0};
    for (int i = 0; i < limits->demand_count; i++) {
        const struct device_demand *demand = &limits->demands[i];

        if (demand->step == NONE)
            continue;
        inventory_spend(limits->inventory,
                        (int64_t)demand->supply_count * (open.count + branch->chosen_count) / 2);
        int64_t sum = demand_bound(branch, demand, open);
        if (sum == NONE)
            return false;
        branch->device_bound.step[demand->step] += sum;
        settled = settled && sum == demand_bound(branch, demand, (struct open_set){0});
    }
    if (settled)
        branch->settled_at = branch->chosen_count;
    score_add(bound, &branch->device_bound, 1);
    return true;
}

/*
 * A lower bound on step 5. A completion has at most the free pages of the chosen nodes and of the `left` open
 * nodes that have the most. The rest of each request must lie off the home.
 */
static int64_t bound_off_home(const struct branch *branch, struct open_set open)
{
    const struct node_limits *limits = branch->limits;
    int64_t off_home = 0;

    for (int i = 0; i < limits->sized->mem_req_count; i++) {
        const struct mem_req *mem_req = &limits->sized->mem_reqs[i];
        int64_t missing = mem_req->pages;

        if (!counts_off_home(limits, mem_req))
            continue;
        for (int j = 0; j < branch->chosen_count; j++)
            missing -= limits->local_pages[i][branch->chosen[j]];
        for (int j = 0; j < open.count; j++)
            branch->scratch.page_gains[j] = limits->local_pages[i][open.nodes[j]];
        missing -= sum_of_greatest(branch->scratch.page_gains, open.count, open.left);
        off_home += MAX(missing, 0) * (mem_req->page_size / BASE_PAGE);
    }
    return off_home;
}

/* The sum of the round trips from `node` to its `count` nearest open neighbours. */
static int64_t trips_to_nearest_open(const struct branch *branch, int node, int count)
{
    const int *neighbour = machine_neighbours(branch->machine, node);
    int64_t sum = 0;
    int i = 0;

    for (; count; i++) {
        if (branch->open[neighbour[i]] && neighbour[i] != node) {
            sum += machine_round_trip(branch->machine, node, neighbour[i]);
            count--;
        }
    }
    inventory_spend(branch->limits->inventory, i / 4);
    return sum;
}

/*
 * A lower bound on step 7.
 *
 * Each node to come adds its distance to itself and its round trips to the chosen nodes. It also adds half of
 * its round trips to the other `left` - 1 nodes to come, which are no nearer than its nearest open
 * neighbours. That last term is the same for all open nodes of a distance class. The `left` cheapest nodes
 * give the bound. Costs are doubled to keep them whole.
 */
static int64_t bound_distance_sum(const struct branch *branch, struct open_set open)
{
    const berth_machine *machine = branch->machine;

    for (int i = 0; i < open.count; i++)
        branch->scratch.class_trips[machine->nodes[open.nodes[i]].distance_class] = NONE;
    for (int i = 0; i < open.count; i++) {
        int node = open.nodes[i];
        int64_t *trips = &branch->scratch.class_trips[machine->nodes[node].distance_class];

        if (*trips == NONE)
            *trips = trips_to_nearest_open(branch, node, open.left - 1);
        branch->scratch.distance_costs[i] =
            2 * (machine_distance(machine, node, node) + branch->trips_to_chosen[node]) + *trips;
    }
    return branch->distance_sum +
           divide_up(sum_of_least(branch->scratch.distance_costs, open.count, open.left), 2);
}

bool branch_is_promising(struct branch *branch, int left)
{
    const struct home_search *search = branch->search;
    struct score bound = home_base_score(branch->limits, branch->width);

    if (!inventory_spend(branch->limits->inventory, 1 + (left ? branch->candidates / 2 : 0)))
        return false;
    if (!has_capacity(branch, left) || (branch->check_sockets && !completes_sockets(branch, left)))
        return false;
    struct open_set open = {branch->scratch.open_nodes,
                            left ? gather_open(branch, branch->scratch.open_nodes) : 0, left};
    if (open.count < left || !bound_devices(branch, open, &bound))
        return false;
    if (!search->has_incumbent)
        return true;
    bound.step[STEP_OFF_HOME] = bound_off_home(branch, open);
    /* Step 7 costs the most to bound, and matters only if all earlier steps tie. */
    int order = score_compare(&bound, &search->incumbent, STEP_DISTANCE_SUM);
    if (order == 0)
        order = compare(bound_distance_sum(branch, open), search->incumbent.step[STEP_DISTANCE_SUM]);
    return order < 0 || (order == 0 && search->mode == VISIT_TIES);
}
