/*
 * Reads the ledger into a snapshot, and finds out on the way which jobs and waiters are gone. The invariant:
 * a grant stays in the snapshot for as long as anything runs in it.
 */
#include <signal.h>

#include "host/track/mark.h"
#include "host/track/members.h"
#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "ledger/slurm_host.h"
#include "ledger/store/store.h"
#include "util/duration.h"
#include "util/user.h"

struct loader {
    berth_ledger *ledger;
    bool reclaim;
    bool sums;
    const char *unsummed; /* a grant's name; may be NULL */
    struct arena arena;
    struct grant *rows; /* oldest first */
    int count;
    berth_snapshot *live;

    /* What a reader leaves undone. */
    bool has_gone;  /* rows to delete */
    bool is_urgent; /* a job to end, or something that other users have to learn */
};

static void loader_free(struct loader *loader)
{
    for (int i = 0; i < loader->count; i++)
        grant_free(&loader->rows[i]);
    arena_free(&loader->arena);
    berth_snapshot_free(loader->live);
}

static berth_status keep_row(void *context, struct grant *grant, berth_error *error)
{
    struct loader *loader = context;
    struct grant *rows = arena_grow(&loader->arena, loader->rows, loader->count, sizeof *rows);

    if (!rows)
        return fail_memory(error);
    loader->rows = rows;
    rows[loader->count++] = *grant;
    *grant = (struct grant){0};
    return BERTH_OK;
}

static bool is_over(const struct grant *named)
{
    return named->released || (named->expires && named->expires * 1000 <= milliseconds_now());
}

static bool is_gone(const berth_ledger *ledger, const struct grant *grant)
{
    if (ledger_has_rebooted(ledger, grant->boot))
        return true;
    return (grant_is_job(grant) || is_over(grant)) && !grant_is_in_use(ledger->leases, grant);
}

/* A time limit holds even if all of the job's berth processes have been killed or stopped. */
static berth_status end_if_overdue(struct loader *loader, struct grant *grant, berth_error *error)
{
    enum { PATIENCE_MS = 100, PAUSE_MS = 5 };
    const struct caller *caller = &loader->ledger->caller;
    CLEANUP(members_free) struct members members = {.grant = grant};

    if (!grant_is_overdue(grant) || !caller_commands(caller, grant->uid) || is_gone(loader->ledger, grant))
        return BERTH_OK;
    loader->is_urgent = true;
    if (!loader->reclaim)
        return BERTH_OK;
    enforcement_kill(grant);
    if (members_signal(&members, grant->uid, caller->pid, SIGKILL) && caller->log)
        caller->log("killed %s, which was past its time limit", grant->name);
    /* Only once, since a process may be stuck in the kernel for long. */
    if (grant->outcome)
        return BERTH_OK;
    for (int waited = 0; waited < PATIENCE_MS && !is_gone(loader->ledger, grant); waited += PAUSE_MS)
        milliseconds_sleep(PAUSE_MS);
    grant->outcome = OUTCOME_TIMEOUT;
    return store_update_grant(loader->ledger, grant, error);
}

/* A named grant has a cgroup, and a list of commands, only while something runs in it. */
static berth_status forget_commands_if_idle(struct loader *loader, struct grant *grant, berth_error *error)
{
    if (grant_is_job(grant) || !(grant->cgroup || grant->joined) ||
        grant_is_in_use(loader->ledger->leases, grant))
        return BERTH_OK;
    if (loader->reclaim)
        enforcement_undo(grant);
    grant->enforcement = NO_ENFORCEMENT;
    grant->cgroup = grant->joined = NULL;
    grant->isolated = grant->unbalanced = grant->filters_devices = false;
    grant->caveats = (struct strings){0};
    return loader->reclaim ? store_update_grant(loader->ledger, grant, error) : BERTH_OK;
}

static berth_status finish_abandoned_move(struct loader *loader, struct grant *grant, berth_error *error)
{
    const struct caller *caller = &loader->ledger->caller;

    if (!grant->previous || pidref_list_first_alive(grant->mover) ||
        !(caller->served || caller_commands(caller, grant->uid)))
        return BERTH_OK;
    loader->is_urgent = true;
    return loader->reclaim ? local_resume_move(loader->ledger, grant, error) : BERTH_OK;
}

static bool has_only_leftovers(const struct grant *grant)
{
    if (!grant_is_job(grant))
        return is_over(grant);
    return pidref_list_is_readable(grant->processes) && !pidref_list_first_alive(grant->processes);
}

/* A step is younger than its job, so going backwards settles each step before its job. */
static berth_status sort_grants(struct loader *loader, berth_error *error)
{
    bool *lives = arena_array(&loader->arena, bool, loader->count);
    struct strings with_steps = {0};

    for (int i = loader->count - 1; lives && i >= 0; i--) {
        struct grant *grant = &loader->rows[i];

        TRY(end_if_overdue(loader, grant, error));
        lives[i] = strings_find(&with_steps, grant->token) != NONE || !is_gone(loader->ledger, grant);
        if (lives[i] && grant->parent)
            strings_intern(&loader->arena, &with_steps, grant->parent);
    }
    if (!lives || loader->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < loader->count; i++) {
        struct grant *grant = &loader->rows[i];

        loader->has_gone |= !lives[i];
        if (!lives[i]) {
            TRY(loader->reclaim ? local_retire(loader->ledger, grant, NULL, error) : BERTH_OK);
            continue;
        }
        grant->leftovers = has_only_leftovers(grant);
        TRY(forget_commands_if_idle(loader, grant, error));
        TRY(finish_abandoned_move(loader, grant, error));
        grant->mark = mark_of_token(grant->token);
        if (!snapshot_add_grant(loader->live, grant))
            return fail_memory(error);
    }
    return BERTH_OK;
}

static bool still_waits(const berth_ledger *ledger, const struct waiter *waiter)
{
    return waiter->token && !ledger_has_rebooted(ledger, waiter->boot) &&
           (lease_is_held(ledger->leases, waiter->token, LEASE_OF_JOB) ||
            pidref_list_first_alive(waiter->holder));
}

static berth_status load_waiters(struct loader *loader, berth_error *error)
{
    berth_snapshot *snapshot = loader->live;
    int kept = 0;

    TRY(store_read_waiters(loader->ledger, snapshot, error));
    for (int i = 0; i < snapshot->waiter_count; i++) {
        struct waiter waiter = snapshot->waiters[i];

        waiter.passive = waiter.capped || waiter.looked_at < milliseconds_now() - STOPPED_MS;
        if (still_waits(loader->ledger, &waiter))
            snapshot->waiters[kept++] = waiter;
        else if (loader->reclaim)
            TRY(local_retire_waiter(loader->ledger, &waiter, OUTCOME_LOST, error));
    }
    loader->has_gone |= kept < snapshot->waiter_count;
    snapshot->waiter_count = kept;
    return BERTH_OK;
}

static berth_status load_tables(struct loader *loader, berth_error *error)
{
    TRY(loader->sums
            ? store_sum_grants(loader->ledger, loader->unsummed, loader->live, keep_row, loader, error)
            : store_read_grants(loader->ledger, keep_row, loader, error));
    TRY(store_read_drains(loader->ledger, loader->live->state->drains, error));
    TRY(load_waiters(loader, error));
    return sort_grants(loader, error);
}

/* Ledgers that could not see each other at the time may have granted the same. */
static void find_double_grants(const berth_snapshot *snapshot, struct grant *grant)
{
    struct arena *arena = &grant->placement.arena;

    for (const struct grant *other = snapshot->grants + snapshot->count - 1; other->foreign; other--) {
        struct idset both = placement_held_cpus(&grant->placement);

        idset_intersect(&both, &other->placement.tasks->held);
        if (!idset_is_empty(&both))
            strings_add(arena, &grant->problems,
                        arena_printf(arena, "%s of %s also holds %s", other->name, user_name(other->uid).text,
                                     idset_named("CPU", &both).text));
    }
}

/* A failure shows in the snapshot's arena. */
static void find_problems(berth_snapshot *snapshot)
{
    struct arena *arena = &snapshot->arena;
    const struct strings *of_machine = &snapshot->machine->warnings;

    for (int i = 0; i < of_machine->count; i++)
        strings_add(arena, &snapshot->warnings, of_machine->item[i]);
    for (struct grant *grant = snapshot->grants; grant < snapshot->grants + snapshot->count; grant++) {
        if (grant->foreign)
            continue;
        usage_find_problems(snapshot->usage, &grant->placement, &grant->placement.arena, &grant->problems);
        find_double_grants(snapshot, grant);
        arena->failed |= grant->placement.arena.failed;
        for (int i = 0; i < grant->problems.count; i++)
            strings_add(arena, &snapshot->warnings,
                        arena_printf(arena, "grant %s: %s", grant->name, grant->problems.item[i]));
    }
}

static berth_status load(struct loader *loader, berth_error *error)
{
    berth_ledger *ledger = loader->ledger;
    berth_snapshot *live = loader->live = snapshot_new(ledger->machine);

    if (!live)
        return fail_memory(error);
    live->place = (struct ledger_place){ledger->place.scope, arena_string(&live->arena, ledger->place.folder),
                                        arena_string(&live->arena, ledger->place.description)};
    live->slurm_host = slurm_host_reason(ledger, &live->arena);
    if (ledger->db)
        TRY(load_tables(loader, error));
    TRY(peers_read(ledger, live, error));
    loader->is_urgent |= !peers_are_informed(&ledger->peers, live);
    if (loader->reclaim && !live->summed_names.count)
        TRY(peers_inform(ledger, live, error));
    find_problems(live);
    return live->arena.failed ? fail_memory(error) : ledger_set_warnings(ledger, &live->warnings, error);
}

berth_status local_load(berth_ledger *ledger, bool reclaim, berth_snapshot **snapshot, berth_error *error)
{
    CLEANUP(loader_free) struct loader loader = {.ledger = ledger, .reclaim = reclaim};

    TRY(load(&loader, error));
    *snapshot = TAKE(loader.live);
    return BERTH_OK;
}

/* A waiter or a step may refer to any grant, and a warning or a published file is about a single one. */
static bool needs_each_grant(const struct loader *loader)
{
    const berth_snapshot *live = loader->live;

    return live->summed_names.count && (live->waiter_count || live->step_count || loader->is_urgent ||
                                        live->warnings.count > live->machine->warnings.count);
}

berth_status local_load_summed(berth_ledger *ledger, const char *but, berth_snapshot **snapshot,
                               berth_error *error)
{
    CLEANUP(loader_free)
    struct loader loader = {.ledger = ledger, .reclaim = true, .sums = true, .unsummed = but};

    TRY(load(&loader, error));
    if (needs_each_grant(&loader))
        return local_load(ledger, true, snapshot, error);
    *snapshot = TAKE(loader.live);
    return BERTH_OK;
}

static berth_status load_in_transaction(struct loader *loader, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};

    TRY(store_begin(loader->ledger, loader->reclaim ? TRANSACTION_WRITE : TRANSACTION_READ, &transaction,
                    error));
    TRY(load(loader, error));
    return store_commit(&transaction, error);
}

/* A reader writes only for what cannot wait for the next change, and does without if it cannot write. */
static berth_status look(berth_ledger *ledger, bool for_history, berth_snapshot **snapshot,
                         berth_error *error)
{
    CLEANUP(loader_free) struct loader reader = {.ledger = ledger};
    CLEANUP(loader_free) struct loader writer = {.ledger = ledger, .reclaim = true};

    TRY(store_connect(ledger, false, error));
    if (!ledger->db)
        return local_load(ledger, false, snapshot, error);
    TRY(load_in_transaction(&reader, error));
    berth_status written = reader.is_urgent || (for_history && reader.has_gone)
                               ? load_in_transaction(&writer, NULL)
                               : BERTH_FAILED;
    if (written == BERTH_NO_MEMORY)
        return fail_memory(error);
    *snapshot = written == BERTH_OK ? TAKE(writer.live) : TAKE(reader.live);
    return BERTH_OK;
}

berth_status local_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error)
{
    return look(ledger, false, snapshot, error);
}

berth_status local_catch_up(berth_ledger *ledger, berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    return look(ledger, true, &snapshot, error);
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
