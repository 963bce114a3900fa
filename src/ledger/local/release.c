/* Giving up a grant, or a place in the queue. */
#include "ledger/local/local.h"
#include "ledger/store/store.h"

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
    return BERTH_OK;
}

/* Loading has cleared `cgroup` and `joined` of a named grant in which nothing runs. */
static berth_status release_grant(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                                  berth_error *error)
{
    const struct job_end end = job_end_of(grant->name, grant->token, REPORTER_OWNER, OUTCOME_CANCELLED);

    if (grant_is_job(grant) || !(grant->cgroup || grant->joined || snapshot_has_steps(snapshot, grant)))
        return local_retire(ledger, grant, &end, error);
    grant->released = true;
    return store_update_grant(ledger, grant, error);
}

static berth_status release_in(berth_ledger *ledger, const berth_snapshot *snapshot, struct release release,
                               bool *released, berth_error *error)
{
    struct grant *grant = snapshot_find(snapshot, release.name);
    const struct waiter *waiter = snapshot_find_waiter(snapshot, release.name);

    if (grant && (!release.token || strcmp(release.token, grant->token) == 0)) {
        TRY(check_releasable(&ledger->caller, grant, release.token != NULL, error));
        *released = true;
        return release_grant(ledger, snapshot, grant, error);
    }
    if (!waiter || (release.token && strcmp(release.token, waiter->token) != 0))
        return BERTH_OK;
    TRY(caller_check_owner(&ledger->caller, waiter->uid, release.name, error));
    /* A named grant that still waits would otherwise be granted later, to nobody. */
    *released = release.token || !waiter->command;
    return *released ? local_retire_waiter(ledger, waiter, OUTCOME_CANCELLED, error) : BERTH_OK;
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
    TRY(local_load_summed(ledger, release.name, &snapshot, error));
    TRY(release_in(ledger, snapshot, release, &done, error));
    TRY(store_commit(&transaction, error));
    *released = done;
    local_announce(ledger);
    return BERTH_OK;
}

berth_status local_rename(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                          const char *name, berth_error *error)
{
    grant->name = name;
    for (struct grant *step = snapshot->steps; step < snapshot->steps + snapshot->step_count; step++) {
        if (snapshot_find_token(snapshot, step->parent) != grant)
            continue;
        step->step_of = name;
        TRY(store_update_grant(ledger, step, error));
    }
    return store_update_grant(ledger, grant, error);
}

berth_status local_free_name(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                             berth_error *error)
{
    enum { SUFFIX_ROOM = 12 };
    const char *name;
    int length = (int)strnlen(grant->name, MAX_NAME_LENGTH - SUFFIX_ROOM);
    int number = 0;

    /* Not in the middle of a character. */
    while ((grant->name[length] & 0xc0) == 0x80)
        length--;
    do
        name = arena_printf(&grant->placement.arena, "%.*s~%d", length, grant->name, ++number);
    while (snapshot_has_name(snapshot, name));
    return name ? local_rename(ledger, snapshot, grant, name, error) : fail_memory(error);
}
