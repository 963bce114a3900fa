/*
 * Memory is measured exactly only when a cheap upper bound has passed the limit. The invariant: a job is over
 * its limit only if exact measurements say so, and where those are in doubt they count too little.
 */
#include "host/watch/watch.h"

#include <linux/kcmp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/duration.h"

/* Returns whether it has strayed. If it is moved, it keeps those of its chosen CPUs that are the job's. */
static bool check_thread(int64_t thread, const struct idset *allowed, bool moves)
{
    struct idset cpus;

    if (!thread_affinity(thread, &cpus) || idset_within(&cpus, allowed))
        return false;
    /* It may have left the job since it was listed. */
    if (process_is_independent(thread))
        return false;
    idset_intersect(&cpus, allowed);
    if (moves)
        sched_setaffinity((pid_t)thread, sizeof cpus,
                          (const cpu_set_t *)(idset_is_empty(&cpus) ? allowed : &cpus));
    return true;
}

bool watch_threads(const struct grant *grant, const struct process_tree *tree, bool moves)
{
    const struct placement *placement = &grant->placement;
    const struct idset all = grant_cpus(grant);
    bool strayed = false;

    for (int i = 0; i < tree->count; i++) {
        const struct tree_process *process = &tree->item[i];
        const struct idset *allowed = process->task == NONE ? &all : &placement->tasks[process->task].cpus;

        if (process->usage.threads == 1) {
            strayed |= check_thread(process->id.pid, allowed, moves);
            continue;
        }
        struct dir threads = process_threads(process->id.pid);
        for (int64_t thread; dir_next_id(&threads, &thread);)
            strayed |= check_thread(thread, allowed, moves);
    }
    return strayed;
}

int64_t watch_memory_limit(const struct grant *grant)
{
    int64_t total = 0;

    for (int i = 0; i < grant->placement.task_count; i++) {
        int64_t bytes = task_alloc_bytes(&grant->placement.tasks[i], NONE, 0);

        if (!bytes)
            return 0;
        total += bytes;
    }
    return total;
}

/*
 * The last measurement, and the most that each process can have taken since. A write to a shared page copies
 * it without changing the resident size, so each fault counts as a page too.
 */
static int64_t upper_bound(const struct watch *watch, const struct process_tree *tree)
{
    int64_t pages = 0;

    for (int i = 0; i < tree->count; i++) {
        const struct tree_process *now = &tree->item[i];
        const struct tree_process *then = process_tree_find(&watch->measured, now->id.pid);

        if (then && then->id.start == now->id.start)
            pages += MAX(now->usage.resident_pages - then->usage.resident_pages, 0) + now->usage.faults -
                     then->usage.faults;
        else
            pages += now->usage.resident_pages;
    }
    return watch->used + pages * sysconf(_SC_PAGESIZE);
}

/* As between vfork() and exec(), when the kernel reports all the memory for each of the two. */
static bool shares_parents_address_space(const struct process *process)
{
    return syscall(SYS_kcmp, (pid_t)process->pid, (pid_t)process->parent, KCMP_VM, 0, 0) == 0;
}

static int64_t measure(struct process_tree *tree)
{
    int64_t *shares = arena_array(&tree->arena, int64_t, tree->count);
    int64_t total = 0;
    int64_t largest_unseen = 0;

    if (!shares)
        return 0;
    for (int i = 0; i < tree->count; i++)
        if (!shares_parents_address_space(&tree->item[i].id))
            shares[i] = process_proportional_memory(tree->item[i].id.pid);
    for (int i = 0; i < tree->count; i++) {
        /* The share of one that has ended meanwhile may have been counted again for those read after it. */
        int64_t anonymous = process_anonymous_memory(tree->item[i].id.pid);

        if (anonymous && shares[i] != NONE)
            total += shares[i];
        else
            largest_unseen = MAX(largest_unseen, anonymous);
    }
    /* Processes whose shares cannot be read may all map the same pages. */
    return MAX(total, largest_unseen);
}

void watch_memory(struct watch *watch, struct process_tree *tree)
{
    enum { CONFIRM_AFTER_MS = 50 };
    int64_t limit = watch_memory_limit(watch->grant);

    if (watch->over_limit || !limit || upper_bound(watch, tree) <= limit)
        return;
    watch->used = measure(tree);
    /* A fork or an exec during the pass shifts shares between processes. */
    if (watch->used > limit) {
        milliseconds_sleep(CONFIRM_AFTER_MS);
        watch->used = measure(tree);
    }
    watch->over_limit = watch->used > limit;
    process_tree_free(&watch->measured);
    watch->measured.item =
        arena_copy(&watch->measured.arena, tree->item, (size_t)tree->count, sizeof *tree->item);
    watch->measured.count = watch->measured.item ? tree->count : 0;
}
