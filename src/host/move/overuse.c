/* Whether a job uses more memory than a new placement would give it. File cache does not count. */
#include "host/move/move.h"
#include "host/pages/pages.h"

/* Of the tasks from `first` to before `end`. For ordinary memory, 0 if one of them has no limit. */
static int64_t limit_of(const struct placement *placement, int first, int end, int64_t page_size)
{
    int64_t total = 0;

    for (int task = first; task < end; task++) {
        int64_t bytes = task_alloc_bytes(&placement->tasks[task], NONE, page_size);

        if (!bytes && !page_size)
            return 0;
        total += bytes;
    }
    return total;
}

static int64_t used_by_members(const struct members *members, int pool, struct arena *arena)
{
    const berth_machine *machine = members->grant->placement.machine;
    struct page_usage usage;
    int64_t bytes = 0;

    for (int i = 0; pool == ORDINARY && i < members->count; i++) {
        int64_t share = process_proportional_memory(members->item[i].pid);

        bytes += share == NONE ? process_anonymous_memory(members->item[i].pid) : share;
    }
    if (pool == ORDINARY || !page_usage_init(&usage, machine, arena))
        return bytes;
    for (int i = 0; i < members->count; i++)
        arena->failed |= !page_usage_add_process(&usage, machine, members->item[i].pid);
    for (int node = 0; node < machine->node_count; node++)
        bytes += usage.pages[node][pool] * machine->page_size[pool];
    return bytes;
}

berth_status overuse_find(const struct grant *grant, const struct placement *to, uid_t user,
                          struct overuse *overuse, berth_error *error)
{
    CLEANUP(members_free) struct members members = {.grant = grant};
    const struct placement *from = &grant->placement;
    /* A cgroup limits each task by itself. */
    int stride = grant->cgroup && !grant->launched ? 1 : to->task_count;

    *overuse = (struct overuse){0};
    for (int first = 0; first + stride <= MIN(from->task_count, to->task_count); first += stride) {
        for (int pool = 0; pool < to->machine->pool_count && !overuse->used; pool++) {
            int64_t page_size = machine_huge_page_size(to->machine, pool);
            int64_t before = limit_of(from, first, first + stride, page_size);
            int64_t after = limit_of(to, first, first + stride, page_size);

            if (pool == ORDINARY ? !after || (before && before <= after) : before <= after)
                continue;
            int64_t used = enforcement_memory_in_use(grant, first, page_size);
            if (used == NONE) {
                members_of_user(&members, user);
                used = used_by_members(&members, pool, &members.arena);
            }
            if (used > after)
                *overuse = (struct overuse){used, after, page_size};
        }
    }
    return members.arena.failed ? fail_memory(error) : BERTH_OK;
}
