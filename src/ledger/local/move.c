/*
 * Changing a grant's placement, for a resize or a rebalance.
 *
 * One commit replaces the placement, and stores the previous one beside it with the process that is to move
 * the job. That process changes the kernel with the ledger unlocked, and then clears both. If it dies in
 * between, the next process to load the ledger finishes the move, and the job's keeper sees to it that there
 * is one.
 */
#include "host/move/move.h"

#include <time.h>

#include "host/power.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "solver/move/changed_request.h"
#include "util/doc/json.h"

bool grant_is_unsettled(const struct grant *grant)
{
    enum { STARTING_SECONDS = 30 };

    return grant->previous ||
           (grant_is_job(grant) && !grant->processes && time(NULL) < grant->created + STARTING_SECONDS);
}

bool grant_is_unchanged(const struct grant *grant, const struct grant *earlier)
{
    return strcmp(grant->request, earlier->request) == 0 &&
           placement_equal(&grant->placement, &earlier->placement);
}

static berth_status respect_grant(struct resident *resident, const struct grant *grant,
                                  const struct grant *other, struct arena *arena, berth_error *error)
{
    const berth_job *job;

    /* Compiling every request would be slow. */
    if (other == grant || !other->request ||
        !(strstr(other->request, "\"with\"") || strstr(other->request, "\"apart\"")))
        return BERTH_OK;
    berth_status status =
        changed_request_compile(other->request, NULL, grant->placement.machine, arena, &job, NULL);
    if (status == BERTH_OK)
        resident_respect(resident, grant->name, other->name, &other->placement, &job->spec, arena);
    return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
}

berth_status local_resident(const berth_snapshot *snapshot, const struct grant *grant, const berth_job *job,
                            const berth_request *changes, struct arena *arena, struct resident *resident,
                            berth_error *error)
{
    if (!(job = local_relate(snapshot, job, false, arena)))
        return fail_memory(error);
    relations_excuse(job, &grant->placement, changes);
    resident_init(resident, &grant->placement, job, changes, arena);
    for (int i = 0; i < snapshot->count && !arena->failed; i++)
        TRY(respect_grant(resident, grant, &snapshot->grants[i], arena, error));
    for (int i = 0; i < snapshot->step_count && !arena->failed; i++) {
        const struct idset cpus = grant_cpus(&snapshot->steps[i]);

        if (snapshot_is_within(snapshot, &snapshot->steps[i], grant))
            resident_keep(resident, &cpus, arena);
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

static void alert_keepers(const struct grant *grant)
{
    pidref_list_signal(grant->keeper, CHANGE_SIGNAL);
    pidref_list_signal(grant->joined, CHANGE_SIGNAL);
}

berth_status local_book_move(berth_ledger *ledger, berth_snapshot *snapshot, const struct grant *grant,
                             struct grant *changed, bool *collided, berth_error *error)
{
    struct arena *arena = &changed->placement.arena;
    const struct idset before = grant_cpus(grant);
    const struct idset after = grant_cpus(changed);

    changed->cpu_offset += (idset_count(&before) - idset_count(&after)) * (time(NULL) - grant->created);
    if (grant->placement.machine->origin == ORIGIN_LIVE) {
        struct strbuf previous = {0};
        pid_t self = getpid();

        strbuf_add_grant(&previous, grant);
        changed->previous = arena_take(arena, &previous);
        changed->mover = pidref_list_make(arena, &self, 1);
        if (arena->failed)
            return fail_memory(error);
        TRY(relocate_check(grant, changed, error));
    }
    TRY(store_change_grant(ledger, changed, error));
    TRY(peers_claim(ledger, snapshot, changed, collided, error));
    if (*collided)
        return BERTH_OK;
    berth_status status = power_apply(changed, error);
    if (status != BERTH_OK) {
        power_restore(changed);
        power_apply(grant, NULL);
        return status;
    }
    alert_keepers(grant);
    return BERTH_OK;
}

static berth_status relocate_grant(const berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    CLEANUP(grant_free) struct grant previous = {0};
    json_auto_t *json = NULL;

    TRY(json_read_stored(grant->previous, &json, error));
    TRY(grant_from_json(ledger->machine, json, &previous, error));
    /* berthd may finish the move in another user's call, and root's job may run as anyone. */
    return relocate(&previous, grant, ledger->caller.served ? grant->uid : 0, error);
}

/* Loading also takes back what was published of the previous placement. */
static berth_status record_result(berth_ledger *ledger, const struct grant *changed, bool is_done,
                                  berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(store_begin(ledger, TRANSACTION_WRITE, &transaction, error));
    TRY(store_end_move(ledger, changed, is_done, error));
    if (is_done)
        TRY(local_load(ledger, true, &snapshot, error));
    return store_commit(&transaction, error);
}

berth_status local_carry_out(berth_ledger *ledger, const struct grant *changed, berth_error *error)
{
    berth_error why;

    if (changed->previous) {
        berth_status status = relocate_grant(ledger, changed, &why);

        TRY(record_result(ledger, changed, status == BERTH_OK, error));
        alert_keepers(changed);
        if (status != BERTH_OK)
            return fail(error, status, "%s has its new grant, but was not wholly moved there: %s",
                        changed->name, why.message);
    }
    local_announce(ledger);
    return BERTH_OK;
}

berth_status local_resume_move(berth_ledger *ledger, struct grant *grant, berth_error *error)
{
    berth_error why;
    berth_status status = relocate_grant(ledger, grant, &why);

    if (status == BERTH_NO_MEMORY)
        return fail_memory(error);
    if (status != BERTH_OK)
        strings_add(&grant->placement.arena, &grant->problems, why.message);
    grant->previous = grant->mover = NULL;
    alert_keepers(grant);
    return store_end_move(ledger, grant, true, error);
}
