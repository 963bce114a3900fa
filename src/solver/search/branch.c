/* Lower bounds on each step of the order, for the homes that a branch can still become. */
#include "solver/search/branch.h"

#include <string.h>

static int gather_open(const struct branch *branch, int *nodes)
{
    int count = 0;

    for (int i = 0; i < branch->candidates; i++)
        if (branch->open[branch->by_capacity[i]])
            nodes[count++] = branch->by_capacity[i];
    return count;
}

/* A node too small to complete the home, even beside the largest others, is closed. */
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

    memset(branch->sockets, 0, (size_t)branch->machine->socket_count * sizeof *branch->sockets);
    for (int i = 0; i < branch->chosen_count; i++) {
        branch->sockets[limits->socket[branch->chosen[i]]].units += branch->capacity[branch->chosen[i]];
        branch->sockets[limits->socket[branch->chosen[i]]].chosen++;
    }
    for (int i = 0; i < branch->candidates; i++) {
        int node = branch->by_capacity[i];
        struct socket_tally *socket = &branch->sockets[limits->socket[node]];

        if (!branch->open[node])
            continue;
        socket->open++;
        if (socket->units < limits->sized->per_socket) {
            socket->units += branch->capacity[node];
            socket->needed++;
        }
    }
}

/* Whether the sockets can be completed with exactly `left` more nodes. */
static bool completes_sockets(struct branch *branch, int left)
{
    int each = branch->limits->sized->per_socket;
    int to_open = branch->limits->sized->units / each;
    int64_t *fewest = branch->values;
    int64_t *most = branch->by_twin;
    int64_t low = 0;
    int64_t high = 0;
    int untouched = 0;

    tally_sockets(branch);
    for (int i = 0; i < branch->machine->socket_count; i++) {
        const struct socket_tally *socket = &branch->sockets[i];

        if (socket->chosen && (socket->units < each || socket->chosen > each))
            return false;
        if (socket->chosen) {
            to_open--;
            low += socket->needed;
            high += MIN(socket->open, each - socket->chosen);
        } else if (socket->units >= each) {
            fewest[untouched] = socket->needed;
            most[untouched++] = -MIN(socket->open, each);
        }
    }
    if (to_open < 0 || to_open > untouched)
        return false;
    for (int i = 0; i < branch->candidates; i++) {
        const struct socket_tally *socket = &branch->sockets[branch->limits->socket[branch->by_capacity[i]]];

        if (branch->open[branch->by_capacity[i]] && !socket->chosen && (!to_open || socket->units < each))
            branch_close(branch, branch->by_capacity[i]);
    }
    return low + sum_of_least(fewest, untouched, to_open) <= left &&
           high - sum_of_least(most, untouched, to_open) >= left;
}

/* The open nodes, and how many more of them are to be chosen. */
struct rest {
    const int *nodes;
    int count;
    int left;
};

/*
 * A device can be no nearer than its nearest open node. It can become local only by taking one of
 * its own nodes, and `left` nodes bring at most the devices of the `left` richest.
 */
static int64_t demand_bound(const struct branch *branch, const struct device_demand *demand, struct rest rest)
{
    struct distance_count gained = {UNREACHABLE, 0};

    memset(branch->values, 0, (size_t)rest.count * sizeof *branch->values);
    for (int i = 0; i < demand->supply_count; i++) {
        const struct device_supply *supply = &demand->supplies[i];
        const struct locality *locality = supply->locality;
        bool local = locality_distance(locality, branch->chosen, branch->chosen_count, true) != UNREACHABLE;
        int distance = locality_distance(locality, branch->chosen, branch->chosen_count, demand->on_home);
        bool gainable = false;

        for (int j = 0; j < rest.count; j++) {
            int node = rest.nodes[j];

            if (!local && locality->local[node]) {
                branch->values[j] -= supply->count;
                gainable = true;
            } else if (local || !demand->on_home) {
                distance = MIN(distance, locality->distance[node]);
            }
        }
        if (gainable) {
            gained.count += supply->count;
            gained.distance =
                MIN(gained.distance, locality_distance(locality, rest.nodes, rest.count, false));
            gained.distance = MIN(gained.distance,
                                  locality_distance(locality, branch->chosen, branch->chosen_count, false));
        }
        branch->distances[i] = (struct distance_count){distance, supply->count};
    }
    gained.count = (int)MIN(gained.count, -sum_of_least(branch->values, rest.count, rest.left));
    branch->distances[demand->supply_count] = gained;
    return sum_nearest(branch->distances, demand->supply_count + 1, demand->count);
}

static bool bound_devices(struct branch *branch, struct rest rest, struct score *bound)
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
                        (int64_t)demand->supply_count * (rest.count + branch->chosen_count) / 2);
        int64_t sum = demand_bound(branch, demand, rest);
        if (sum == NONE)
            return false;
        branch->device_bound.step[demand->step] += sum;
        settled = settled && sum == demand_bound(branch, demand, (struct rest){0});
    }
    if (settled)
        branch->settled_at = branch->chosen_count;
    score_add(bound, &branch->device_bound, 1);
    return true;
}

static int64_t bound_off_home(const struct branch *branch, struct rest rest)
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
        for (int j = 0; j < rest.count; j++)
            branch->values[j] = -limits->local_pages[i][rest.nodes[j]];
        missing += sum_of_least(branch->values, rest.count, rest.left);
        off_home += MAX(missing, 0) * (mem_req->page_size / BASE_PAGE);
    }
    return off_home;
}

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

/* Each node to come pays its trips to the chosen, and half of those to its nearest open neighbours. */
static int64_t bound_distance_sum(const struct branch *branch, struct rest rest)
{
    const berth_machine *machine = branch->machine;

    for (int i = 0; i < rest.count; i++)
        branch->by_twin[machine->nodes[rest.nodes[i]].distance_class] = NONE;
    for (int i = 0; i < rest.count; i++) {
        int node = rest.nodes[i];
        int64_t *trips = &branch->by_twin[machine->nodes[node].distance_class];

        if (*trips == NONE)
            *trips = trips_to_nearest_open(branch, node, rest.left - 1);
        branch->values[i] =
            2 * (machine_distance(machine, node, node) + branch->trips_to_chosen[node]) + *trips;
    }
    return branch->distance_sum + divide_up(sum_of_least(branch->values, rest.count, rest.left), 2);
}

bool branch_is_promising(struct branch *branch, int left)
{
    const struct home_search *search = branch->search;
    struct score bound = home_base_score(branch->limits, branch->width);

    if (!inventory_spend(branch->limits->inventory, 1 + (left ? branch->candidates / 2 : 0)))
        return false;
    if (!has_capacity(branch, left) || (branch->check_sockets && !completes_sockets(branch, left)))
        return false;
    struct rest rest = {branch->open_nodes, left ? gather_open(branch, branch->open_nodes) : 0, left};
    if (rest.count < left || !bound_devices(branch, rest, &bound))
        return false;
    if (!search->has_incumbent)
        return true;
    bound.step[STEP_OFF_HOME] = bound_off_home(branch, rest);
    int order = score_compare(&bound, &search->incumbent, STEP_SPREAD);
    if (order == 0)
        order = compare(bound_distance_sum(branch, rest), search->incumbent.step[STEP_SPREAD]);
    return order < 0 || (order == 0 && search->mode == VISIT_TIES);
}
