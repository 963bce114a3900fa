/*
 * berth rebalance, in the ledger. solver/move/rebalance.c plans the moves on a snapshot, with the ledger
 * unlocked. Under the lock they are only checked and booked, and move.c then puts them in force.
 */
#include "solver/move/rebalance.h"

#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "solver/move/changed_request.h"
#include "util/doc/json.h"

struct pass {
    berth_ledger *ledger;
    berth_snapshot *snapshot;
    struct loaded_queue loaded;
    struct rebalance plan;
    const struct grant **grants; /* by mover */
    struct grant *changed;       /* by mover; empty for one that stays */
    berth_error *error;
};

static void pass_free(struct pass *pass)
{
    for (int i = 0; pass->changed && i < pass->plan.count; i++)
        grant_free(&pass->changed[i]);
    rebalance_free(&pass->plan);
    loaded_queue_free(&pass->loaded);
    berth_snapshot_free(pass->snapshot);
}

static bool may_move(const struct pass *pass, const struct grant *grant)
{
    return grant->movable && !grant->foreign && !grant->outcome && !grant->released &&
           !grant->placement.container_count && caller_commands(&pass->ledger->caller, grant->uid) &&
           !grant_is_unsettled(grant) && !snapshot_has_steps(pass->snapshot, grant);
}

/* A grant whose request no longer compiles stays, and so does a batch script whose tasks were joined. */
static berth_status add_mover(struct pass *pass, const struct grant *grant)
{
    struct rebalance *plan = &pass->plan;
    const berth_job *job;
    berth_status status =
        changed_request_compile(grant->request, NULL, pass->snapshot->machine, &plan->arena, &job, NULL);

    if (status != BERTH_OK || job->spec.total != grant->placement.task_count)
        return status == BERTH_NO_MEMORY ? fail_memory(pass->error) : BERTH_OK;
    TRY(local_resident(pass->snapshot, grant, job, NULL, &plan->arena, &plan->movers[plan->count].resident,
                       pass->error));
    pass->grants[plan->count++] = grant;
    return BERTH_OK;
}

/* Waiters get room in their order, until one cannot be helped. What is kept for the rest is left alone. */
static berth_status serve_waiters(struct pass *pass)
{
    const struct queue *queue = &pass->loaded.queue;
    bool is_blocked = false;

    for (int position = 0; position < queue->ahead_count; position++) {
        const struct queued_job *waiter = &queue->ahead[position];
        CLEANUP(berth_answer_freep) berth_answer *placed = NULL;

        if (!queue_protects(queue, position))
            continue;
        if (!is_blocked && waiter->job)
            TRY(rebalance_make_room(&pass->plan, waiter->name, &waiter->job->spec, &placed, pass->error));
        is_blocked |= !placed && waiter->reservation.count;
        for (int i = 0; !placed && i < waiter->reservation.count; i++)
            if (!rebalance_reserve(&pass->plan, &waiter->reservation.places[i]))
                return fail_memory(pass->error);
    }
    return BERTH_OK;
}

static berth_status list_movers(struct pass *pass)
{
    const berth_snapshot *snapshot = pass->snapshot;
    struct rebalance *plan = &pass->plan;

    plan->movers = arena_array(&plan->arena, struct mover, snapshot->count);
    pass->grants = arena_array(&plan->arena, const struct grant *, snapshot->count);
    pass->changed = arena_array(&plan->arena, struct grant, snapshot->count);
    if (plan->arena.failed || !usage_copy(&plan->usage, snapshot->usage, &plan->arena))
        return fail_memory(pass->error);
    for (int i = 0; i < snapshot->count; i++)
        if (may_move(pass, &snapshot->grants[i]))
            TRY(add_mover(pass, &snapshot->grants[i]));
    return BERTH_OK;
}

static berth_status plan_moves(struct pass *pass)
{
    TRY(local_snapshot(pass->ledger, &pass->snapshot, pass->error));
    TRY(list_movers(pass));
    if (!pass->plan.count)
        return BERTH_OK;
    TRY(load_queue(pass->snapshot, NULL, &pass->loaded, pass->error));
    TRY(serve_waiters(pass));
    return rebalance_improve(&pass->plan, pass->error);
}

static json_t *describe_place(const struct placement *placement)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct task_alloc *total = placement_total(placement, &arena);

    return total
               ? json_pack("{soso}", "cpus", json_id_list(&total->cpus), "home", json_id_array(&total->home))
               : NULL;
}

static berth_status describe_moves(const struct pass *pass, json_t **moves)
{
    *moves = json_array();
    for (int i = 0; i < pass->plan.count; i++) {
        const struct mover *mover = &pass->plan.movers[i];
        const struct placement *from = mover->resident.placement;
        const struct placement *to = mover->target ? &mover->target->grant.placement : NULL;

        if (to)
            json_push(moves,
                      json_pack("{sssososIss?}", "name", pass->grants[i]->name, "from", describe_place(from),
                                "to", describe_place(to), "bytes", (json_int_t)bytes_moved(from, to),
                                "makes_room_for", mover->makes_room));
    }
    return *moves ? BERTH_OK : fail_memory(pass->error);
}

static berth_status book_moves(struct pass *pass, bool *collided)
{
    const struct rebalance *plan = &pass->plan;

    for (int i = 0; i < plan->count; i++) {
        if (!plan->movers[i].target)
            continue;
        usage_unbook(pass->snapshot->usage, plan->movers[i].resident.placement);
        if (!grant_copy(&pass->changed[i], pass->grants[i]) ||
            !grant_set_placement(&pass->changed[i], &plan->movers[i].target->grant.placement))
            return fail_memory(pass->error);
    }
    for (int i = 0; i < plan->count && !*collided; i++)
        if (plan->movers[i].target)
            TRY(local_book_move(pass->ledger, pass->snapshot, pass->grants[i], &pass->changed[i], collided,
                                pass->error));
    return BERTH_OK;
}

static bool has_moves(const struct rebalance *plan)
{
    for (int i = 0; i < plan->count; i++)
        if (plan->movers[i].target)
            return true;
    return false;
}

/* NULL if the grant has ended, has changed or may no longer move. */
static struct mover *find_mover(const struct pass *pass, const struct grant *earlier)
{
    for (int i = 0; i < pass->plan.count; i++)
        if (strcmp(pass->grants[i]->token, earlier->token) == 0 &&
            grant_is_unchanged(pass->grants[i], earlier))
            return &pass->plan.movers[i];
    return NULL;
}

/* False if the plan is out of date: it has to know each waiter, and to make room only for those still here.
 */
static bool take_targets(struct pass *pass, struct pass *trial)
{
    const berth_snapshot *snapshot = pass->snapshot;

    for (int i = 0; i < snapshot->waiter_count; i++)
        if (!snapshot->waiters[i].foreign_ledger &&
            !snapshot_find_waiter(trial->snapshot, snapshot->waiters[i].name))
            return false;
    for (int i = 0; i < trial->plan.count; i++) {
        struct mover *planned = &trial->plan.movers[i];

        if (!planned->target)
            continue;
        struct mover *mover = find_mover(pass, trial->grants[i]);
        if (!mover || (snapshot_find_waiter(trial->snapshot, planned->makes_room) &&
                       !snapshot_find_waiter(snapshot, planned->makes_room)))
            return false;
        mover->target = TAKE(planned->target);
        mover->makes_room = planned->makes_room;
    }
    return true;
}

/* Sets `stale`, and changes nothing, if the trial's moves cannot be made any more. */
static berth_status commit_moves(struct pass *pass, struct pass *trial, bool *stale)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    bool holds = false;

    TRY(store_begin(pass->ledger, TRANSACTION_DURABLE, &transaction, pass->error));
    TRY(local_load(pass->ledger, true, &pass->snapshot, pass->error));
    TRY(list_movers(pass));
    if (take_targets(pass, trial))
        TRY(rebalance_check(&pass->plan, &holds, pass->error));
    *stale = !holds;
    if (holds)
        TRY(book_moves(pass, stale));
    return *stale ? BERTH_OK : store_commit(&transaction, pass->error);
}

/* An isolated job cannot enter CPUs that another has yet to leave, so a failure gets a second turn. */
static berth_status carry_out_moves(const struct pass *pass, bool *failed)
{
    berth_status status = BERTH_OK;

    for (int i = 0; i < pass->plan.count; i++)
        failed[i] =
            pass->changed[i].name && local_carry_out(pass->ledger, &pass->changed[i], NULL) != BERTH_OK;
    for (int i = 0; i < pass->plan.count; i++)
        if (failed[i] && local_carry_out(pass->ledger, &pass->changed[i], pass->error) != BERTH_OK)
            status = BERTH_FAILED;
    return status;
}

berth_status local_rebalance(berth_ledger *ledger, bool dry_run, json_t **moves, berth_error *error)
{
    enum { MAX_TRIALS = 5 };

    for (int i = 0; i < MAX_TRIALS; i++) {
        CLEANUP(pass_free) struct pass trial = {ledger, .error = error};
        CLEANUP(pass_free) struct pass pass = {ledger, .error = error};
        bool stale = false;

        TRY(plan_moves(&trial));
        if (dry_run || !has_moves(&trial.plan))
            return describe_moves(&trial, moves);
        TRY(commit_moves(&pass, &trial, &stale));
        if (stale)
            continue;
        bool *failed = arena_array(&pass.plan.arena, bool, pass.plan.count);
        TRY(failed ? carry_out_moves(&pass, failed) : fail_memory(error));
        return describe_moves(&pass, moves);
    }
    return fail(error, BERTH_BUSY, "other jobs overtook the plan %d times; nothing was moved", MAX_TRIALS);
}
