/* The end of a grant: released by its owner, or finished with its job. */
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

berth_status local_retire(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    int64_t peak_memory = enforcement_peak_memory(grant);

    enforcement_undo(grant);
    return store_delete_grant(ledger, grant, peak_memory, error);
}

/* `took_it` tells whether the caller has shown the grant's token. */
static berth_status check_releasable(const struct caller *caller, const struct grant *grant, bool took_it,
                                     berth_error *error)
{
    const char *name = grant->name;

    TRY(caller_check_owner(caller, grant->uid, name, error));
    if (grant_is_job(grant) && (!took_it || grant->processes || enforcement_is_occupied(grant)))
        return fail(
            error, BERTH_FAILED,
            "\"%s\" is a running job; its grant is released when its last process ends, or by berth cancel",
            name);
    if (grant->kind == BERTH_GRANT_POD && (!took_it || caller->served))
        return fail(error, BERTH_FAILED, "\"%s\" is a pod; its grant is released when it ends or is deleted",
                    name);
    if (grant->kind == BERTH_GRANT_SLURM && !caller->admin)
        return fail(error, BERTH_FAILED, "\"%s\" is a job of Slurm's; scancel ends it", name);
    if (!grant_is_job(grant) && grant->cgroup)
        return fail(error, BERTH_FAILED, "commands still run in the cgroup of \"%s\"; berth cancel ends them",
                    name);
    return BERTH_OK;
}

static berth_status release_in(berth_ledger *ledger, const berth_snapshot *snapshot, struct release release,
                               bool *released, berth_error *error)
{
    const struct grant *grant = snapshot_find(snapshot, release.name);
    const struct waiter *waiter = snapshot_find_waiter(snapshot, release.name);

    if (grant && (!release.token || strcmp(release.token, grant->token) == 0)) {
        TRY(check_releasable(&ledger->caller, grant, release.token != NULL, error));
        *released = true;
        return local_retire(ledger, grant, error);
    }
    if (!waiter || (release.token && strcmp(release.token, waiter->token) != 0))
        return BERTH_OK;
    TRY(caller_check_owner(&ledger->caller, waiter->uid, release.name, error));
    /* A named grant that still waits would otherwise be granted later, to nobody. */
    *released = release.token || !waiter->command;
    return *released ? store_delete_waiter(ledger, release.name, error) : BERTH_OK;
}

berth_status local_release(berth_ledger *ledger, struct release release, bool *released, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    bool done = false;

    TRY(store_connect(ledger, false, error));
    if (!ledger->db)
        return BERTH_OK;
    TRY(store_begin(ledger, release.durable ? TRANSACTION_DURABLE : TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    TRY(release_in(ledger, snapshot, release, &done, error));
    TRY(store_commit(&transaction, error));
    *released = done;
    local_announce(ledger);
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

/* Loading also tidies up after the last command in a named grant. */
berth_status local_finish(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &snapshot, error));
    const struct grant *grant = snapshot_find(snapshot, end->name);
    if (grant && grant_is_job(grant) && strcmp(grant->token, end->token) == 0) {
        TRY(caller_check_owner(&ledger->caller, grant->uid, end->name, error));
        if (!becomes_empty(grant))
            return fail(error, BERTH_FAILED, "%s keeps its grant: it still has processes", end->name);
        TRY(local_retire(ledger, grant, error));
    }
    TRY(store_record_end(ledger, end, error));
    TRY(store_commit(&transaction, error));
    local_announce(ledger);
    return BERTH_OK;
}
