/*
 * Decides what becomes of a request at its place in the queue. Under the ledger's lock all searches are
 * quick. If one is cut short, the try is given up, the search is made in full on a snapshot, and the next try
 * takes its verdict, provided that a placement in it is still free.
 */
#include "ledger/local/local.h"
#include "solver/verify/verify.h"
#include "util/duration.h"
#include "util/hash.h"

/* After so many placements that others took first, a try makes do with the quick search. */
enum { MAX_LONG_SEARCHES = 3 };

/* The machine may change too, and no hash covers that. */
enum { SEARCH_AGAIN_SECONDS = 600 };

/* A step takes nothing that its job does not hold already. */
struct quota local_quota(const berth_ledger *ledger, const struct loaded_queue *loaded)
{
    return (struct quota){ledger->caller.uid, loaded->parent ? NULL : ledger->caller.caps};
}

static berth_status place_for_caller(const berth_ledger *ledger, const berth_snapshot *snapshot,
                                     const struct loaded_queue *loaded, const berth_job *job, unsigned flags,
                                     berth_answer **answer, bool *capped, berth_error *error)
{
    *capped = snapshot->slurm_host != NULL;
    if (snapshot->slurm_host)
        return answer_refuse(snapshot->machine, BERTH_NEVER, snapshot->slurm_host, answer, error);
    TRY(quota_place(local_quota(ledger, loaded), &loaded->queue, job, flags, answer, capped, error));
    if (loaded->parent && (*answer)->status != BERTH_OK)
        return step_explain(snapshot, loaded->parent, job, *answer, error);
    return BERTH_OK;
}

berth_status local_plan(berth_ledger *ledger, const berth_job *job, unsigned flags, berth_answer **answer,
                        berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(loaded_queue_free) struct loaded_queue loaded = {0};
    CLEANUP(berth_answer_freep) berth_answer *placed = NULL;
    bool capped;

    TRY(local_snapshot(ledger, &snapshot, error));
    loaded.parent = local_enclosing_grant(ledger, snapshot);
    TRY(load_queue(snapshot, NULL, &loaded, error));
    if (!(job = local_relate(snapshot, job, flags & BERTH_WAS_QUEUED, &loaded.arena)))
        return fail_memory(error);
    TRY(place_for_caller(ledger, snapshot, &loaded, job, flags, &placed, &capped, error));
    *answer = TAKE(placed);
    return BERTH_OK;
}

static berth_status reach_verdict(const struct alloc_op *op, const berth_snapshot *snapshot,
                                  const struct loaded_queue *loaded, struct queue_verdict *verdict,
                                  berth_error *error)
{
    const struct queue *queue = &loaded->queue;
    const berth_job *job = loaded->job;
    struct deadlines deadlines = op->wait.deadlines;
    bool has_quota = quota_limits_anything(local_quota(op->ledger, loaded), op->ledger->machine->config);
    /* Nobody reads the suggestions of a request that waits on. */
    unsigned flags = queue->now < deadlines.give_up_at ? 0 : op->asked.flags;
    int max_unmet;

    TRY(place_for_caller(op->ledger, snapshot, loaded, job, flags, &verdict->answer, &verdict->capped,
                         error));
    if (verdict->answer->status == BERTH_NEVER && flags != op->asked.flags && !verdict->capped) {
        answer_replace(&verdict->answer, NULL);
        TRY(place_for_caller(op->ledger, snapshot, loaded, job, op->asked.flags, &verdict->answer,
                             &verdict->capped, error));
    }
    TRY(queue_tolerance(queue, job, deadlines, &max_unmet, error));
    verdict->waits = queue_keeps_waiting(queue, verdict->answer, deadlines, max_unmet);
    verdict->is_reserved =
        verdict->waits && !verdict->capped &&
        queue_reserves_at(queue_position(queue, op->ledger->caller.uid, queue->ahead_count), has_quota);
    return verdict->is_reserved
               ? queue_reserve(queue, job, max_unmet, has_quota, &verdict->reservation, error)
               : BERTH_OK;
}

static uint64_t hash_placement(uint64_t hash, const struct placement *placement)
{
    const struct idset held = placement_held_cpus(placement);

    return hash_bytes(hash, &held, sizeof held);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? hash_bytes(hash, text, strlen(text) + 1) : hash;
}

/* Of all that was in a request's way at some second. Later grants only take more, and so do not count. */
static int64_t hash_obstacles(const struct alloc_op *op, const struct queue *queue, int64_t second)
{
    const struct drains *drains = queue->usage->drains;
    uint64_t hash = hash_text(HASH_START, op->canonical) + (queue->now < op->wait.deadlines.prefer_until);

    hash = hash_bytes(hash_bytes(hash, &drains->cpus, sizeof drains->cpus), &drains->nodes,
                      sizeof drains->nodes);
    for (int i = 0; i < drains->devices.count; i++)
        hash = hash_text(hash, drains->devices.item[i]);
    for (const struct grant *grant = queue->grants; grant < queue->grants + queue->grant_count; grant++)
        if (grant->created <= second)
            hash = hash_placement(hash_bytes(hash_text(hash_text(hash, grant->token), grant->request),
                                             &grant->expires, sizeof grant->expires),
                                  &grant->placement);
    for (const struct queued_job *waiter = queue->ahead; waiter < queue->ahead + queue->ahead_count;
         waiter++) {
        hash = hash_bytes(hash, &waiter->reservation.start, sizeof waiter->reservation.start);
        hash = hash_text(hash, waiter->passive ? "" : waiter->name);
        for (int i = 0; i < waiter->reservation.count; i++)
            hash = hash_placement(hash, &waiter->reservation.places[i]);
    }
    return (int64_t)(hash >> 1);
}

berth_status local_search_unlocked(struct alloc_op *op, berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(loaded_queue_free) struct loaded_queue loaded = {0};
    struct long_search *search = &op->search;

    queue_verdict_free(&search->verdict);
    search->is_due = false;
    search->count++;
    TRY(local_snapshot(op->ledger, &snapshot, error));
    loaded.parent = op->command ? local_enclosing_grant(op->ledger, snapshot) : NULL;
    TRY(load_own_queue(op, snapshot, &loaded, error));
    search->made_at = milliseconds_now() / 1000;
    search->obstacles = hash_obstacles(op, &loaded.queue, search->made_at);
    return reach_verdict(op, snapshot, &loaded, &search->verdict, error);
}

/* A refusal was true during this try, and stands. A placement has to be free still, and within the caps. */
static berth_status check_long_search(struct alloc_op *op, struct loaded_queue *loaded, bool *holds,
                                      berth_error *error)
{
    struct queue_verdict *verdict = &op->search.verdict;
    const struct job_spec *spec = &loaded->job->spec;
    struct queue_view view;

    *holds = verdict->answer != NULL;
    if (!*holds || verdict->waits || verdict->answer->status != BERTH_OK)
        return BERTH_OK;
    TRY(queue_view(&loaded->queue, moment_after(loaded->queue.now, spec->time), &loaded->arena, &view,
                   error));
    struct placement *placement = &verdict->answer->grant.placement;
    placement->optimal &= op->search.obstacles == hash_obstacles(op, &loaded->queue, op->search.made_at);
    berth_status status = placement_verify(placement, spec, &view.usage, NULL);
    if (status == BERTH_NO_MEMORY)
        return fail_memory(error);
    TRY(quota_check_answer(local_quota(op->ledger, loaded), &loaded->queue, NULL, spec, &verdict->answer,
                           error));
    *holds = status == BERTH_OK && verdict->answer->status == BERTH_OK;
    return BERTH_OK;
}

static bool has_searched_in_vain(const struct alloc_op *op, const struct queue *queue)
{
    const struct wait_state *wait = &op->wait;

    return queue->now / 1000 - SEARCH_AGAIN_SECONDS < wait->searched_at &&
           queue->now < wait->deadlines.give_up_at &&
           wait->obstacles == hash_obstacles(op, queue, wait->searched_at);
}

berth_status local_find_verdict(struct alloc_op *op, const berth_snapshot *snapshot, const struct waiter *own,
                                struct loaded_queue *loaded, struct queue_verdict *verdict,
                                berth_error *error)
{
    bool cut_short = false;
    bool holds = false;

    if (own && own->reason && has_searched_in_vain(op, &loaded->queue)) {
        *verdict = (struct queue_verdict){
            .capped = own->capped, .waits = true, .is_reserved = own->reserved != NULL};
        TRY(answer_refuse(snapshot->machine, BERTH_BUSY, own->reason, &verdict->answer, error));
        return local_read_reservation(snapshot->machine, own, &verdict->reservation, error);
    }
    op->wait.searched_at = 0;
    if (!snapshot->slurm_host)
        TRY(check_long_search(op, loaded, &holds, error));
    if (holds) {
        *verdict = op->search.verdict;
        op->search.verdict = (struct queue_verdict){0};
        op->wait.searched_at = op->search.made_at;
        op->wait.obstacles = op->search.obstacles;
        verdict->is_stale = !has_searched_in_vain(op, &loaded->queue);
        return BERTH_OK;
    }
    loaded->queue.cut_short = &cut_short;
    berth_status status = reach_verdict(op, snapshot, loaded, verdict, error);
    loaded->queue.cut_short = NULL;
    op->search.is_due = cut_short && op->search.count < MAX_LONG_SEARCHES;
    return status;
}
