/* Reads the ledger into a snapshot, and finds out on the way which jobs and waiters are gone. */
#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "ledger/slurm_host.h"
#include "ledger/store/store.h"
#include "util/duration.h"

/* A waiter that has not tried for this long is stopped, and would keep room from others for nothing. */
enum { STOPPED_MS = 4 * RECHECK_MS };

struct loader {
    const berth_ledger *ledger;
    berth_snapshot *live;
    berth_snapshot *gone; /* only a list of grants; NULL while it would be empty */
};

static void loader_free(struct loader *loader)
{
    berth_snapshot_free(loader->live);
    berth_snapshot_free(loader->gone);
}

static bool grant_is_gone(const berth_ledger *ledger, const struct grant *grant)
{
    if (ledger_has_rebooted(ledger, grant->boot))
        return true;
    if (grant_is_job(grant))
        return !job_is_alive(ledger->leases, grant);
    if (!grant->expires || grant->expires * 1000 > milliseconds_now())
        return false;
    /* berthd kills what runs in an expired grant, and could not once the grant had gone. */
    return ledger->caller.served ? !job_is_alive(ledger->leases, grant) : !enforcement_is_occupied(grant);
}

static berth_status sort_grant(void *context, struct grant *grant, berth_error *error)
{
    struct loader *loader = context;
    berth_snapshot **list = grant_is_gone(loader->ledger, grant) ? &loader->gone : &loader->live;

    if (!*list)
        *list = snapshot_new(loader->ledger->machine);
    return *list && snapshot_add_grant(*list, grant) ? BERTH_OK : fail_memory(error);
}

static bool still_waits(const berth_ledger *ledger, const struct waiter *waiter)
{
    return waiter->token && !ledger_has_rebooted(ledger, waiter->boot) &&
           (lease_is_held(ledger->leases, waiter->token) || pidref_list_first_alive(waiter->holder));
}

static berth_status load_waiters(berth_ledger *ledger, bool reclaim, berth_snapshot *snapshot,
                                 berth_error *error)
{
    int kept = 0;

    TRY(store_read_waiters(ledger, snapshot, error));
    for (int i = 0; i < snapshot->waiter_count; i++) {
        struct waiter waiter = snapshot->waiters[i];

        waiter.passive = waiter.capped || waiter.looked_at < milliseconds_now() - STOPPED_MS;
        if (still_waits(ledger, &waiter))
            snapshot->waiters[kept++] = waiter;
        else if (reclaim)
            TRY(store_delete_waiter(ledger, waiter.name, error));
    }
    snapshot->waiter_count = kept;
    return BERTH_OK;
}

/* A named grant has a cgroup only while commands run in it. */
static berth_status forget_cgroup_if_idle(berth_ledger *ledger, bool reclaim, struct grant *grant,
                                          berth_error *error)
{
    if (grant_is_job(grant) || !grant->cgroup || enforcement_is_occupied(grant))
        return BERTH_OK;
    if (reclaim)
        enforcement_undo(grant);
    grant->enforcement = NO_ENFORCEMENT;
    grant->cgroup = NULL;
    grant->isolated = grant->filters_devices = false;
    grant->caveats = (struct strings){0};
    return reclaim ? store_update_grant(ledger, grant, error) : BERTH_OK;
}

static berth_status load_tables(berth_ledger *ledger, bool reclaim, struct loader *loader, berth_error *error)
{
    berth_snapshot *snapshot = loader->live;

    TRY(store_read_grants(ledger, sort_grant, loader, error));
    TRY(store_read_drains(ledger, snapshot->state->drains, error));
    TRY(load_waiters(ledger, reclaim, snapshot, error));
    for (int i = 0; i < snapshot->count; i++)
        TRY(forget_cgroup_if_idle(ledger, reclaim, &snapshot->grants[i], error));
    for (int i = 0; reclaim && loader->gone && i < loader->gone->count; i++)
        TRY(local_retire(ledger, &loader->gone->grants[i], error));
    return BERTH_OK;
}

/* A failure shows in the snapshot's arena. */
static void find_problems(berth_snapshot *snapshot)
{
    struct arena *arena = &snapshot->arena;
    const struct strings *of_machine = &snapshot->machine->warnings;

    for (int i = 0; i < of_machine->count; i++)
        strings_add(arena, &snapshot->warnings, of_machine->item[i]);
    for (struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++) {
        usage_find_problems(snapshot->usage, &grant->placement, &grant->placement.arena, &grant->problems);
        arena->failed |= grant->placement.arena.failed;
        for (int i = 0; i < grant->problems.count; i++)
            strings_add(arena, &snapshot->warnings,
                        arena_printf(arena, "grant %s: %s", grant->name, grant->problems.item[i]));
    }
}

berth_status local_load(berth_ledger *ledger, bool reclaim, berth_snapshot **snapshot, berth_error *error)
{
    CLEANUP(loader_free) struct loader loader = {.ledger = ledger, .live = snapshot_new(ledger->machine)};

    if (!loader.live)
        return fail_memory(error);
    struct arena *arena = &loader.live->arena;
    loader.live->place = (struct ledger_place){ledger->place.scope, arena_string(arena, ledger->place.folder),
                                               arena_string(arena, ledger->place.description)};
    loader.live->slurm_host = slurm_host_reason(ledger, arena);
    if (ledger->db)
        TRY(load_tables(ledger, reclaim, &loader, error));
    find_problems(loader.live);
    if (arena->failed)
        return fail_memory(error);
    TRY(ledger_set_warnings(ledger, &loader.live->warnings, error));
    *snapshot = TAKE(loader.live);
    return BERTH_OK;
}

berth_status local_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *loaded = NULL;

    TRY(store_connect(ledger, false, error));
    if (!ledger->db)
        return local_load(ledger, false, snapshot, error);
    TRY(store_begin(ledger, TRANSACTION_READ, &transaction, error));
    TRY(local_load(ledger, false, &loaded, error));
    TRY(store_commit(&transaction, error));
    *snapshot = TAKE(loaded);
    return BERTH_OK;
}

berth_status local_reclaim(berth_ledger *ledger, berth_snapshot **snapshot, int64_t *ever, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *loaded = NULL;

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(local_load(ledger, true, &loaded, error));
    TRY(store_count_ever(ledger, false, ever, error));
    TRY(store_commit(&transaction, error));
    *snapshot = TAKE(loaded);
    return BERTH_OK;
}
