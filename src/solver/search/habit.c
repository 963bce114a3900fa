#include "solver/search/habit.h"

#include "solver/assign/devices.h"
#include "solver/search/gpu_share.h"

/* Disks are everywhere, and few jobs ask for one. An idle GPU is the costliest to strand. */
static int kind_worth(int kind)
{
    return kind == KIND_NVME ? 0 : kind == KIND_NIC ? 1 : kind == KIND_VF ? 2 : 4;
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

struct node_worth *habit_survey(const struct stock *stock, const struct task *task)
{
    const berth_machine *machine = stock->machine;
    struct node_worth *worth = arena_array(stock->arena, struct node_worth, machine->node_count);
    int *beside = arena_array(stock->arena, int, machine->locality_count);

    if (!worth || !beside)
        return NULL;
    for (int i = 0; i < machine->device_count; i++)
        if (stock->device_free[i] && !has_use_for(task, machine->devices[i].kind))
            beside[machine->devices[i].locality] |= kind_worth(machine->devices[i].kind);
    for (int node = 0; node < machine->node_count; node++) {
        for (int bin = stock->first_bin[node]; bin < stock->first_bin[node + 1]; bin++)
            worth[node].free_cpus += stock->bins[bin].cpus;
        worth[node].unused = worth[node].free_cpus == machine->nodes[node].grantable_cpus;
        for (int i = 0; i < machine->locality_count; i++)
            if (machine->localities[i].known && machine->localities[i].local[node])
                worth[node].devices |= beside[i];
    }
    return worth;
}

static int64_t gpu_closeness(const struct view *view, const int *home, int width)
{
    const struct stock *stock = view->stock;
    struct arena_mark mark = arena_mark(stock->arena);
    struct choice choice = view_choice(view, home, width);
    struct picks picks = picks_new(stock, view->goal->task);

    if (picks.item)
        devices_pick(stock, &choice, &picks);
    int64_t closeness = picks_closeness(stock->machine, &picks);
    arena_rewind(stock->arena, mark);
    return closeness;
}

/* Jobs mostly come in powers of two. This counts the blocks of 2, 4, 8 cores and so on that the node would
 * lose. */
static int64_t blocks_broken(const struct view *view, int node, int free_cpus)
{
    const berth_machine *machine = view->stock->machine;
    int taken = view->goal->units * (view->goal->measure == BY_CORE ? machine->threads : 1);
    int64_t broken = 0;

    for (int size = 2 * machine->threads; size <= machine->nodes[node].grantable_cpus; size *= 2)
        broken += free_cpus / size - MAX(free_cpus - taken, 0) / size;
    return broken;
}

struct habit habit_of(const struct view *view, const struct node_worth *worth, const int *home, int width)
{
    const berth_machine *machine = view->stock->machine;
    const struct task *task = view->goal->task;
    bool several_devices =
        task->device_req_count > 1 || (task->device_req_count && task->device_reqs[0].count > 1);
    int64_t closeness = several_devices && task_takes_gpus(task) ? gpu_closeness(view, home, width) : 0;
    int64_t without_memory = 0;
    int64_t devices = 0;
    int64_t opened = 0;
    int64_t free_cpus = 0;
    int64_t used_cpus = 0;

    for (int i = 0; i < width; i++) {
        without_memory += !machine->nodes[home[i]].has_memory;
        devices += worth[home[i]].devices;
        opened += worth[home[i]].unused;
        free_cpus += worth[home[i]].free_cpus;
        used_cpus += machine->nodes[home[i]].grantable_cpus - worth[home[i]].free_cpus;
    }
    if (machine->config->packing == PACKING_BALANCE)
        return (struct habit){{without_memory, -closeness, used_cpus, devices, -free_cpus}};
    int64_t broken = width == 1 ? blocks_broken(view, *home, (int)free_cpus) : 0;
    return (struct habit){{without_memory, -closeness, devices, opened, broken, free_cpus}};
}

int habit_compare(const struct habit *left, const struct habit *right)
{
    for (int i = 0; i < HABITS; i++)
        if (left->cost[i] != right->cost[i])
            return compare(left->cost[i], right->cost[i]);
    return 0;
}

/* Each GPU pulls equally on the home nodes that it is local to. */
static void add_gpu_pull(const struct view *view, const int *home, int width, int64_t *pull)
{
    enum { DIVISIBLE = 720720 };
    const struct stock *stock = view->stock;
    struct choice choice = view_choice(view, home, width);
    struct picks picks = picks_new(stock, view->goal->task);

    if (!picks.item)
        return;
    devices_pick(stock, &choice, &picks);
    for (int i = 0; i < picks.count; i++) {
        const bool *local = machine_locality(stock->machine, picks.item[i].device)->local;
        int nodes = 0;

        for (int slot = 0; slot < width && picks.item[i].req->kind == KIND_GPU; slot++)
            nodes += local[home[slot]];
        for (int slot = 0; slot < width && nodes; slot++)
            pull[slot] += local[home[slot]] ? DIVISIBLE / nodes : 0;
    }
}

/* The slot that is furthest below its proportion. With no pull left it is the roomiest, so that the job
 * shares few nodes with others, and whole ones come free when it ends. */
static int next_slot(const struct view *view, const int *home, int width, const int64_t *pull,
                     const int *targets)
{
    int best = NONE;

    for (int slot = 0; slot < width; slot++) {
        if (targets[slot] >= view->limit[home[slot]])
            continue;
        int order = best == NONE
                        ? 1
                        : compare(pull[slot] * (2 * targets[best] + 1), pull[best] * (2 * targets[slot] + 1));
        if (order > 0 || (order == 0 && !pull[slot] && view->limit[home[slot]] > view->limit[home[best]]))
            best = slot;
    }
    return best;
}

int *habit_targets(const struct view *view, const int *home, int width)
{
    const struct task *task = view->goal->task;
    int *targets = arena_array(view->stock->arena, int, width);
    int64_t *pull = arena_array(view->stock->arena, int64_t, width);
    bool spread = task->cpu_policy == POLICY_SPREAD;
    int left = view->goal->units;

    if (!targets || !pull)
        return NULL;
    for (int slot = 0; slot < width; slot++) {
        pull[slot] = spread || view->stock->machine->config->packing == PACKING_BALANCE;
        targets[slot] = width == 1 ? left : view->least[home[slot]];
        left -= targets[slot];
    }
    if (left && !spread && task_takes_gpus(task))
        add_gpu_pull(view, home, width, pull);
    for (int slot; left > 0 && (slot = next_slot(view, home, width, pull, targets)) != NONE; left--)
        targets[slot]++;
    return targets;
}
