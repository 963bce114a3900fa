#include "solver/search/gpu_share.h"

/* 1 in fixed point. Shares are rounded up and their sums down, so that three thirds make a whole. */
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

bool gpu_share_admits(const berth_machine *machine, const struct sized_task *sized,
                      const struct device *device)
{
    return !sized->same_gpu_share || device->kind != KIND_GPU ||
           is_alike(gpu_share_of(machine, device), sized->share);
}

static bool is_candidate(const struct inventory *inventory, const struct task *task, int device_class)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (takes_gpus(&task->device_reqs[i]) &&
            device_req_matches(&task->device_reqs[i], device_class_first(inventory, device_class)))
            return true;
    return false;
}

/*
 * The share of the group of device class `first`, with the least memory that any of its GPUs has. False
 * unless `first` is the group's first class, so that each group is used once.
 */
static bool group_share(const struct inventory *inventory, const struct task *task, int first,
                        struct gpu_share *share, bool *only_group)
{
    *share = gpu_share_of(inventory->machine, device_class_first(inventory, first));
    *only_group = true;
    for (int device_class = 0; device_class < inventory->device_class_count; device_class++) {
        if (!is_candidate(inventory, task, device_class))
            continue;
        struct gpu_share other =
            gpu_share_of(inventory->machine, device_class_first(inventory, device_class));
        if (!is_alike(*share, other))
            *only_group = false;
        else if (device_class < first)
            return false;
        else
            share->mebibytes = MIN(share->mebibytes, other.mebibytes);
    }
    return true;
}

static struct gpu_share smallest_shares(const struct inventory *inventory, const struct task *task, int gpus)
{
    int64_t *cores = arena_array(inventory->arena, int64_t, inventory->machine->gpu_count);
    int64_t *mebibytes = arena_array(inventory->arena, int64_t, inventory->machine->gpu_count);
    int count = 0;

    for (int device_class = 0; device_class < inventory->device_class_count && cores && mebibytes;
         device_class++) {
        if (!is_candidate(inventory, task, device_class))
            continue;
        struct gpu_share share =
            gpu_share_of(inventory->machine, device_class_first(inventory, device_class));
        for (int i = 0; i < inventory->device_classes[device_class].count; i++) {
            cores[count] = share.cores;
            mebibytes[count++] = share.mebibytes;
        }
    }
    if (!count)
        return (struct gpu_share){0};
    return (struct gpu_share){sum_of_least(cores, count, gpus), sum_of_least(mebibytes, count, gpus)};
}

bool gpu_share_next(const struct inventory *inventory, struct sized_task *sized, int *cores, int64_t *mem)
{
    int gpus = MIN(count_gpus(sized->task), inventory->machine->gpu_count);
    struct gpu_share total;
    bool only_group = false;
    /* The cursor is the next device class to try. One past the last stands for the mixed size. */
    int device_class = sized->cursor;

    while (device_class < inventory->device_class_count &&
           !(is_candidate(inventory, sized->task, device_class) &&
             group_share(inventory, sized->task, device_class, &sized->share, &only_group)))
        device_class++;
    if (device_class > inventory->device_class_count)
        return false;
    bool mixed = device_class == inventory->device_class_count;
    if (mixed)
        total = smallest_shares(inventory, sized->task, gpus);
    else
        total = (struct gpu_share){sized->share.cores * gpus, sized->share.mebibytes * gpus};
    sized->cursor = only_group ? inventory->device_class_count + 1 : device_class + 1;
    sized->same_gpu_share = !mixed && !only_group;
    sized->rank = mixed;
    *cores = (int)(total.cores / ONE);
    *mem = total.mebibytes / ONE * MIB;
    return true;
}
