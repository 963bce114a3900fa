/* Putting processes into a grant. */
#include <sys/prctl.h>

#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

berth_status local_choose_enforcement(const berth_ledger *ledger, struct grant *grant, unsigned flags,
                                      berth_error *error)
{
    struct enforce_opts wish;

    if (grant->kind == BERTH_GRANT_POD)
        return fail(error, BERTH_INVALID, "%s is a pod; kubectl exec runs a command in it", grant->name);
    if (grant->kind == BERTH_GRANT_SLURM)
        return fail(error, BERTH_INVALID, "%s is a job of Slurm's; srun runs a command in it", grant->name);
    if (!grant_is_job(grant) && !grant->cgroup) {
        TRY(caller_enforce_opts(&ledger->caller, ledger->machine->config, flags, &wish, error));
        return enforcement_choose(grant, &wish, error);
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
    TRY(local_choose_enforcement(ledger, &found->grant, flags, error));
    return answer_hand_over(&found, answer, error);
}

/* Notes each process's start time with the check, so that a reused number is not moved in its place. */
static berth_status check_processes(const struct caller *caller, struct attach_args *arrival,
                                    berth_error *error)
{
    arrival->start_anchor = caller->start_anchor;
    for (struct task_pid *entrant = arrival->entrants; entrant < arrival->entrants + arrival->count;
         entrant++) {
        struct process process;

        entrant->start = process_read(entrant->pid, &process) ? process.start : NONE;
        if (entrant->start != NONE && !caller_may_touch(caller, entrant->pid))
            return fail(error, BERTH_FAILED, "process %d is not yours", (int)entrant->pid);
    }
    return BERTH_OK;
}

/* Sets `cancelled` if the job has no grant any more. Without `keep` it only finds that out. */
static berth_status record_processes(berth_ledger *ledger, const struct grant *job,
                                     const struct attach_args *arrival, bool keep, bool *cancelled,
                                     berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(arena_free) struct arena arena = {0};
    pid_t *pids = arena_array(&arena, pid_t, arrival->count);
    int is_subreaper = ledger->caller.adopts;
    bool found;

    for (size_t i = 0; pids && i < arrival->count; i++)
        pids[i] = arrival->entrants[i].pid;
    if (!ledger->caller.served)
        prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    const char *processes = pids ? pidref_list_make(&arena, pids, arrival->count) : NULL;
    const char *keeper = is_subreaper ? pidref_list_make(&arena, &ledger->caller.pid, 1) : NULL;
    if (arena.failed)
        return fail_memory(error);
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(store_set_processes(ledger, job->token, processes, keeper, &found, error));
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
berth_status local_confine_job(berth_ledger *ledger, const struct grant *job, pid_t anchor,
                               struct task_pid *entrants, size_t count, berth_error *error)
{
    struct attach_args arrival = {entrants, count, anchor, NULL};
    bool cancelled = false;

    TRY(check_processes(&ledger->caller, &arrival, error));
    berth_status status = enforcement_apply(job, &arrival, error);
    /* Even a failure may have let some processes in, which must not outlast a job that was cancelled. */
    if (status == BERTH_OK)
        status = record_processes(ledger, job, &arrival, true, &cancelled, error);
    else
        record_processes(ledger, job, &arrival, false, &cancelled, NULL);
    if (cancelled)
        end_cancelled(job);
    if (cancelled || (status != BERTH_OK && !enforcement_is_occupied(job)))
        enforcement_undo(job);
    return status;
}

/* All in one transaction: the last command to leave removes the cgroup, and must not meet one that comes. */
static berth_status confine_command(berth_ledger *ledger, const struct grant *joined,
                                    struct task_pid *entrants, berth_error *error)
{
    unsigned flags = BERTH_ENFORCE_CGROUP | (joined->isolated ? BERTH_ISOLATE : 0);
    struct attach_args arrival = {entrants, (size_t)joined->placement.task_count, ledger->caller.pid, NULL};
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    struct grant *grant = snapshot_find(snapshot, joined->name);
    if (!grant || strcmp(grant->token, joined->token) != 0)
        return fail(error, BERTH_FAILED, "%s was released before the command started", joined->name);
    if (grant_is_job(grant) && !enforcement_is_occupied(grant))
        return fail(error, BERTH_FAILED, "%s is not running", grant->name);
    TRY(check_processes(&ledger->caller, &arrival, error));
    TRY(local_choose_enforcement(ledger, grant, flags, error));
    berth_status status = enforcement_apply(grant, &arrival, error);
    if (status != BERTH_OK && !enforcement_is_occupied(grant))
        enforcement_undo(grant);
    TRY(status);
    TRY(store_update_grant(ledger, grant, error));
    return store_commit(&transaction, error);
}

berth_status local_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                           berth_error *error)
{
    size_t count = berth_answer_tasks(grant);
    CLEANUP(arena_free) struct arena arena = {0};
    struct task_pid *entrants = arena_array(&arena, struct task_pid, count);

    if (!entrants)
        return fail_memory(error);
    for (size_t task = 0; task < count; task++)
        entrants[task] = (struct task_pid){.pid = pids[task], .task = task};
    return grant->joined
               ? confine_command(ledger, &grant->grant, entrants, error)
               : local_confine_job(ledger, &grant->grant, ledger->caller.pid, entrants, count, error);
}
