#include "solver/search/tiebreak.h"

#include "solver/assign/devices.h"
#include "solver/search/gpu_share.h"

/*
 * The cost of using up the CPUs beside a free device. Few jobs ask for a disk, and an unusable GPU costs the
 * most. The values are bits, so that each counts once on a node.
 */
static int kind_value(int kind)
{
    switch (kind) {
    case KIND_NVME:
        return 0;
    case KIND_NIC:
        return 1;
    case KIND_VF:
        return 2;
    default:
        return 4;
    }
}

static bool has_use_for(const struct task *task, int kind)
{
    for (int i = 0; i < task->device_req_count; i++) {
        int wanted = task->device_reqs[i].kind;

        if (wanted == kind || (kind == KIND_NIC && wanted == KIND_VF))
            return true;
    }
    return false;
}

struct node_state *tiebreak_node_states(const struct inventory *inventory, const struct task *task)
{
    const berth_machine *machine = inventory->machine;
    struct node_state *states = arena_array(inventory->arena, struct node_state, machine->node_count);
    int *by_locality = arena_array(inventory->arena, int, machine->locality_count);

    if (!states || !by_locality)
        return NULL;
    for (int i = 0; i < machine->device_count; i++)
        if (inventory->device_free[i] && !has_use_for(task, machine->devices[i].kind))
            by_locality[machine->devices[i].locality] |= kind_value(machine->devices[i].kind);
    for (int node = 0; node < machine->node_count; node++) {
        for (int core_class = inventory->first_class[node]; core_class < inventory->first_class[node + 1];
             core_class++)
            states[node].free_cpus += inventory->core_classes[core_class].cpus;
        states[node].unused = states[node].free_cpus == machine->nodes[node].grantable_cpus;
        for (int i = 0; i < machine->locality_count; i++)
            if (machine->localities[i].known && machine->localities[i].local[node])
                states[node].devices |= by_locality[i];
    }
    return states;
}

static int64_t gpu_closeness(const struct node_limits *limits, const int *home, int width)
{
    const struct inventory *inventory = limits->inventory;
    SCRATCH_SCOPE(inventory->arena);
    struct choice choice = choice_for_home(limits, home, width);
    struct picks picks = picks_new(inventory, limits->sized->task);

    if (picks.item)
        devices_pick(inventory, &choice, &picks);
    return picks_closeness(inventory->machine, &picks);
}

/*
 * Jobs mostly come in powers of two. Counts the free blocks of 2, 4, 8 and more cores that the node would
 * lose.
 */
static int64_t blocks_broken(const struct node_limits *limits, int node, int free_cpus)
{
    const berth_machine *machine = limits->inventory->machine;
    int taken = limits->sized->units * (limits->sized->measure == BY_CORE ? machine->threads : 1);
    int64_t broken = 0;

    for (int size = 2 * machine->threads; size <= machine->nodes[node].grantable_cpus; size *= 2)
        broken += free_cpus / size - MAX(free_cpus - taken, 0) / size;
    return broken;
}

struct tiebreak tiebreak_of(const struct node_limits *limits, const struct node_state *states,
                            const int *home, int width)
{
    const berth_machine *machine = limits->inventory->machine;
    const struct task *task = limits->sized->task;
    bool several_devices =
        task->device_req_count > 1 || (task->device_req_count && task->device_reqs[0].count > 1);
    int64_t closeness = several_devices && task_takes_gpus(task) ? gpu_closeness(limits, home, width) : 0;
    int64_t without_memory = 0;
    int64_t devices = 0;
    int64_t opened = 0;
    int64_t free_cpus = 0;
    int64_t used_cpus = 0;

    for (int i = 0; i < width; i++) {
        without_memory += !machine->nodes[home[i]].has_memory;
        devices += states[home[i]].devices;
        opened += states[home[i]].unused;
        free_cpus += states[home[i]].free_cpus;
        used_cpus += machine->nodes[home[i]].grantable_cpus - states[home[i]].free_cpus;
    }
    if (machine->config->packing == PACKING_BALANCE)
        return (struct tiebreak){{without_memory, -closeness, used_cpus, devices, -free_cpus}};
    int64_t broken = width == 1 ? blocks_broken(limits, *home, (int)free_cpus) : 0;
    return (struct tiebreak){{without_memory, -closeness, devices, opened, broken, free_cpus}};
}

int tiebreak_compare(const struct tiebreak *left, const struct tiebreak *right)
{
    for (int i = 0; i < TIEBREAK_COSTS; i++)
        if (left->cost[i] != right->cost[i])
            return compare(left->cost[i], right->cost[i]);
    return 0;
}

/* Each GPU adds the same weight, divided equally among the home nodes that it is local to. */
static void add_gpu_weights(const struct node_limits *limits, const int *home, int width, int64_t *weights)
{
    enum { DIVISIBLE = 720720 }; /* by every number up to 16 */
    const struct inventory *inventory = limits->inventory;
    struct choice choice = choice_for_home(limits, home, width);
    struct picks picks = picks_new(inventory, limits->sized->task);

    if (!picks.item)
        return;
    devices_pick(inventory, &choice, &picks);
    for (int i = 0; i < picks.count; i++) {
        const bool *local = machine_locality(inventory->machine, picks.item[i].device)->local;
        int nodes = 0;

        for (int slot = 0; slot < width && picks.item[i].req->kind == KIND_GPU; slot++)
            nodes += local[home[slot]];
        for (int slot = 0; slot < width && nodes; slot++)
            weights[slot] += local[home[slot]] ? DIVISIBLE / nodes : 0;
    }
}

/*
 * The home node that gets the next unit: the one furthest below its proportion of the weights, by the
 * Sainte-Lague method. Among nodes without weight it is the one with the highest limit, so that the job
 * shares few nodes with others and frees whole ones when it ends. NONE if all are full.
 */
static int next_slot(const struct node_limits *limits, const int *home, int width, const int64_t *weights,
                     const int *targets)
{
    int best = NONE;

    for (int slot = 0; slot < width; slot++) {
        if (targets[slot] >= limits->max_units[home[slot]])
            continue;
        int order = best == NONE ? 1
                                 : compare(weights[slot] * (2 * targets[best] + 1),
                                           weights[best] * (2 * targets[slot] + 1));
        if (order > 0 ||
            (order == 0 && !weights[slot] && limits->max_units[home[slot]] > limits->max_units[home[best]]))
            best = slot;
    }
    return best;
}

int *tiebreak_split_targets(const struct node_limits *limits, const int *home, int width)
{
    const struct task *task = limits->sized->task;
    int *targets = arena_array(limits->inventory->arena, int, width);
    int64_t *weights = arena_array(limits->inventory->arena, int64_t, width);
    bool spread = task->cpu_policy == POLICY_SPREAD;
    int left = limits->sized->units;

    if (!targets || !weights)
        return NULL;
    for (int slot = 0; slot < width; slot++) {
        weights[slot] = spread || limits->inventory->machine->config->packing == PACKING_BALANCE;
        targets[slot] = width == 1 ? left : limits->min_units[home[slot]];
        left -= targets[slot];
    }
    if (left && !spread && task_takes_gpus(task))
        add_gpu_weights(limits, home, width, weights);
    for (int slot; left > 0 && (slot = next_slot(limits, home, width, weights, targets)) != NONE; left--)
        targets[slot]++;
    return targets;
}
