#include "solver/place.h"

#include "solver/decide.h"
#include "solver/explain/explain.h"
#include "solver/verify/verify.h"

/* A second search, on the empty machine, tells `busy` from `never`. */
static berth_status refuse(const struct vacancy *vacancy, const struct job *spec, struct verdict verdict,
                           berth_answer *answer, berth_error *error)
{
    bool in_use = vacancy->grants || vacancy->restricted || drains_matter(vacancy->drains, vacancy->machine);
    CLEANUP(arena_free) struct arena arena = {0};
    struct verdict when_empty = verdict;
    struct vacancy empty;

    placement_free(&answer->grant.placement);
    if (!vacancy_init(&empty, vacancy->machine, NULL, &arena))
        return fail_memory(error);
    if (in_use)
        TRY(decide_if_fits(&empty, spec, SEARCH_STEPS, &when_empty, error));
    if (!when_empty.found && when_empty.proven) {
        answer->status = BERTH_NEVER;
        return explain_refusal(&empty, spec, false, &answer->refusal, error);
    }
    if (when_empty.found && verdict.proven) {
        answer->status = BERTH_BUSY;
        return explain_refusal(vacancy, spec, true, &answer->refusal, error);
    }
    answer->status = BERTH_UNDECIDED;
    answer->refusal.reason =
        verdict.proven
            ? "it does not fit now, and the search ran out of steps before it knew whether it ever will"
            : "the search ran out of steps before it found a placement or ruled one out";
    return BERTH_OK;
}

berth_status place_spec(const struct vacancy *vacancy, const struct job *spec, berth_answer **answer,
                        berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = answer_new(vacancy->machine);
    struct verdict verdict;

    *answer = NULL;
    if (!found)
        return fail_memory(error);
    struct placement *placement = &found->grant.placement;
    TRY(decide(vacancy, spec, BEST_PLACEMENT, SEARCH_STEPS, placement, &verdict, error));
    placement->optimal = verdict.proven;
    /* The steps may all have gone on preferences. */
    if (!verdict.found && !verdict.proven)
        TRY(decide(vacancy, spec, ANY_PLACEMENT, SEARCH_STEPS, placement, &verdict, error));
    TRY(verdict.found ? placement_verify(placement, spec, vacancy, error)
                      : refuse(vacancy, spec, verdict, found, error));
    return answer_hand_over(&found, answer, error);
}

berth_status place(const struct vacancy *vacancy, const berth_job *job, const berth_mask *within,
                   unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct vacancy restricted;

    *answer = NULL;
    if (job->request->ops)
        return job->request->ops->place(vacancy, job, within, flags, answer, error);
    if (within) {
        if (!vacancy_copy(&restricted, vacancy, &arena))
            return fail_memory(error);
        vacancy_restrict(&restricted, within);
        vacancy = &restricted;
    }
    TRY(place_spec(vacancy, &job->spec, &found, error));
    if (found->status != BERTH_OK && flags & BERTH_EXPLAIN)
        TRY(explain_alternatives(vacancy, job, &job->spec, &found->refusal, error));
    return answer_hand_over(&found, answer, error);
}
