#include "solver/place.h"

#include "solver/decide.h"
#include "solver/explain/explain.h"
#include "solver/relation.h"
#include "solver/stricter.h"
#include "solver/verify/verify.h"

/* On the empty machine there is nothing to keep apart from. False if memory ran out. */
static bool drop_apart(struct job_spec *spec, struct arena *arena)
{
    if (!spec->relation_count)
        return true;
    spec->relations =
        arena_copy(arena, spec->relations, (size_t)spec->relation_count, sizeof *spec->relations);
    for (int i = 0; spec->relations && i < spec->relation_count; i++)
        if (spec->relations[i].apart)
            spec->relations[i].anchor = NULL;
    return spec->relations != NULL;
}

/* A second search, on the empty machine, tells `busy` from `never`. */
static berth_status refuse(const struct host_usage *usage, const struct job_spec *spec,
                           struct search_result result, int64_t steps, berth_answer *answer,
                           berth_error *error)
{
    bool in_use = usage->grants || usage->restricted || drains_matter(usage->drains, usage->machine);
    CLEANUP(arena_free) struct arena arena = {0};
    struct search_result when_empty = result;
    struct job_spec alone = *spec;
    struct host_usage empty;

    placement_free(&answer->grant.placement);
    if (!usage_init(&empty, usage->machine, NULL, &arena) || !drop_apart(&alone, &arena))
        return fail_memory(error);
    if (in_use)
        TRY(decide_if_fits(&empty, &alone, steps, &when_empty, error));
    answer->cut_short |= when_empty.ran_out;
    if (!when_empty.found && when_empty.proven) {
        answer->status = BERTH_NEVER;
        return explain_refusal(&empty, &alone, false, &answer->refusal, error);
    }
    if (when_empty.found && result.proven) {
        answer->status = BERTH_BUSY;
        return explain_refusal(usage, spec, true, &answer->refusal, error);
    }
    answer->status = BERTH_UNDECIDED;
    answer->refusal.reason =
        result.proven
            ? "it does not fit now, and the search ran out of steps before it knew whether it ever will"
            : "the search ran out of steps before it found a placement or ruled one out";
    return BERTH_OK;
}

static berth_status place_in_steps(const struct host_usage *usage, const struct job_spec *spec, int64_t steps,
                                   berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = answer_new(usage->machine);
    struct search_result result;

    *answer = NULL;
    if (!found)
        return fail_memory(error);
    struct placement *placement = &found->grant.placement;
    TRY(decide(usage, spec, BEST_PLACEMENT, steps, placement, &result, error));
    /* A quick search that has run out will be made again anyway. */
    if (!result.proven && spec->total > 1 && !(result.ran_out && steps < SEARCH_STEPS))
        TRY(decide_stricter(usage, spec, steps, placement, &result, error));
    found->cut_short = result.ran_out;
    placement->optimal = result.proven;
    /* The budget may have gone on preferences, so try again for any placement at all. */
    if (!result.found && !result.proven)
        TRY(decide(usage, spec, ANY_PLACEMENT, steps, placement, &result, error));
    if (result.found) {
        found->grant.power = spec->power;
        found->grant.movable = spec->movable;
        found->grant.power.governor = arena_string(&placement->arena, spec->power.governor);
    }
    TRY(result.found ? placement_verify(placement, spec, usage, error)
                     : refuse(usage, spec, result, steps, found, error));
    return answer_hand_over(&found, answer, error);
}

berth_status place_spec(const struct host_usage *usage, const struct job_spec *spec, berth_answer **answer,
                        berth_error *error)
{
    return place_in_steps(usage, spec, SEARCH_STEPS, answer, error);
}

berth_status place_if_fits(const struct host_usage *usage, const struct job_spec *spec, berth_answer **answer,
                           berth_error *error)
{
    struct search_result result;

    *answer = NULL;
    TRY(decide_if_fits(usage, spec, TRIAL_STEPS, &result, error));
    if (result.found)
        TRY(place_spec(usage, spec, answer, error));
    if (*answer && (*answer)->status != BERTH_OK)
        answer_replace(answer, NULL);
    return BERTH_OK;
}

berth_status place(const struct host_usage *usage, const berth_job *job, const berth_mask *within,
                   unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    CLEANUP(arena_free) struct arena arena = {0};
    struct host_usage restricted;

    *answer = NULL;
    if (job->request->ops)
        return job->request->ops->place(usage, job, within, flags, answer, error);
    TRY(relations_check(usage->machine, &job->spec, answer, error));
    if (*answer)
        return BERTH_OK;
    if (within) {
        if (!usage_copy(&restricted, usage, &arena))
            return fail_memory(error);
        usage_restrict(&restricted, within);
        usage = &restricted;
    }
    TRY(place_in_steps(usage, &job->spec, flags & PLACE_QUICKLY ? QUICK_STEPS : SEARCH_STEPS, &found, error));
    /* The solver's own refusal tells more, so it stands. */
    if (job->request->refusal && found->status != BERTH_NEVER)
        return answer_refuse(usage->machine, job->request->refusal_status, job->request->refusal, answer,
                             error);
    bool suggests = found->status != BERTH_OK && flags & BERTH_EXPLAIN;
    /* Suggestions for several tasks take many searches. */
    found->cut_short = flags & PLACE_QUICKLY && (found->cut_short || (suggests && job->spec.total > 1));
    if (suggests && !found->cut_short)
        TRY(explain_alternatives(usage, job, &job->spec, &found->refusal, error));
    return answer_hand_over(&found, answer, error);
}
