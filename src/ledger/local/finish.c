/* The end of a grant or a waiter, and what the history says of it. */
#include "host/power.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

/* Why berth ended the job comes first, then what the reporter knows, and then the exit status. */
static enum outcome judge(const struct grant *grant, const struct job_end *end)
{
    if (grant && grant->outcome)
        return grant->outcome;
    if (end->outcome)
        return end->outcome;
    if (grant && end->exit_status != 0 && enforcement_oom_kills(grant))
        return OUTCOME_OUT_OF_MEMORY;
    if (end->exit_status >= 0)
        return end->exit_status ? OUTCOME_FAILED : OUTCOME_COMPLETED;
    return end->reporter == REPORTER_OWNER || (grant && grant->adopted) ? OUTCOME_COMPLETED : OUTCOME_LOST;
}

static berth_status record(berth_ledger *ledger, const struct grant *job, struct job_end end,
                           berth_error *error)
{
    int64_t peak_memory = enforcement_peak_memory(job);

    end.outcome = judge(job, &end);
    if (peak_memory != NONE)
        end.peak_memory = peak_memory;
    if (!end.cpu_time)
        end.cpu_time = enforcement_cpu_time(job);
    return store_record_job(ledger, &end, error);
}

berth_status local_retire(berth_ledger *ledger, const struct grant *grant, const struct job_end *end,
                          berth_error *error)
{
    const struct job_end unseen = job_end_of(grant->name, grant->token, REPORTER_WITNESS, OUTCOME_UNKNOWN);

    if (grant_is_job(grant))
        TRY(record(ledger, grant, end ? *end : unseen, error));
    enforcement_undo(grant);
    power_restore(grant);
    TRY(store_delete_grant(ledger, grant, error));
    peers_withdraw(&ledger->peers, grant->token, PUBLISHED_GRANT);
    return BERTH_OK;
}

berth_status local_retire_waiter(berth_ledger *ledger, const struct waiter *waiter, enum outcome outcome,
                                 berth_error *error)
{
    if (waiter->command && waiter->token)
        TRY(store_record_waiter(ledger, waiter, outcome, error));
    if (waiter->token)
        peers_withdraw(&ledger->peers, waiter->token, PUBLISHED_WAITER);
    return store_delete_waiter(ledger, waiter->name, error);
}

berth_status local_set_outcome(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                               enum outcome outcome, berth_error *error)
{
    struct grant *job;

    for (int i = 0; (job = snapshot_at(snapshot, i)); i++) {
        if (!grant_is_job(job) || job->outcome || (job != grant && !snapshot_is_within(snapshot, job, grant)))
            continue;
        job->outcome = outcome;
        TRY(store_update_grant(ledger, job, error));
    }
    return BERTH_OK;
}

/* A cgroup may count a process for a moment after its parent has reaped it. */
static bool becomes_empty(const struct grant *grant)
{
    enum { PATIENCE_MS = 50 };

    for (int waited = 0; waited < PATIENCE_MS && enforcement_is_occupied(grant); waited++)
        milliseconds_sleep(1);
    return !enforcement_is_occupied(grant);
}

static berth_status finish_job(berth_ledger *ledger, const berth_snapshot *snapshot, const struct grant *job,
                               const struct job_end *end, berth_error *error)
{
    TRY(caller_check_owner(&ledger->caller, job->uid, end->name, error));
    /* The grant then goes when a later load finds nothing left in it. */
    if (end->reporter == REPORTER_WITNESS || snapshot_has_steps(snapshot, job) ||
        grant_has_commands(ledger->leases, job))
        return record(ledger, job, *end, error);
    if (!becomes_empty(job))
        return fail(error, BERTH_FAILED, "%s keeps its grant: it still has processes", end->name);
    return local_retire(ledger, job, end, error);
}

/* For a command that joined a grant, loading does all there is to do. */
berth_status local_finish(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    struct job_end judged = *end;

    if (end->reporter == REPORTER_JOINER) {
        closep(&ledger->command_lease);
        ledger->command_lease = -1;
    }
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load_summed(ledger, NULL, &snapshot, error));
    const struct grant *grant = snapshot_find_token(snapshot, end->token);
    judged.outcome = judge(NULL, end);
    if (end->reporter != REPORTER_JOINER && grant && grant_is_job(grant))
        TRY(finish_job(ledger, snapshot, grant, end, error));
    else if (end->reporter != REPORTER_JOINER)
        TRY(store_amend_history(ledger, &judged, error));
    TRY(store_commit(&transaction, error));
    local_announce(ledger);
    return BERTH_OK;
}

berth_status local_pass_on(berth_ledger *ledger, const struct succession *succession, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    bool has_names = word_is_name(succession->name);

    for (int i = 0; i < succession->count; i++)
        has_names &= word_is_name(succession->jobs[i].name);
    if (!has_names)
        return fail(error, BERTH_INVALID, "expected names of printable text");
    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    struct grant *grant = snapshot_find_token(snapshot, succession->token);
    const struct grant *namesake = snapshot_find(snapshot, succession->name);
    if (grant && (!grant_is_job(grant) || grant->uid != ledger->caller.uid))
        return fail(error, BERTH_INVALID, "%s is not a job of yours", grant->name);
    if (grant && ((namesake && namesake != grant) || snapshot_find_waiter(snapshot, succession->name)))
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken", succession->name);
    TRY(store_record_succession(ledger, succession, error));
    if (grant)
        TRY(local_rename(ledger, snapshot, grant, succession->name, error));
    return store_commit(&transaction, error);
}
