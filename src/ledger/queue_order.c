/* Who may go first, and what a waiter claims. */
#include <stdlib.h>

#include "base/duration.h"
#include "ledger/queue.h"
#include "place/place.h"

static bool copy_vacancy(const struct snapshot *snapshot, struct arena *arena, struct vacancy *copy)
{
    if (!vacancy_init(copy, snapshot->vacancy.machine, &snapshot->drains, arena))
        return false;
    for (int i = 0; i < snapshot->count; i++)
        vacancy_book(copy, snapshot->entries[i].grant);
    return true;
}

/* Where the waiter would go if it woke now; NULL if it would wait on, or if only it can tell. */
static berth_answer *foresee(const struct vacancy *vacancy, const struct waiter *waiter, struct arena *arena)
{
    berth_request request = {0};
    berth_answer *answer = NULL;

    if (!waiter->same_cpuset ||
        doc_parse(arena, waiter->name, waiter->request, &request.document, NULL) != BERTH_OK ||
        place(vacancy, &request, waiter->name, 0, &answer, NULL) != BERTH_OK)
        return NULL;
    if (answer->status == BERTH_OK && !(answer->notes.count && milliseconds_now() < waiter->prefer_until))
        return answer;
    berth_answer_free(answer);
    return NULL;
}

static berth_answer *read_claim(const berth_machine *machine, const struct waiter *waiter)
{
    json_t *json = waiter->claim ? json_loads(waiter->claim, 0, NULL) : NULL;
    berth_answer *claim = NULL;

    if (json)
        answer_from_json(machine, json, &claim, NULL);
    json_decref(json);
    return claim;
}

/* Books what is due to earlier waiters, and returns the first for which there was something. */
static const struct waiter *give_way(const struct snapshot *snapshot, const struct waiter *own, int64_t ends,
                                     struct arena *arena, struct vacancy *vacancy)
{
    const struct waiter *first = NULL;
    bool claim_heeded = false;

    for (int i = 0; i < snapshot->waiter_count && &snapshot->waiters[i] != own; i++) {
        const struct waiter *waiter = &snapshot->waiters[i];
        berth_answer *due = foresee(vacancy, waiter, arena);

        if (!due && !claim_heeded && waiter->claim) {
            claim_heeded = true;
            due = ends > waiter->free_by ? read_claim(vacancy->machine, waiter) : NULL;
        }
        if (due) {
            vacancy_book(vacancy, due);
            first = first ? first : waiter;
        }
        berth_answer_free(due);
    }
    return first;
}

static berth_status place_behind(const struct snapshot *snapshot, const berth_request *request,
                                 const char *name, unsigned flags, struct arena *arena, berth_answer **answer,
                                 berth_error *error)
{
    struct vacancy vacancy;
    struct job job;

    TRY(place_compile(snapshot->vacancy.machine, request, arena, &job, error));
    if (!copy_vacancy(snapshot, arena, &vacancy))
        return fail_memory(error);
    const struct waiter *ahead = give_way(snapshot, queue_find(snapshot, name),
                                          moment_after(milliseconds_now(), job.time), arena, &vacancy);
    TRY(place(&vacancy, request, name, flags, answer, error));
    if (!ahead || (*answer)->status != BERTH_BUSY)
        return BERTH_OK;
    const char *reason =
        arena_printf(&(*answer)->arena, "%s; that leaves out what is kept for %s, which is waiting",
                     (*answer)->reason, ahead->name);
    (*answer)->reason = reason ? reason : (*answer)->reason;
    return BERTH_OK;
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

/* Grants with a limit end first, then the older jobs. A named grant may stay for good. */
static int by_likely_end(const void *one, const void *other, void *context)
{
    const struct entry *entries = context;
    const berth_answer *left = entries[*(const int *)one].grant;
    const berth_answer *right = entries[*(const int *)other].grant;
    int order = compare(left->expires ? left->expires : FOREVER, right->expires ? right->expires : FOREVER);

    order = order ? order : compare(!left->token, !right->token);
    return order ? order : compare(*(const int *)one, *(const int *)other);
}

struct forecast {
    const struct snapshot *snapshot;
    const berth_request *request;
    const char *name;
    int most_notes;
    int *order;
    struct arena arena;
};

/* Replaces the claim if the request fits once the first `ended` grants are gone. */
static berth_status try_after(struct forecast *forecast, int ended, struct claim *claim, bool *fits,
                              berth_error *error)
{
    const struct snapshot *snapshot = forecast->snapshot;
    struct vacancy vacancy;
    berth_answer *answer;

    if (!copy_vacancy(snapshot, &forecast->arena, &vacancy))
        return fail_memory(error);
    for (int i = 0; i < ended; i++)
        vacancy_unbook(&vacancy, snapshot->entries[forecast->order[i]].grant);
    TRY(place(&vacancy, forecast->request, forecast->name, 0, &answer, error));
    *fits = answer->status == BERTH_OK && answer->notes.count <= forecast->most_notes;
    berth_answer_free(*fits ? claim->grant : answer);
    if (*fits)
        *claim = (struct claim){
            answer, ended ? snapshot->entries[forecast->order[ended - 1]].grant->expires * 1000 : 0};
    return BERTH_OK;
}

static berth_status find_claim(struct forecast *forecast, struct claim *claim, berth_error *error)
{
    const struct snapshot *snapshot = forecast->snapshot;

    forecast->order = arena_array(&forecast->arena, int, snapshot->count);
    if (!forecast->order)
        return fail_memory(error);
    for (int i = 0; i < snapshot->count; i++)
        forecast->order[i] = i;
    qsort_r(forecast->order, (size_t)snapshot->count, sizeof(int), by_likely_end, snapshot->entries);
    for (int low = 0, high = snapshot->count; low <= high;) {
        int middle = low + (high - low) / 2;
        bool fits;

        TRY(try_after(forecast, middle, claim, &fits, error));
        if (fits)
            high = middle - 1;
        else
            low = middle + 1;
    }
    return BERTH_OK;
}

berth_status queue_claim(const struct snapshot *snapshot, const berth_request *request, const char *name,
                         int most_notes, struct claim *claim, berth_error *error)
{
    struct forecast forecast = {
        .snapshot = snapshot, .request = request, .name = name, .most_notes = most_notes};

    *claim = (struct claim){0};
    berth_status status = find_claim(&forecast, claim, error);
    arena_free(&forecast.arena);
    if (status != BERTH_OK) {
        berth_answer_free(claim->grant);
        claim->grant = NULL;
    }
    return status;
}
