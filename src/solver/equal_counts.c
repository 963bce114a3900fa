/* Tries each range's counts in order of preference, and decides the job with those counts fixed. */
#include "solver/equal_counts.h"

#include "solver/search/multi_task.h"

/* No one choice of counts takes all the steps. Those that are kept back are for the least counts. */
enum { STEPS_PER_TRY = SEARCH_STEPS / 5, KEPT_STEPS = SEARCH_STEPS / 4 };

struct counts_search {
    const struct host_usage *usage;
    const struct job_spec *asked;
    struct job_spec fixed;
    enum search_mode mode;
    int64_t steps_left, kept;
    int free_cpus;
    bool ran_out, unproven;

    struct placement *best;
    bool found;
    int64_t best_squares;
    berth_error *error;
};

bool spec_has_copies_of_range(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (task_is_copied_range(&spec->tasks[i]))
            return true;
    return false;
}

/* The free CPUs less the least that all tasks take. */
static int64_t spare_cpus(const struct counts_search *search)
{
    int64_t spare = search->free_cpus;

    for (const struct task *task = search->fixed.tasks; task < search->fixed.tasks + search->fixed.task_count;
         task++)
        if (task->unit != COUNT_UNSTATED)
            spare -=
                task->copies * range_least(&task->count) * least_cpus_per_count(search->usage->machine, task);
    return spare;
}

/* A lower bound on step 1: the ranges that are not yet fixed grow by at most what is spare. */
static int64_t best_rank(const struct counts_search *search)
{
    int64_t rank = 0;
    int64_t growth = 0;
    int64_t most_growth = 0;

    for (const struct task *task = search->fixed.tasks; task < search->fixed.tasks + search->fixed.task_count;
         task++) {
        if (task->unit == COUNT_UNSTATED)
            continue;
        rank += task->copies * count_rank(task, range_least(&task->count));
        if (task->least || !task_has_range(task))
            continue;
        growth += task->copies * MIN(range_most(&task->count) - range_least(&task->count), MAX_IDS);
        most_growth =
            MAX(most_growth, spare_cpus(search) / least_cpus_per_count(search->usage->machine, task));
    }
    return rank - MIN(growth, most_growth);
}

/* Of equal scores, the one with the most even counts wins. */
static berth_status try_counts(struct counts_search *search)
{
    CLEANUP(placement_free) struct placement placement = {.machine = search->usage->machine};
    int64_t steps = MIN(search->steps_left, STEPS_PER_TRY);
    struct search_result result;
    int64_t squares = 0;

    TRY(decide(search->usage, &search->fixed, search->mode, steps, &placement, &result, search->error));
    search->steps_left -=
        MIN(result.steps, steps) + search->usage->machine->core_count + 100 * (int64_t)search->fixed.total;
    search->unproven |= !result.proven;
    search->ran_out |= result.ran_out && steps < STEPS_PER_TRY;
    for (const struct task *task = search->fixed.tasks; task < search->fixed.tasks + search->fixed.task_count;
         task++)
        squares += task->copies * range_least(&task->count) * range_least(&task->count);
    int order = search->found ? score_compare(&placement.score, &search->best->score, STEPS) : -1;
    if (!result.found || order > 0 || (!order && squares >= search->best_squares))
        return BERTH_OK;
    placement_free(search->best);
    *search->best = placement;
    placement = (struct placement){0};
    search->found = true;
    search->best_squares = squares;
    return BERTH_OK;
}

/* Fixes the ranges of the tasks from `index` on. */
static berth_status choose_counts(struct counts_search *search, int index)
{
    while (index < search->asked->task_count && !task_is_copied_range(&search->asked->tasks[index]))
        index++;
    if (index == search->asked->task_count)
        return try_counts(search);
    struct task *task = &search->fixed.tasks[index];
    const struct range *range = &search->asked->tasks[index].count;
    int64_t low = range_least(range);
    int64_t growth =
        MAX(spare_cpus(search), 0) / task->copies / least_cpus_per_count(search->usage->machine, task);
    int64_t high = MIN(range_most(range), low + growth);
    /* The least count is the likeliest to fit. */
    bool rising = task->least || search->mode == ANY_PLACEMENT;

    for (int64_t i = 0; i <= high - low && !(search->found && search->mode == ANY_PLACEMENT); i++) {
        int64_t count = rising ? low + i : high - i;

        task->count = range_exactly(count);
        if (!range_has(range, count) ||
            (search->found && best_rank(search) > search->best->score.step[STEP_COUNT]))
            continue;
        if (search->steps_left > (count == low && !search->found ? 0 : search->kept))
            TRY(choose_counts(search, index + 1));
        else
            search->ran_out = search->unproven = true;
    }
    task->count = *range;
    return BERTH_OK;
}

berth_status decide_equal_counts(const struct host_usage *usage, const struct job_spec *spec,
                                 enum search_mode mode, int64_t steps, struct placement *placement,
                                 struct search_result *result, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct counts_search search = {
        usage, spec, *spec, mode, steps, MIN(steps / 4, KEPT_STEPS), .best = placement, .error = error};

    search.free_cpus = usage_count_free(usage, &usage->machine->allowed_cpus);
    if (!(search.fixed.tasks =
              arena_copy(&arena, spec->tasks, (size_t)spec->task_count, sizeof *spec->tasks)))
        return fail_memory(error);
    TRY(choose_counts(&search, 0));
    *result = (struct search_result){.found = search.found,
                                     .proven = !search.unproven,
                                     .ran_out = search.ran_out,
                                     .steps = steps - search.steps_left};
    return BERTH_OK;
}
