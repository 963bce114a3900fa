/* Ending a waiter, or a job with all its processes. */
#include <signal.h>

#include "host/track/members.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

enum { PAUSE_MS = 20 };

static bool is_member(const struct members *members, pid_t pid)
{
    struct process process;

    return process_read(pid, &process) && members_have(members, &process);
}

/*
 * Keeps signalling for one grace at most, and returns whether all have ended. Graces go by the clock, since
 * each look through /proc takes as long as the host has processes.
 */
static bool outlast(struct members *members, const struct caller *caller, int signal, bool awaits_cgroup)
{
    int64_t end = milliseconds_steady() + GRACE_MS;

    while (members_signal(members, caller_reach(caller), caller->pid, signal) ||
           (awaits_cgroup && enforcement_is_occupied(members->grant))) {
        if (milliseconds_steady() >= end)
            return false;
        milliseconds_sleep(PAUSE_MS);
    }
    return true;
}

static void end_processes(struct members *members, const struct caller *caller)
{
    if (members_signal(members, caller_reach(caller), caller->pid, SIGTERM))
        members_signal(members, caller_reach(caller), caller->pid, SIGCONT);
    /* A job that cancels itself cannot wait for its cgroup to be empty. */
    bool outside = !is_member(members, caller->pid);
    if (outlast(members, caller, 0, outside))
        return;
    if (outside)
        enforcement_kill(members->grant);
    outlast(members, caller, SIGKILL, outside);
}

/* berthd does not wait for the job's keeper, whose last call may be queued behind this one. */
static berth_status await_end(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    struct grant without_holder = *grant;

    without_holder.holder = NULL;
    for (int64_t end = milliseconds_steady() + GRACE_MS; grant_is_in_use(ledger->leases, &without_holder);) {
        if (milliseconds_steady() >= end)
            return fail(error, BERTH_FAILED,
                        "%s keeps its grant: some process of it cannot be found or signalled from here",
                        grant->name);
        milliseconds_sleep(PAUSE_MS);
    }
    const struct job_end end = job_end_of(grant->name, grant->token, REPORTER_OWNER, OUTCOME_CANCELLED);
    return local_finish(ledger, &end, error);
}

/* Sets `found` if the grant has any process. */
static berth_status cancel_grant(berth_ledger *ledger, const struct grant *grant, bool *found,
                                 berth_error *error)
{
    const struct caller *caller = &ledger->caller;
    CLEANUP(members_free) struct members members = {.grant = grant};

    end_processes(&members, caller);
    if (members.arena.failed)
        return fail_memory(error);
    *found |= members.count > 0;
    /* A keeper, and the job itself, cannot wait for its lease to go. */
    if (pidref_list_has(grant->keeper, caller->pid) || pidref_list_has(grant->joined, caller->pid) ||
        is_member(&members, caller->pid))
        return BERTH_OK;
    return await_end(ledger, grant, error);
}

/* A step descends from its job and ends with it, unless its berth processes have been killed. */
static berth_status cancel_with_steps(berth_ledger *ledger, const berth_snapshot *snapshot,
                                      const struct grant *grant, berth_error *error)
{
    bool found = grant_is_job(grant) || grant->leftovers;

    TRY(cancel_grant(ledger, grant, &found, error));
    for (int i = snapshot->step_count - 1; i >= 0; i--)
        if (snapshot_is_within(snapshot, &snapshot->steps[i], grant))
            TRY(cancel_grant(ledger, &snapshot->steps[i], &found, error));
    if (!found)
        return fail(error, BERTH_INVALID,
                    "\"%s\" is a named grant in which nothing runs; berth release gives it up", grant->name);
    return BERTH_OK;
}

/* A time limit is held by cancelling, and `expires` is rounded up to a second. */
static enum outcome reason_to_cancel(const struct grant *grant)
{
    return grant->expires && milliseconds_now() > (grant->expires - 1) * 1000 ? OUTCOME_TIMEOUT
                                                                              : OUTCOME_CANCELLED;
}

berth_status local_cancel(berth_ledger *ledger, const char *name, const char *token, bool *cancelled,
                          berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(store_connect(ledger, false, error));
    if (!ledger->db)
        return BERTH_OK;
    /* A waiter goes in the transaction that finds it, or it could become a job in between. */
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    const struct waiter *waiter = token ? NULL : snapshot_find_waiter(snapshot, name);
    struct grant *grant = token ? snapshot_find_token(snapshot, token) : snapshot_find(snapshot, name);
    if (waiter && !caller_commands(&ledger->caller, waiter->uid))
        return fail(error, BERTH_FAILED, "\"%s\" is another user's request", name);
    if (grant && !caller_commands(&ledger->caller, grant->uid))
        return fail(error, BERTH_FAILED, "\"%s\" is another user's %s", name,
                    grant_is_job(grant) ? "job" : "grant");
    if (waiter)
        TRY(local_retire_waiter(ledger, waiter, OUTCOME_CANCELLED, error));
    if (grant)
        TRY(local_set_outcome(ledger, snapshot, grant, reason_to_cancel(grant), error));
    TRY(store_commit(&transaction, error));
    if (grant)
        TRY(cancel_with_steps(ledger, snapshot, grant, error));
    *cancelled = grant || waiter;
    local_announce(ledger);
    return BERTH_OK;
}
