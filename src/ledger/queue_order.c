/* Who may go first, and what a waiter claims. */
#include "base/duration.h"
#include "base/json.h"
#include "base/json_read.h"
#include "ledger/queue.h"
#include "place/place.h"

/* Where the waiter would go if it woke now; NULL if it would wait on, or if only it can tell. */
static berth_status foresee(const struct vacancy *vacancy, const struct waiter *waiter, struct arena *arena,
                            berth_answer **due, berth_error *error)
{
    berth_request request = {0};

    *due = NULL;
    if (!waiter->same_cpuset)
        return BERTH_OK;
    berth_status status = doc_parse(arena, waiter->name, waiter->request, &request.document, NULL);
    if (status == BERTH_OK)
        status = place(vacancy, &request, waiter->name, 0, due, NULL);
    if (*due &&
        ((*due)->status != BERTH_OK || ((*due)->notes.count && milliseconds_now() < waiter->prefer_until))) {
        berth_answer_free(*due);
        *due = NULL;
    }
    return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
}

/* Books it in `theirs`, and in `mine` unless that is NULL. Sets `booked` if `mine` got anything. */
static berth_status book_claim(const struct waiter *waiter, struct vacancy *theirs, struct vacancy *mine,
                               bool *booked, berth_error *error)
{
    berth_status status = BERTH_OK;
    json_t *placements;

    TRY(json_read_stored(waiter->claim, &placements, error));
    for (size_t i = 0; i < json_array_size(placements) && status != BERTH_NO_MEMORY; i++) {
        berth_answer *grant;

        status = answer_from_json(theirs->machine, json_array_get(placements, i), &grant, NULL);
        if (grant)
            vacancy_book(theirs, grant);
        if (grant && mine)
            vacancy_book(mine, grant);
        *booked |= grant && mine;
        berth_answer_free(grant);
    }
    json_decref(placements);
    return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
}

/*
 * Books what is due to earlier waiters in `mine`, but for the claims that this request, being over by `ends`,
 * may use. `first` is the first waiter for which there was something.
 */
static berth_status give_way(const struct snapshot *snapshot, const struct waiter *own, int64_t ends,
                             struct arena *arena, struct vacancy *mine, const struct waiter **first,
                             berth_error *error)
{
    struct vacancy theirs;
    int64_t horizon = 0;

    *first = NULL;
    if (!vacancy_copy(mine, &snapshot->vacancy, arena) || !vacancy_copy(&theirs, &snapshot->vacancy, arena))
        return fail_memory(error);
    for (int i = 0; i < snapshot->waiter_count && &snapshot->waiters[i] != own; i++) {
        const struct waiter *waiter = &snapshot->waiters[i];
        berth_answer *due;

        if (waiter->passive || queue_position(snapshot, waiter->uid, waiter) >= QUEUE_FRONT ||
            milliseconds_now() > waiter->give_up_at)
            continue;
        TRY(foresee(&theirs, waiter, arena, &due, error));
        bool booked = due != NULL;
        horizon = horizon || due ? horizon : waiter->free_by;
        if (due) {
            vacancy_book(&theirs, due);
            vacancy_book(mine, due);
            berth_answer_free(due);
        } else {
            TRY(book_claim(waiter, &theirs, ends > horizon ? mine : NULL, &booked, error));
        }
        *first = *first || !booked ? *first : waiter;
    }
    return BERTH_OK;
}

static berth_status place_behind(const struct snapshot *snapshot, const berth_request *request,
                                 const char *name, unsigned flags, struct arena *arena, berth_answer **answer,
                                 berth_error *error)
{
    struct vacancy vacancy;
    const struct waiter *ahead;
    struct job job;

    TRY(place_compile(snapshot->vacancy.machine, request, arena, &job, error));
    TRY(give_way(snapshot, queue_find(snapshot, name), moment_after(milliseconds_now(), job.time), arena,
                 &vacancy, &ahead, error));
    TRY(place(&vacancy, request, name, flags, answer, error));
    if (!ahead || (*answer)->status != BERTH_BUSY)
        return BERTH_OK;
    (*answer)->reason =
        arena_printf(&(*answer)->arena, "%s; that leaves out what is kept for %s, which is waiting",
                     (*answer)->reason, ahead->name);
    if ((*answer)->reason)
        return BERTH_OK;
    berth_answer_free(*answer);
    *answer = NULL;
    return fail_memory(error);
}

berth_status queue_place(const struct snapshot *snapshot, const berth_request *request, const char *name,
                         unsigned flags, berth_answer **answer, berth_error *error)
{
    struct arena arena = {0};
    berth_status status = snapshot->waiter_count
                              ? place_behind(snapshot, request, name, flags, &arena, answer, error)
                              : place(&snapshot->vacancy, request, name, flags, answer, error);

    arena_free(&arena);
    return status;
}

berth_status queue_fewest_notes(const struct snapshot *snapshot, const berth_request *request, int *notes,
                                berth_error *error)
{
    struct arena arena = {0};
    struct vacancy idle;
    berth_answer *answer = NULL;
    berth_status status = vacancy_init(&idle, snapshot->vacancy.machine, &snapshot->drains, &arena)
                              ? place(&idle, request, NULL, 0, &answer, error)
                              : fail_memory(error);

    *notes = answer ? answer->notes.count : 0;
    berth_answer_free(answer);
    arena_free(&arena);
    return status;
}

struct forecast {
    const struct snapshot *snapshot;
    const berth_request *request;
    const char *name;
    int most_notes;
    bool modest;
    struct arena arena;
    struct claim *claim;
};

/* If the request fits, adds the placement to the claim and books it. */
static berth_status try_to_claim(const struct forecast *forecast, struct vacancy *vacancy, bool *fits,
                                 berth_error *error)
{
    berth_answer *answer;

    TRY(place(vacancy, forecast->request, forecast->name, 0, &answer, error));
    *fits = answer->status == BERTH_OK && answer->notes.count <= forecast->most_notes;
    if (*fits) {
        json_push(&forecast->claim->placements, answer_to_json(answer));
        vacancy_book(vacancy, answer);
    }
    berth_answer_free(answer);
    return forecast->claim->placements ? BERTH_OK : fail_memory(error);
}

/* Ends the grants that expire next after `moment`, and returns when that is; 0 if none does. */
static int64_t end_next(const struct snapshot *snapshot, int64_t moment, struct vacancy *vacancy)
{
    int64_t next = FOREVER;

    for (int i = 0; i < snapshot->count; i++)
        if (snapshot->entries[i].grant->expires > moment)
            next = MIN(next, snapshot->entries[i].grant->expires);
    for (int i = 0; i < snapshot->count; i++)
        if (snapshot->entries[i].grant->expires == next)
            vacancy_unbook(vacancy, snapshot->entries[i].grant);
    return next == FOREVER ? 0 : next;
}

/* It keeps clear of named grants without a time limit, which may stay for ever. */
static berth_status claim_one_place(struct forecast *forecast, berth_error *error)
{
    const struct snapshot *snapshot = forecast->snapshot;
    struct vacancy vacancy;
    bool fits;

    if (!vacancy_init(&vacancy, snapshot->vacancy.machine, &snapshot->drains, &forecast->arena))
        return fail_memory(error);
    for (int i = 0; i < snapshot->count; i++)
        if (!snapshot->entries[i].grant->is_job && !snapshot->entries[i].grant->expires)
            vacancy_book(&vacancy, snapshot->entries[i].grant);
    return try_to_claim(forecast, &vacancy, &fits, error);
}

static berth_status find_claim(struct forecast *forecast, berth_error *error)
{
    enum { MOST_PLACEMENTS = 64 };
    const struct snapshot *snapshot = forecast->snapshot;
    struct vacancy vacancy;
    bool fits = false;

    if (!vacancy_copy(&vacancy, &snapshot->vacancy, &forecast->arena))
        return fail_memory(error);
    for (int64_t moment = 0; (moment = end_next(snapshot, moment, &vacancy));) {
        TRY(try_to_claim(forecast, &vacancy, &fits, error));
        if (fits) {
            forecast->claim->free_by = moment * 1000;
            return BERTH_OK;
        }
    }
    if (forecast->modest)
        return claim_one_place(forecast, error);
    /* Nobody can tell which grants will end first, so it claims every place that could serve it. */
    if (!vacancy_init(&vacancy, snapshot->vacancy.machine, &snapshot->drains, &forecast->arena))
        return fail_memory(error);
    do
        TRY(try_to_claim(forecast, &vacancy, &fits, error));
    while (fits && json_array_size(forecast->claim->placements) < MOST_PLACEMENTS);
    return BERTH_OK;
}

berth_status queue_claim(const struct snapshot *snapshot, const berth_request *request, const char *name,
                         int most_notes, bool modest, struct claim *claim, berth_error *error)
{
    berth_request least;
    struct forecast forecast = {.snapshot = snapshot,
                                .request = &least,
                                .name = name,
                                .most_notes = most_notes,
                                .modest = modest,
                                .claim = claim};
    berth_status status = request_derive(request, &least, error);

    *claim = (struct claim){.placements = json_array()};
    /* A range starts as soon as its least fits. */
    if (status == BERTH_OK)
        status = berth_request_set(&least, "range", "least", error);
    if (status == BERTH_OK)
        status = claim->placements ? find_claim(&forecast, error) : fail_memory(error);
    arena_free(&least.arena);
    arena_free(&forecast.arena);
    return status;
}
