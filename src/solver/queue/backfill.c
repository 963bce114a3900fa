/*
 * Backfill; backfill.h states the rule. No process owns the queue, so each job works out for itself what a
 * scheduling pass would do with the jobs ahead of it, and then takes what is left.
 */
#include "solver/queue/backfill.h"

#include <limits.h>

#include "solver/place.h"
#include "util/duration.h"

enum { MAX_RESERVED_PLACES = 64 };

void reservation_free(struct reservation *reservation)
{
    for (int i = 0; i < reservation->count; i++)
        placement_free(&reservation->places[i]);
    free(reservation->places);
    *reservation = (struct reservation){0};
}

bool reservation_add(struct reservation *reservation, struct placement *placement)
{
    struct placement *places =
        realloc(reservation->places, (size_t)(reservation->count + 1) * sizeof *places);

    if (!places)
        return false;
    reservation->places = places;
    places[reservation->count++] = *placement;
    *placement = (struct placement){0};
    return true;
}

berth_status queue_search(const struct queue *queue, const struct host_usage *usage, const berth_job *job,
                          unsigned flags, berth_answer **answer, berth_error *error)
{
    TRY(place(usage, job, NULL, flags | (queue->cut_short ? PLACE_QUICKLY : 0), answer, error));
    if (queue->cut_short)
        *queue->cut_short |= (*answer)->cut_short;
    return BERTH_OK;
}

/* ---- The order ---- */

berth_status queue_schedule(int length, const struct schedule_hooks *hooks, int *started, berth_error *error)
{
    *started = 0;
    for (int position = 0; position < length; position++) {
        bool fits;

        TRY(hooks->start(hooks->context, position, &fits, error));
        if (fits)
            ++*started;
        else if (hooks->reserve)
            TRY(hooks->reserve(hooks->context, position, error));
        else
            break;
    }
    return BERTH_OK;
}

int queue_position(const struct queue *queue, uid_t uid, int count)
{
    int position = 0;

    for (int i = 0; i < count; i++)
        position += queue->ahead[i].uid == uid && !queue->ahead[i].passive;
    return position;
}

bool queue_protects(const struct queue *queue, int position)
{
    const struct queued_job *waiter = &queue->ahead[position];

    return !waiter->passive && queue->now <= waiter->deadlines.give_up_at &&
           queue_position(queue, waiter->uid, position) < RESERVATION_DEPTH;
}

/* A scheduling pass over the jobs ahead of one newcomer, which starts nothing for real. */
struct dry_run {
    const struct queue *queue;
    int64_t newcomer_end;           /* by its time limit, if it started now */
    struct host_usage for_waiters;  /* with all that the jobs so far have taken or reserved */
    struct host_usage for_newcomer; /* the same, less the reservations that it may borrow */
    int64_t shadow_time;            /* of the first reservation that has one; 0 until then */
    const struct queued_job *first; /* the first job for which something is kept from the newcomer */
};

static void set_aside(struct dry_run *run, const struct queued_job *waiter, const struct placement *placement,
                      bool may_be_borrowed)
{
    usage_book(&run->for_waiters, placement);
    if (may_be_borrowed)
        return;
    usage_book(&run->for_newcomer, placement);
    if (!run->first)
        run->first = waiter;
}

/*
 * A waiter that fits now has only not woken yet. What it will take then is not for the newcomer. One that is
 * hard to place has its reservation instead, so that no newcomer pays for its search.
 */
static berth_status start_waiter(void *context, int position, bool *started, berth_error *error)
{
    struct dry_run *run = context;
    const struct queued_job *waiter = &run->queue->ahead[position];
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    *started = false;
    if (!waiter->job || !queue_protects(run->queue, position))
        return BERTH_OK;
    if (place(&run->for_waiters, waiter->job, NULL, PLACE_QUICKLY, &answer, NULL) == BERTH_NO_MEMORY)
        return fail_memory(error);
    if (!answer || answer->status != BERTH_OK)
        return BERTH_OK;
    const struct placement *placement = &answer->grant.placement;
    *started = !placement_unmet_preferences(placement) || run->queue->now >= waiter->deadlines.prefer_until;
    if (*started)
        set_aside(run, waiter, placement, false);
    return BERTH_OK;
}

static berth_status apply_reservation(void *context, int position, berth_error *error)
{
    struct dry_run *run = context;
    const struct queued_job *waiter = &run->queue->ahead[position];

    (void)error;
    if (!queue_protects(run->queue, position))
        return BERTH_OK;
    if (!run->shadow_time)
        run->shadow_time = waiter->reservation.start;
    for (int i = 0; i < waiter->reservation.count; i++)
        set_aside(run, waiter, &waiter->reservation.places[i], run->newcomer_end <= run->shadow_time);
    return BERTH_OK;
}

berth_status queue_view(const struct queue *queue, int64_t end, struct arena *arena, struct queue_view *view,
                        berth_error *error)
{
    struct dry_run run = {.queue = queue, .newcomer_end = end};
    const struct schedule_hooks hooks = {start_waiter, apply_reservation, &run};
    int started;

    if (!usage_copy(&run.for_waiters, queue->usage, arena) ||
        !usage_copy(&run.for_newcomer, queue->usage, arena))
        return fail_memory(error);
    TRY(queue_schedule(queue->ahead_count, &hooks, &started, error));
    *view = (struct queue_view){run.for_newcomer, run.first ? run.first->name : NULL};
    return BERTH_OK;
}

void queue_explain(const struct queue_view *view, berth_answer *answer)
{
    if (view->first_waiter && answer->status == BERTH_BUSY)
        answer->refusal.reason =
            arena_printf(&answer->refusal.arena, "%s; that leaves out what is kept for %s, which is waiting",
                         answer->refusal.reason, view->first_waiter);
}

berth_status queue_place(const struct queue *queue, const berth_job *job, unsigned flags,
                         berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct queue_view view;

    *answer = NULL;
    if (!queue->ahead_count)
        return queue_search(queue, queue->usage, job, flags, answer, error);
    TRY(queue_view(queue, moment_after(queue->now, job->spec.time), &arena, &view, error));
    TRY(queue_search(queue, &view.usage, job, flags, &found, error));
    queue_explain(&view, found);
    return answer_hand_over(&found, answer, error);
}

const struct queued_job *queue_find_delayed(const struct queue *queue, const struct grant *grant,
                                            int64_t expires, struct arena *arena)
{
    for (int i = 0; i < queue->ahead_count; i++) {
        const struct reservation *reservation = &queue->ahead[i].reservation;
        struct host_usage then;

        if (!queue_protects(queue, i) || !reservation->start || !grant->expires ||
            grant->expires * 1000 > reservation->start || (expires && expires * 1000 <= reservation->start) ||
            !usage_init(&then, queue->usage->machine, NULL, arena))
            continue;
        for (const struct grant *other = queue->grants; other < queue->grants + queue->grant_count; other++)
            if (other == grant || !other->expires || other->expires * 1000 > reservation->start)
                usage_book(&then, &other->placement);
        if (reservation->count && !usage_has_room(&then, reservation->places))
            return &queue->ahead[i];
    }
    return NULL;
}

/* ---- A job that does not start at once ---- */

berth_status queue_tolerance(const struct queue *queue, const berth_job *job, struct deadlines deadlines,
                             int *max_unmet, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct host_usage idle;

    *max_unmet = INT_MAX;
    if (queue->now >= deadlines.prefer_until)
        return BERTH_OK;
    if (!usage_init(&idle, queue->usage->machine, queue->usage->drains, &arena))
        return fail_memory(error);
    TRY(queue_search(queue, &idle, job, 0, &answer, error));
    *max_unmet = placement_unmet_preferences(&answer->grant.placement);
    return BERTH_OK;
}

bool queue_keeps_waiting(const struct queue *queue, const berth_answer *answer, struct deadlines deadlines,
                         int max_unmet)
{
    if (answer->status == BERTH_OK)
        return placement_unmet_preferences(&answer->grant.placement) > max_unmet;
    return answer->status != BERTH_NEVER && queue->now < deadlines.give_up_at;
}

int64_t queue_next_deadline(const struct queue *queue, struct deadlines deadlines)
{
    int64_t moment = queue->now < deadlines.prefer_until ? deadlines.prefer_until : deadlines.give_up_at;

    /* A job's end is announced by its processes. A named grant expires in silence. */
    for (const struct grant *grant = queue->grants; grant < queue->grants + queue->grant_count; grant++)
        if (grant->expires * 1000 > queue->now && !grant_is_job(grant))
            moment = MIN(moment, grant->expires * 1000);
    return moment;
}

struct forecast {
    const struct queue *queue;
    const berth_job *job;
    int max_unmet;
    struct host_usage usage; /* at some moment in the future */
    struct reservation *reservation;
};

/* If the job fits, reserves the placement and books it. */
static berth_status try_to_reserve(struct forecast *forecast, bool *fits, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    TRY(queue_search(forecast->queue, &forecast->usage, forecast->job, 0, &answer, error));
    struct placement *placement = &answer->grant.placement;
    *fits = answer->status == BERTH_OK && placement_unmet_preferences(placement) <= forecast->max_unmet;
    if (!*fits)
        return BERTH_OK;
    usage_book(&forecast->usage, placement);
    return reservation_add(forecast->reservation, placement) ? BERTH_OK : fail_memory(error);
}

/* Ends the grants that expire next after `second`, and returns when that is; 0 if none does. */
static int64_t expire_next(struct forecast *forecast, int64_t second)
{
    const struct queue *queue = forecast->queue;
    int64_t next = FOREVER;

    for (int i = 0; i < queue->grant_count; i++)
        if (queue->grants[i].expires > second)
            next = MIN(next, queue->grants[i].expires);
    for (int i = 0; i < queue->grant_count; i++)
        if (queue->grants[i].expires == next)
            usage_unbook(&forecast->usage, &queue->grants[i].placement);
    return next == FOREVER ? 0 : next;
}

/* On an idle machine, but clear of named grants without a time limit, which may stay for ever. */
static berth_status reserve_one_place(struct forecast *forecast, berth_error *error)
{
    const struct queue *queue = forecast->queue;
    bool fits;

    for (int i = 0; i < queue->grant_count; i++)
        if (!grant_is_job(&queue->grants[i]) && !queue->grants[i].expires)
            usage_book(&forecast->usage, &queue->grants[i].placement);
    return try_to_reserve(forecast, &fits, error);
}

static berth_status reserve_every_place(struct forecast *forecast, berth_error *error)
{
    for (bool fits = true; fits && forecast->reservation->count < MAX_RESERVED_PLACES;)
        TRY(try_to_reserve(forecast, &fits, error));
    return BERTH_OK;
}

berth_status queue_reserve(const struct queue *queue, const berth_job *job, int max_unmet, bool has_quota,
                           struct reservation *reservation, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct forecast forecast = {
        .queue = queue, .job = job_at_least(job, &arena), .max_unmet = max_unmet, .reservation = reservation};

    *reservation = (struct reservation){0};
    if (!forecast.job || !usage_copy(&forecast.usage, queue->usage, &arena))
        return fail_memory(error);
    for (int64_t second = 0; (second = expire_next(&forecast, second));) {
        bool fits;

        TRY(try_to_reserve(&forecast, &fits, error));
        if (fits) {
            reservation->start = second * 1000;
            return BERTH_OK;
        }
    }
    /* Time limits will not make room, and nobody can tell which of the other grants will end first. */
    if (!usage_init(&forecast.usage, queue->usage->machine, queue->usage->drains, &arena))
        return fail_memory(error);
    return has_quota ? reserve_one_place(&forecast, error) : reserve_every_place(&forecast, error);
}
