#include "solver/search/gpu_share.h"

/* Parts are rounded up and sums down, so that thirds add up to a whole. */
#define ONE (INT64_C(1) << 20)

static bool takes_gpus(const struct device_req *req)
{
    return req->kind == KIND_GPU && !req->near;
}

static int count_gpus(const struct task *task)
{
    int gpus = 0;

    for (int i = 0; i < task->device_req_count; i++)
        gpus += takes_gpus(&task->device_reqs[i]) ? task->device_reqs[i].count : 0;
    return gpus;
}

bool task_takes_gpus(const struct task *task)
{
    return count_gpus(task) > 0;
}

/* The usable cores and memory of a GPU's nodes, each divided among the GPUs on that node. */
static struct gpu_share gpu_share_of(const berth_machine *machine, const struct device *gpu)
{
    struct gpu_share share = {0};

    for (int node = 0; node < machine->node_count; node++) {
        const struct node *hardware = &machine->nodes[node];
        int64_t cores = 0;

        if (!machine->localities[gpu->locality].local[node] || !hardware->core_count)
            continue;
        for (int i = 0; i < hardware->core_count; i++)
            cores += core_is_grantable(machine, &machine->cores[hardware->first_core + i]);
        share.cores += divide_up(cores * ONE, hardware->gpus);
        share.mebibytes += divide_up(hardware->capacity[ORDINARY] * BASE_PAGE / MIB * ONE, hardware->gpus);
    }
    return share;
}

/* Nodes of one model differ a little in memory, which does not make their GPUs unlike. */
static bool is_alike(struct gpu_share share, struct gpu_share other)
{
    return share.cores == other.cores;
}

bool gpu_share_admits(const berth_machine *machine, const struct goal *goal, const struct device *device)
{
    return !goal->one_share || device->kind != KIND_GPU ||
           is_alike(gpu_share_of(machine, device), goal->share);
}

static bool is_candidate(const struct stock *stock, const struct task *task, int lot)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (takes_gpus(&task->device_reqs[i]) &&
            device_req_matches(&task->device_reqs[i], lot_device(stock, lot)))
            return true;
    return false;
}

/* The least memory in the class of lot `first`. False unless the class starts at that lot. */
static bool class_share(const struct stock *stock, const struct task *task, int first,
                        struct gpu_share *share, bool *only_class)
{
    *share = gpu_share_of(stock->machine, lot_device(stock, first));
    *only_class = true;
    for (int lot = 0; lot < stock->lot_count; lot++) {
        if (!is_candidate(stock, task, lot))
            continue;
        struct gpu_share other = gpu_share_of(stock->machine, lot_device(stock, lot));
        if (!is_alike(*share, other))
            *only_class = false;
        else if (lot < first)
            return false;
        else
            share->mebibytes = MIN(share->mebibytes, other.mebibytes);
    }
    return true;
}

static struct gpu_share smallest_shares(const struct stock *stock, const struct task *task, int gpus)
{
    int64_t *cores = arena_array(stock->arena, int64_t, stock->machine->gpu_count);
    int64_t *mebibytes = arena_array(stock->arena, int64_t, stock->machine->gpu_count);
    int count = 0;

    for (int lot = 0; lot < stock->lot_count && cores && mebibytes; lot++) {
        if (!is_candidate(stock, task, lot))
            continue;
        struct gpu_share share = gpu_share_of(stock->machine, lot_device(stock, lot));
        for (int i = 0; i < stock->lots[lot].count; i++) {
            cores[count] = share.cores;
            mebibytes[count++] = share.mebibytes;
        }
    }
    if (!count)
        return (struct gpu_share){0};
    return (struct gpu_share){sum_of_least(cores, count, gpus), sum_of_least(mebibytes, count, gpus)};
}

bool gpu_share_next(const struct stock *stock, struct goal *goal, int *cores, int64_t *mem)
{
    int gpus = MIN(count_gpus(goal->task), stock->machine->gpu_count);
    struct gpu_share total;
    bool only_class = false;
    int lot = goal->cursor;

    while (lot < stock->lot_count && !(is_candidate(stock, goal->task, lot) &&
                                       class_share(stock, goal->task, lot, &goal->share, &only_class)))
        lot++;
    if (lot > stock->lot_count)
        return false;
    bool mixed = lot == stock->lot_count;
    if (mixed)
        total = smallest_shares(stock, goal->task, gpus);
    else
        total = (struct gpu_share){goal->share.cores * gpus, goal->share.mebibytes * gpus};
    goal->cursor = only_class ? stock->lot_count + 1 : lot + 1;
    goal->one_share = !mixed && !only_class;
    goal->rank = mixed;
    *cores = (int)(total.cores / ONE);
    *mem = total.mebibytes / ONE * MIB;
    return true;
}
