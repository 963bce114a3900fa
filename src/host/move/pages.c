/* Bringing the pages of a job to the nodes of its placement. */
#include <sys/syscall.h>

#include "host/affinity.h"
#include "host/move/move.h"
#include "host/pages/pages.h"

/* Bytes beyond the booking on the node; negative if some of that is unused. */
static int64_t surplus(const berth_machine *machine, const struct task_alloc *alloc,
                       const struct page_usage *usage, int node, int pool)
{
    return usage->pages[node][pool] * machine->page_size[pool] -
           task_alloc_bytes(alloc, machine->nodes[node].id, machine_huge_page_size(machine, pool));
}

static void balance_process(const berth_machine *machine, const struct task_alloc *alloc,
                            struct page_usage *usage, int64_t pid)
{
    for (int pool = 0; pool < machine->pool_count; pool++) {
        for (int from = 0; from < machine->node_count; from++) {
            for (int to = 0; to < machine->node_count && surplus(machine, alloc, usage, from, pool) > 0;
                 to++) {
                int64_t bytes = MIN(surplus(machine, alloc, usage, from, pool),
                                    -surplus(machine, alloc, usage, to, pool));
                int64_t moved = bytes >= machine->page_size[pool]
                                    ? pages_move(machine, pid, (struct page_move){pool, from, to, bytes})
                                    : 0;

                usage->pages[from][pool] -= moved / machine->page_size[pool];
                usage->pages[to][pool] += moved / machine->page_size[pool];
            }
        }
    }
}

static int task_of(const struct placement *placement, int64_t pid)
{
    struct idset cpus;

    if (placement->task_count == 1)
        return 0;
    for (int task = thread_affinity(pid, &cpus) ? placement->task_count - 1 : NONE; task >= 0; task--)
        if (idset_within(&cpus, &placement->tasks[task].cpus))
            return task;
    return NONE;
}

void pages_settle(const struct placement *placement, const struct process *processes, int count)
{
    const berth_machine *machine = placement->machine;
    CLEANUP(arena_free) struct arena arena = {0};
    const struct task_alloc *total = placement_total(placement, &arena);
    struct page_usage *usages = arena_array(&arena, struct page_usage, placement->task_count);
    int *tasks = arena_array(&arena, int, count);

    for (int i = 0; i < count && !arena.failed; i++) {
        int task = tasks[i] = task_of(placement, processes[i].pid);

        affinity_move_pages(processes[i].pid, machine, task == NONE ? total : &placement->tasks[task]);
        /* On one node there is nothing to balance. */
        if (task == NONE || idset_count(&placement->tasks[task].bound) < 2)
            tasks[i] = NONE;
        else if (usages[task].pages || page_usage_init(&usages[task], machine, &arena))
            page_usage_add_process(&usages[task], machine, processes[i].pid);
    }
    for (int i = 0; i < count && !arena.failed; i++)
        if (tasks[i] != NONE)
            balance_process(machine, &placement->tasks[tasks[i]], &usages[tasks[i]], processes[i].pid);
}

void pages_follow_home(const struct placement *from, const struct placement *to, int64_t pid)
{
    int task = task_of(to, pid);

    if (task == NONE || task >= from->task_count || !idset_is_empty(&to->tasks[task].bound))
        return;
    struct idset left = from->tasks[task].home;
    idset_subtract(&left, &to->tasks[task].home);
    if (!idset_is_empty(&left))
        syscall(SYS_migrate_pages, (pid_t)pid, (unsigned long)MAX_IDS, left.word, to->tasks[task].home.word);
}
