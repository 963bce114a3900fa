/* Which of its job's GPUs a rank sees. */
#include "programs/berth/launch/launch.h"

static int distance_to(const berth_machine *machine, const struct task_alloc *alloc, int device)
{
    int node = machine_find_node(machine, idset_next(&alloc->home, 0));

    return node == NONE ? 0 : machine_locality(machine, device)->distance[node];
}

static bool is_gpu(const berth_machine *machine, int device)
{
    return device != NONE && machine->devices[device].gpu != NONE;
}

/* Each rank's first GPU, then each rank's second, and so on. So GPU N is one of rank N's own. */
static void deal_gpus(const struct placement *placement, struct arena *arena, struct task_alloc *all)
{
    int *next = arena_array(arena, int, placement->task_count);

    for (int before = NONE; next && all->device_count > before;) {
        before = all->device_count;
        for (int rank = 0; rank < placement->task_count; rank++) {
            const struct task_alloc *own = &placement->tasks[rank];

            while (next[rank] < own->device_count &&
                   !is_gpu(placement->machine,
                           granted_device_find(placement->machine, &own->devices[next[rank]])))
                next[rank]++;
            if (next[rank] < own->device_count)
                all->devices[all->device_count++] = own->devices[next[rank]++];
        }
    }
}

static bool shares_a_gpu(const berth_machine *machine, const struct task_alloc *alloc)
{
    bool is_near = false;

    for (int i = 0; i < alloc->device_count; i++)
        if (is_gpu(machine, granted_device_find(machine, &alloc->devices[i])))
            return false;
    for (int i = 0; i < alloc->near.count; i++)
        is_near |= is_gpu(machine, machine_find_device(machine, alloc->near.item[i]));
    return is_near;
}

/* Of the job's GPUs, each rank that shares one takes the nearest, and among those the least shared. */
static int shared_gpu(const struct placement *placement, const struct task_alloc *all, int rank,
                      struct arena *arena)
{
    const berth_machine *machine = placement->machine;
    int *sharers = arena_array(arena, int, all->device_count);
    int best = 0;

    for (int other = 0; sharers && other <= rank; other++) {
        int64_t least = INT64_MAX;

        if (!shares_a_gpu(machine, &placement->tasks[other]))
            continue;
        for (int i = 0; i < all->device_count; i++) {
            int device = granted_device_find(machine, &all->devices[i]);
            int64_t cost =
                (int64_t)distance_to(machine, &placement->tasks[other], device) * MAX_TASKS + sharers[i];

            best = cost < least ? i : best;
            least = MIN(least, cost);
        }
        sharers[best]++;
    }
    return best;
}

bool rank_sees_other_gpus(const struct placement *placement, int rank, enum launcher launcher,
                          struct arena *arena, struct task_alloc *shown)
{
    *shown = (struct task_alloc){
        .devices = arena_array(arena, struct granted_device, placement->machine->gpu_count)};
    if (!shown->devices || !launcher ||
        (launcher == LAUNCH_MPI && !shares_a_gpu(placement->machine, &placement->tasks[rank])))
        return false;
    deal_gpus(placement, arena, shown);
    if (launcher == LAUNCH_MPI && shown->device_count) {
        shown->devices += shared_gpu(placement, shown, rank, arena);
        shown->device_count = 1;
    }
    return true;
}
