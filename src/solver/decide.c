/*
 * The tasks are first placed greedily: one after another, each as well as it can be. That is the answer for a
 * single task. For several tasks it is the answer if it meets the lower bound. Otherwise the search over
 * counts raises the bound and offers a placement of its own. Backtracking is for what gap remains.
 *
 * Each stage has a fixed limit of its own. So a search that does not use up all its steps gives the same
 * answer as it would with more.
 */
#include "solver/decide.h"

#include <limits.h>
#include <stdlib.h>

#include "solver/assign/assign.h"
#include "solver/cluster/host.h"
#include "solver/count/count_search.h"
#include "solver/equal_counts.h"
#include "solver/search/spread.h"

enum {
    GREEDY_STEPS = SEARCH_STEPS / 4,
    GREEDY_STEPS_SHARED = SEARCH_STEPS / 50, /* each task may take its share of these, */
    GREEDY_STEPS_EACH = SEARCH_STEPS / 500,  /* or else these */
    BOUND_STEPS = SEARCH_STEPS / 10,
    IMPROVING_STEPS = SEARCH_STEPS / 10,
    FEW_TASKS = 8, /* with more, backtracking seldom improves on a placement, and gets a tenth as long */
};

struct decision {
    const struct host_usage *usage;
    const struct job_spec *spec;
    struct placement *placement;
    struct arena arena;
    struct budget budget;
    struct inventory inventory;
    struct multi_task multi;
    int count;
    int *loads; /* for spread-tasks, if other tasks of the job were decided before; else NULL */
};

static void decision_free(struct decision *decision)
{
    arena_free(&decision->multi.arena);
    arena_free(&decision->arena);
}

static bool has_hard_policy(const struct task *task)
{
    for (int policy = POLICY_RESTRICTED; policy <= POLICY_SINGLE_SWITCH; policy++)
        if (task_has_policy(task, (enum policy)policy))
            return true;
    return false;
}

/*
 * A sort key, of which lower is placed first. It orders by group, then puts tasks with a hard policy first,
 * and then larger tasks. The groups are listed CPUs, whole cores, and single threads.
 */
static int64_t placing_order(const berth_machine *machine, const struct task *task)
{
    int64_t size = task_least_count(task);
    enum { LISTED, WHOLE_CORES, THREADS };
    int64_t unlisted = takes_loose_threads(task) ? THREADS : WHOLE_CORES;
    int64_t group = task->cpu_list ? LISTED : unlisted;

    return ((group * 2 + !has_hard_policy(task)) << 40) - size * cpus_per_count(machine, task);
}

static int by_placing_order(const void *one, const void *other, void *context)
{
    const struct decision *decision = context;
    const struct task_instance *left = one;
    const struct task_instance *right = other;
    const berth_machine *machine = decision->usage->machine;
    int order = compare(placing_order(machine, &decision->spec->tasks[left->task_index]),
                        placing_order(machine, &decision->spec->tasks[right->task_index]));

    if (!order)
        order = compare(left->task_index, right->task_index);
    return order ? order : compare(left->rank, right->rank);
}

/*
 * The first task of the list that asks for the same. Treating such tasks as copies saves trying their
 * permutations.
 */
static int first_alike(const struct job_spec *spec, int index)
{
    enum { MAX_COMPARED = 64 };

    for (int i = 0; i < MIN(index, MAX_COMPARED); i++)
        if (tasks_are_alike(&spec->tasks[i], &spec->tasks[index]))
            return i;
    return index;
}

static bool list_instances(struct decision *decision)
{
    const struct job_spec *spec = decision->spec;
    struct multi_task *multi = &decision->multi;
    struct task_instance *instances = multi->instances =
        arena_array(&decision->arena, struct task_instance, spec->total);

    if (!instances)
        return false;
    for (int i = 0; i < spec->task_count; i++)
        for (int copy = 0, task = first_alike(spec, i); copy < spec->tasks[i].copies; copy++, multi->count++)
            instances[multi->count] = (struct task_instance){task, multi->count, 1};
    qsort_r(instances, (size_t)multi->count, sizeof *instances, by_placing_order, decision);
    for (int i = multi->count - 2; i >= 0; i--)
        if (instances[i].task_index == instances[i + 1].task_index)
            instances[i].copies_left += instances[i + 1].copies_left;
    return true;
}

/* Rebuilds the inventory. With `clear_placement`, also empties the tasks' allocations and the notes. */
static bool reset(struct decision *decision, bool clear_placement)
{
    const struct job_spec *spec = decision->spec;
    struct placement *placement = decision->placement;

    if (clear_placement) {
        placement->tasks = arena_array(&placement->arena, struct task_alloc, decision->spec->total);
        placement->notes = (struct strings){0};
    }
    if (!placement->tasks ||
        !inventory_init(&decision->inventory, decision->usage, spec, &decision->arena, &decision->budget))
        return false;
    if (spec->spreads_tasks)
        decision->inventory.loads =
            decision->loads ? decision->loads
                            : arena_array(&decision->arena, int,
                                          spread_domain_count(placement->machine, spec->spread_level));
    return !decision->arena.failed;
}

/*
 * The most that a range may take in the greedy pass. It leaves each later task its minimum, and shares the
 * spare CPUs equally with the other ranges.
 */
static int fair_count(const struct multi_task *multi, int index)
{
    const struct inventory *inventory = multi->inventory;
    const struct task *own = &inventory->spec->tasks[multi->instances[index].task_index];
    int64_t spare = inventory_free_cpus(inventory);
    int64_t ranges = 0;

    if (!task_has_range(own) || own->least || index == multi->count - 1)
        return INT_MAX;
    for (int i = index; i < multi->count; i += multi->instances[i].copies_left) {
        const struct task *task = &inventory->spec->tasks[multi->instances[i].task_index];

        spare -= task_least_count(task) * cpus_per_count(inventory->machine, task) *
                 multi->instances[i].copies_left;
        ranges += task_has_range(task) && !task->least ? multi->instances[i].copies_left : 0;
    }
    return (int)(range_least(&own->count) +
                 MAX(spare, 0) / MAX(ranges, 1) / cpus_per_count(inventory->machine, own));
}

static bool place_greedily(struct decision *decision, int index)
{
    struct multi_task *multi = &decision->multi;
    struct single_task_query query = {multi->instances[index].task_index, multi->mode,
                                      fair_count(multi, index), 0, false};
    struct task_alloc *alloc = &decision->placement->tasks[multi->instances[index].rank];
    SCRATCH_SCOPE(&decision->arena);
    BUDGET_SCOPE(multi->inventory,
                 multi->count == 1 ? INT64_MAX : MAX(GREEDY_STEPS_SHARED / multi->count, GREEDY_STEPS_EACH));
    struct single_task_result best;
    struct choice choice;
    bool found = multi->inventory->loads
                     ? spread_choose(multi->inventory, query, &best, &multi->arena, &choice)
                     : single_task_search(multi->inventory, query, &best) &&
                           single_task_choose(multi->inventory, &best, &multi->arena, &choice);

    if (!found || !assign(multi->inventory, &choice, 1, &alloc, decision->placement))
        return false;
    best.score.step[STEP_SPREAD] = spread_count(multi->inventory, &choice, 1);
    score_add(&multi->best, &best.score, 1);
    decision->count = best.sized.count;
    return true;
}

/* Replaces the greedy placement by a better one. */
static void assign_all(struct decision *decision)
{
    const struct multi_task *multi = &decision->multi;
    struct task_alloc **allocs = arena_array(&decision->arena, struct task_alloc *, multi->count);

    if (!allocs || !reset(decision, true))
        return;
    for (int i = 0; i < multi->count; i++)
        allocs[i] = &decision->placement->tasks[multi->instances[i].rank];
    assign(multi->inventory, multi->choices, multi->count, allocs, decision->placement);
}

static void place_all_greedily(struct decision *decision)
{
    struct multi_task *multi = &decision->multi;
    BUDGET_SCOPE(multi->inventory, multi->count == 1 ? INT64_MAX : GREEDY_STEPS);

    multi->found = true;
    for (int i = 0; i < multi->count && multi->found; i++)
        multi->found = place_greedily(decision, i);
}

/* False if the tasks cannot fit. A bound that takes too long to find is one that every placement exceeds. */
static bool find_bound(const struct multi_task *multi, struct score *bound)
{
    BUDGET_SCOPE(multi->inventory, BOUND_STEPS);
    struct lower_bound bounds;
    bool found = multi_task_bound(multi, 0, 0, &bounds);

    *bound = found ? bounds.all : (struct score){.step[STEP_COUNT] = INT32_MIN};
    return found || multi->inventory->budget->exhausted;
}

/* Returns whether it has tried all that could beat the best. */
static bool backtrack(struct multi_task *multi, const struct score *bound)
{
    int64_t improving = multi->count <= FEW_TASKS ? IMPROVING_STEPS : IMPROVING_STEPS / 10;
    BUDGET_SCOPE(multi->inventory, multi->found ? improving : INT64_MAX);

    if (multi->found && (multi->mode == ANY_PLACEMENT || score_compare(&multi->best, bound, STEPS) <= 0))
        return true;
    multi_task_search(multi, bound);
    return !multi->inventory->budget->exhausted;
}

/* Returns whether the result is proven, unless the budget ran out. */
static bool search(struct decision *decision)
{
    struct multi_task *multi = &decision->multi;
    struct score bound;

    place_all_greedily(decision);
    if (multi->count == 1 || (multi->found && multi->mode == ANY_PLACEMENT))
        return true;
    if (!reset(decision, false) || !find_bound(multi, &bound) || !count_search(multi, &bound))
        return true;
    bool proven = backtrack(multi, &bound);
    if (multi->choices && !decision->arena.failed)
        assign_all(decision);
    return proven;
}

static berth_status decide_together(struct decision *decision, struct search_result *result,
                                    berth_error *error)
{
    struct placement *placement = decision->placement;
    bool proven = true;

    decision->multi.inventory = &decision->inventory;
    placement->has_tasks = decision->spec->has_tasks;
    if (job_suits_host(placement->machine, decision->spec, NULL) && list_instances(decision) &&
        reset(decision, true))
        proven = search(decision);
    bool failed = decision->arena.failed || decision->multi.arena.failed || placement->arena.failed;
    *result = (struct search_result){.found = decision->multi.found && !failed,
                                     .proven = proven && !decision->budget.exhausted,
                                     .ran_out = decision->budget.exhausted,
                                     .count = decision->count,
                                     .steps = decision->budget.spent};
    placement->score = decision->multi.best;
    placement->task_count = result->found ? decision->spec->total : 0;
    if (result->found)
        assign_exclusive(decision->spec, placement);
    else
        placement->notes = (struct strings){0};
    return failed ? fail_memory(error) : BERTH_OK;
}

/*
 * For tasks that are exclusive of each other: places each as a job of its own. With unlike tasks another
 * order might have fitted, so a failure after the first task proves nothing.
 */
static berth_status decide_apart(struct host_usage *remaining, const struct job_spec *spec,
                                 enum search_mode mode, int64_t steps, struct placement *placement,
                                 struct search_result *result, berth_error *error)
{
    struct task_alloc *allocs = arena_array(&placement->arena, struct task_alloc, spec->total);
    int *loads =
        arena_array(&placement->arena, int, spread_domain_count(remaining->machine, spec->spread_level));
    struct strings notes = {0};
    int64_t spent = 0;
    struct score score = {0};
    int placed = 0;

    *result = (struct search_result){
        .found = allocs && loads && job_suits_host(remaining->machine, spec, NULL), .proven = true};
    for (int i = 0; i < spec->task_count; i++) {
        struct task task = spec->tasks[i];
        struct job_spec alone = *spec;

        alone.tasks = &task;
        alone.task_count = alone.total = task.copies = 1;
        alone.has_tasks = false;
        for (int copy = 0; copy < spec->tasks[i].copies && result->found; copy++) {
            CLEANUP(decision_free)
            struct decision decision = {remaining,          &alone,
                                        placement,          .budget.steps_left = steps - spent,
                                        .multi.mode = mode, .loads = loads};

            TRY(decide_together(&decision, result, error));
            result->steps = spent += result->steps;
            for (int note = 0; note < placement->notes.count; note++)
                strings_add(
                    &placement->arena, &notes,
                    arena_printf(&placement->arena, "task %d: %s", placed, placement->notes.item[note]));
            if (result->found)
                allocs[placed++] = *placement->tasks;
            score_add(&score, &placement->score, 1);
            usage_book(remaining, placement);
        }
    }
    result->proven &= result->found || spec->task_count == 1 || !placed;
    placement->tasks = allocs;
    placement->task_count = result->found ? placed : 0;
    placement->notes = result->found ? notes : (struct strings){0};
    placement->score = score;
    placement->has_tasks = true;
    return placement->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status decide(const struct host_usage *usage, const struct job_spec *spec, enum search_mode mode,
                    int64_t steps, struct placement *placement, struct search_result *result,
                    berth_error *error)
{
    CLEANUP(decision_free)
    struct decision decision = {usage, spec, placement, .budget.steps_left = steps, .multi.mode = mode};
    struct host_usage remaining;

    if (spec_has_copies_of_range(spec))
        return decide_equal_counts(usage, spec, mode, steps, placement, result, error);
    if (!spec->exclusive_tasks || spec->total == 1)
        return decide_together(&decision, result, error);
    return usage_copy(&remaining, usage, &placement->arena)
               ? decide_apart(&remaining, spec, mode, steps, placement, result, error)
               : fail_memory(error);
}

/* With one task, finding a home is enough. No later task depends on which cores it would take. */
static berth_status decide_if_one_fits(const struct host_usage *usage, const struct job_spec *spec,
                                       int64_t steps, struct search_result *result, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct budget budget = {.steps_left = steps};
    struct inventory inventory;
    struct single_task_result best;
    bool found = job_suits_host(usage->machine, spec, NULL) &&
                 inventory_init(&inventory, usage, spec, &arena, &budget) &&
                 single_task_search(&inventory,
                                    (struct single_task_query){0, ANY_PLACEMENT, INT_MAX, 0, false}, &best);

    *result = (struct search_result){found && !arena.failed, !budget.exhausted, budget.exhausted,
                                     found ? best.sized.count : 0, budget.spent};
    return arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status decide_if_fits(const struct host_usage *usage, const struct job_spec *spec, int64_t steps,
                            struct search_result *result, berth_error *error)
{
    if (spec->total == 1)
        return decide_if_one_fits(usage, spec, steps, result, error);
    CLEANUP(placement_free) struct placement scratch = {.machine = usage->machine};

    return decide(usage, spec, ANY_PLACEMENT, steps, &scratch, result, error);
}
