/* Putting processes into a grant. */
#include <sys/prctl.h>

#include "host/power.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

berth_status local_choose_enforcement(const berth_ledger *ledger, struct grant *grant, unsigned flags,
                                      berth_error *error)
{
    struct enforce_opts opts;

    if (grant->kind == BERTH_GRANT_POD)
        return fail(error, BERTH_INVALID, "%s is a pod; kubectl exec runs a command in it", grant->name);
    if (grant->kind == BERTH_GRANT_SLURM)
        return fail(error, BERTH_INVALID, "%s is a job of Slurm's; srun runs a command in it", grant->name);
    if (!grant_is_job(grant) && grant->leftovers)
        return fail(error, BERTH_INVALID, "%s has %s, and stays only for what still runs in it", grant->name,
                    grant->released ? "been released" : "expired");
    if (!grant_is_job(grant) && !grant->cgroup) {
        TRY(caller_enforce_opts(&ledger->caller, ledger->machine->config, flags, &opts, error));
        return enforcement_choose(grant, &opts, error);
    }
    if ((flags & BERTH_ISOLATE && !grant->isolated) || (flags & BERTH_ENFORCE_CGROUP && !grant->cgroup) ||
        (flags & BERTH_ENFORCE_AFFINITY && grant->cgroup))
        return fail(error, BERTH_INVALID,
                    "%s is in use, enforced by %s and %s; a further command gets the same", grant->name,
                    grant->cgroup ? "cgroup" : "affinity", grant->isolated ? "isolated" : "not isolated");
    return BERTH_OK;
}

berth_status local_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                        berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;

    TRY(local_find_own(ledger, name, &found, error));
    /* Its processes would be outside the cgroup of the step's job. */
    if (found->grant.step_of)
        return fail(error, BERTH_INVALID, "%s is a step; berth exec runs a command in its job, %s", name,
                    found->grant.step_of);
    TRY(local_choose_enforcement(ledger, &found->grant, flags, error));
    return answer_hand_over(&found, answer, error);
}

/* Notes each process's start time with the check, so that a reused number is not moved in its place. */
static berth_status check_processes(const struct caller *caller, struct attach_args *attach,
                                    berth_error *error)
{
    attach->start_scope_holder = caller->start_scope_holder;
    for (struct task_pid *task_pid = attach->task_pids; task_pid < attach->task_pids + attach->count;
         task_pid++) {
        struct process process;

        task_pid->start = process_read(task_pid->pid, &process) ? process.start : NONE;
        if (task_pid->start != NONE && !caller_may_touch(caller, task_pid->pid))
            return fail(error, BERTH_FAILED, "process %d is not yours", (int)task_pid->pid);
    }
    return BERTH_OK;
}

/* All children of a subreaper count as the job's. */
static bool is_keeper(const struct caller *caller)
{
    int is_subreaper = caller->is_subreaper;

    if (!caller->served)
        prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper;
}

/* Sets `cancelled` if the job has no grant any more. Without `keep` it only finds that out. */
static berth_status record_processes(berth_ledger *ledger, const struct grant *job,
                                     const struct attach_args *attach, bool keep, bool *cancelled,
                                     berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    pid_t *pids = arena_array(&arena, pid_t, attach->count);
    bool found;

    for (size_t i = 0; pids && i < attach->count; i++)
        pids[i] = attach->task_pids[i].pid;
    const char *processes = pids ? pidref_list_make(&arena, pids, attach->count) : NULL;
    const char *keeper = is_keeper(&ledger->caller) ? pidref_list_make(&arena, &ledger->caller.pid, 1) : NULL;
    if (arena.failed)
        return fail_memory(error);
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(store_set_processes(ledger, job, processes, keeper, &found, error));
    *cancelled = !found;
    if (!found)
        return fail(error, BERTH_FAILED, "%s was cancelled before it started", job->name);
    return keep ? store_commit(&transaction, error) : BERTH_OK;
}

/* Whoever cancelled the job found its cgroup empty. */
static void end_cancelled(const struct grant *job)
{
    enum { PAUSE_MS = 10 };

    enforcement_kill(job);
    for (int waited = 0; waited < GRACE_MS && enforcement_is_occupied(job); waited += PAUSE_MS)
        milliseconds_sleep(PAUSE_MS);
}

/* The cgroups are made outside the transaction, so that no other job waits for systemd. */
berth_status local_confine_job(berth_ledger *ledger, const struct grant *job, pid_t scope_holder,
                               struct task_pid *task_pids, size_t count, berth_error *error)
{
    struct attach_args attach = {task_pids, count, scope_holder, NULL};
    bool cancelled = false;

    TRY(check_processes(&ledger->caller, &attach, error));
    berth_status status = enforcement_apply(job, &attach, error);
    /* Even a failure may have let some processes in, which must not outlast a job that was cancelled. */
    if (status == BERTH_OK)
        status = record_processes(ledger, job, &attach, true, &cancelled, error);
    else
        record_processes(ledger, job, &attach, false, &cancelled, NULL);
    if (cancelled)
        end_cancelled(job);
    if (cancelled || (status != BERTH_OK && !enforcement_is_occupied(job)))
        enforcement_undo(job);
    return status;
}

/* Notes that a command runs in the grant, which then stays until the command has ended. */
static berth_status record_command(berth_ledger *ledger, struct grant *grant, berth_error *error)
{
    const struct caller *caller = &ledger->caller;

    grant->joined =
        pidref_list_extend(&grant->placement.arena, grant->joined, is_keeper(caller) ? caller->pid : 0);
    if (!grant->joined)
        return fail_memory(error);
    if (!caller->served && ledger->command_lease < 0)
        ledger->command_lease = store_open_leases(ledger);
    if (!caller->served)
        TRY(lease_take(ledger->command_lease, grant->token, LEASE_OF_COMMAND, error));
    return store_update_grant(ledger, grant, error);
}

static berth_status enter_cgroup(berth_ledger *ledger, struct grant *grant, bool isolate,
                                 struct attach_args *attach, berth_error *error)
{
    if (grant_is_job(grant) && !enforcement_is_occupied(grant))
        return fail(error, BERTH_FAILED, "%s is not running", grant->name);
    TRY(check_processes(&ledger->caller, attach, error));
    TRY(local_choose_enforcement(ledger, grant, BERTH_ENFORCE_CGROUP | (isolate ? BERTH_ISOLATE : 0), error));
    berth_status status = enforcement_apply(grant, attach, error);
    if (status != BERTH_OK && !enforcement_is_occupied(grant))
        enforcement_undo(grant);
    return status;
}

/* All in one transaction: the last command to leave removes the cgroup, and must not meet one that comes. */
static berth_status confine_command(berth_ledger *ledger, const struct grant *joined,
                                    struct task_pid *task_pids, berth_error *error)
{
    struct attach_args attach = {task_pids, (size_t)joined->placement.task_count, ledger->caller.pid, NULL};
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    struct grant *grant = snapshot_find_token(snapshot, joined->token);
    if (!grant || (grant->leftovers && !grant_is_job(grant)))
        return fail(error, BERTH_FAILED, "%s was released before the command started", joined->name);
    /* A named grant outlasts a reboot, and these settings do not. */
    TRY(power_apply(grant, error));
    if (joined->cgroup)
        TRY(enter_cgroup(ledger, grant, joined->unbalanced, &attach, error));
    TRY(record_command(ledger, grant, error));
    return store_commit(&transaction, error);
}

berth_status local_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                           berth_error *error)
{
    size_t count = berth_answer_tasks(grant);
    CLEANUP(arena_free) struct arena arena = {0};
    struct task_pid *task_pids = arena_array(&arena, struct task_pid, count);

    if (!task_pids)
        return fail_memory(error);
    for (size_t task = 0; task < count; task++)
        task_pids[task] = (struct task_pid){.pid = pids[task], .task = task};
    return grant->joined
               ? confine_command(ledger, &grant->grant, task_pids, error)
               : local_confine_job(ledger, &grant->grant, ledger->caller.pid, task_pids, count, error);
}
