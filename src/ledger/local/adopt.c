/* Moving a running process into a job's grant, with its descendants. */
#include <errno.h>
#include <sys/syscall.h>

#include "host/affinity.h"
#include "host/track/mark.h"
#include "host/track/members.h"
#include "ledger/local/local.h"

/* The processes of each grant. */
struct membership {
    berth_snapshot *snapshot;
    struct members *members; /* by grant */
};

static void membership_free(struct membership *membership)
{
    for (int i = 0; membership->members && i < membership->snapshot->count; i++)
        members_free(&membership->members[i]);
    berth_snapshot_free(membership->snapshot);
}

static berth_status membership_read(berth_ledger *ledger, struct membership *membership, berth_error *error)
{
    TRY(local_snapshot(ledger, &membership->snapshot, error));
    berth_snapshot *snapshot = membership->snapshot;
    membership->members = arena_array(&snapshot->arena, struct members, snapshot->count);
    for (int i = 0; membership->members && i < snapshot->count; i++) {
        membership->members[i] = (struct members){.grant = &snapshot->grants[i]};
        if (!snapshot->grants[i].foreign)
            members_find(&membership->members[i]);
        snapshot->arena.failed |= membership->members[i].arena.failed;
    }
    return snapshot->arena.failed ? fail_memory(error) : BERTH_OK;
}

/* The name of the grant that the process runs in or keeps, or NULL. */
static const char *membership_find(const struct membership *membership, const struct process *process)
{
    for (int i = 0; membership->members && i < membership->snapshot->count; i++) {
        const struct grant *grant = &membership->snapshot->grants[i];

        if (members_have(&membership->members[i], process) || pidref_list_has(grant->joined, process->pid) ||
            pidref_list_first_alive(grant->keeper) == process->pid)
            return grant->name;
    }
    return NULL;
}

static berth_status check_unowned(const struct membership *membership, pid_t pid, berth_error *error)
{
    struct process process;

    if (!process_read(pid, &process))
        return fail(error, BERTH_FAILED, "process %d has ended", (int)pid);
    /* /proc shows a thread as it does a process. */
    if (syscall(SYS_tgkill, pid, pid, 0) != 0 && errno == ESRCH)
        return fail(error, BERTH_INVALID, "%d is a thread; expected the number of its process", (int)pid);
    const char *name = membership_find(membership, &process);
    return name ? fail(error, BERTH_INVALID, "process %d already runs in %s", (int)pid, name) : BERTH_OK;
}

berth_status local_check_adoptable(berth_ledger *ledger, pid_t pid, berth_error *error)
{
    CLEANUP(membership_free) struct membership membership = {0};

    TRY(membership_read(ledger, &membership, error));
    return check_unowned(&membership, pid, error);
}

/* Descendants that have a grant stay in it. A berth that adopts the shell that started it stays out too. */
static berth_status move_tree(berth_ledger *ledger, const struct grant *job, pid_t pid,
                              const struct membership *membership, struct members *tree, berth_error *error)
{
    struct task_pid *task_pids = arena_array(&tree->arena, struct task_pid, tree->count + 1);
    size_t count = 0;

    if (tree->arena.failed)
        return fail_memory(error);
    task_pids[count++] = (struct task_pid){.pid = pid};
    for (int i = 0; i < tree->count; i++) {
        pid_t member = (pid_t)tree->item[i].pid;

        if (member != pid && member != ledger->caller.pid && !membership_find(membership, &tree->item[i]) &&
            (ledger->caller.uid == 0 || process_belongs_to(member, ledger->caller.uid)))
            task_pids[count++] = (struct task_pid){.pid = member};
    }
    struct grant adopted = *job;
    adopted.adopted = true;
    TRY(local_confine_job(ledger, &adopted, pid, task_pids, count, error));
    for (size_t i = 0; i < count; i++) {
        if (caller_may_touch(&ledger->caller, task_pids[i].pid))
            mark_set(task_pids[i].pid, job->token);
        TRY(affinity_move_threads(task_pids[i].pid, &job->placement.tasks->cpus, error));
        affinity_move_pages(task_pids[i].pid, job->placement.machine, job->placement.tasks);
    }
    return BERTH_OK;
}

berth_status local_adopt(berth_ledger *ledger, const struct grant *job, pid_t pid, berth_error *error)
{
    enum { MAX_PASSES = 3 };
    struct grant root = {0};
    CLEANUP(members_free) struct members tree = {.grant = &root};
    CLEANUP(membership_free) struct membership membership = {0};

    /* The tree comes first, so that a job's newest child cannot be in it and missing from the membership. */
    root.processes = pidref_list_make(&tree.arena, &pid, 1);
    members_find(&tree);
    TRY(membership_read(ledger, &membership, error));
    TRY(check_unowned(&membership, pid, error));
    /* A child that was started before its parent had moved is left behind. */
    for (int passes = 0, moved = NONE; moved < tree.count && passes < MAX_PASSES; passes++) {
        TRY(move_tree(ledger, job, pid, &membership, &tree, error));
        moved = tree.count;
        members_find(&tree);
    }
    return BERTH_OK;
}
