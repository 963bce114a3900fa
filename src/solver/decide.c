/*
 * The tasks are first placed greedily: one after another, each as well as it can be. That is the answer for a
 * single task. For several tasks it is the answer if it meets the lower bound. Only otherwise does
 * backtracking start.
 */
#include "solver/decide.h"

#include <limits.h>
#include <stdlib.h>

#include "solver/assign/assign.h"
#include "solver/cluster/host.h"
#include "solver/search/multi_task.h"

struct decision {
    const struct host_usage *usage;
    const struct job_spec *spec;
    struct placement *placement;
    struct arena arena;
    struct budget budget;
    struct inventory inventory;
    struct multi_task multi;
    int count;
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
    int64_t size = task->unit == COUNT_UNSTATED ? 1 : range_least(&task->count);
    enum { LISTED, WHOLE_CORES, THREADS };
    int64_t unlisted = task->smt == SMT_SHARE ? THREADS : WHOLE_CORES;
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
    struct placement *placement = decision->placement;

    if (clear_placement) {
        placement->tasks = arena_array(&placement->arena, struct task_alloc, decision->spec->total);
        placement->notes = (struct strings){0};
    }
    return placement->tasks && inventory_init(&decision->inventory, decision->usage, decision->spec,
                                              &decision->arena, &decision->budget);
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

    if (own->unit == COUNT_UNSTATED || range_is_exact(&own->count) || own->least || index == multi->count - 1)
        return INT_MAX;
    for (int i = index; i < multi->count; i += multi->instances[i].copies_left) {
        const struct task *task = &inventory->spec->tasks[multi->instances[i].task_index];
        bool stated = task->unit != COUNT_UNSTATED;

        spare -= (stated ? range_least(&task->count) : 1) * cpus_per_count(inventory->machine, task) *
                 multi->instances[i].copies_left;
        ranges +=
            stated && !range_is_exact(&task->count) && !task->least ? multi->instances[i].copies_left : 0;
    }
    return (int)(range_least(&own->count) +
                 MAX(spare, 0) / MAX(ranges, 1) / cpus_per_count(inventory->machine, own));
}

static bool place_greedily(struct decision *decision, int index)
{
    struct multi_task *multi = &decision->multi;
    struct single_task_query query = {multi->instances[index].task_index, multi->mode,
                                      fair_count(multi, index), 0};
    struct task_alloc *alloc = &decision->placement->tasks[multi->instances[index].rank];
    SCRATCH_SCOPE(&decision->arena);
    struct single_task_result best;
    struct choice choice;

    if (!single_task_search(multi->inventory, query, &best) ||
        !single_task_choose(multi->inventory, &best, &multi->arena, &choice) ||
        !assign(multi->inventory, &choice, 1, &alloc, decision->placement))
        return false;
    score_add(&multi->best, &best.score, 1);
    decision->count = best.sized.count;
    return true;
}

/* Replaces the greedy placement by the one that backtracking found. */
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

static void search(struct decision *decision)
{
    struct multi_task *multi = &decision->multi;
    struct lower_bound bounds;

    multi->found = true;
    for (int i = 0; i < multi->count && multi->found; i++)
        multi->found = place_greedily(decision, i);
    if (multi->count == 1 || (multi->found && multi->mode == ANY_PLACEMENT))
        return;
    if (!reset(decision, false) || !multi_task_bound(multi, 0, 0, &bounds))
        return;
    /* Improving a placement gets a smaller budget than finding one. */
    if (multi->found)
        decision->budget.steps_left = MIN(decision->budget.steps_left, SEARCH_STEPS / 10);
    if (!multi->found || score_compare(&multi->best, &bounds.all, STEPS) > 0)
        multi_task_search(multi, &bounds.all);
    if (multi->choices && !decision->arena.failed)
        assign_all(decision);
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
    struct strings notes = {0};
    struct score score = {0};
    int placed = 0;

    *result = (struct search_result){.found = allocs && job_suits_host(remaining->machine, spec, NULL),
                                     .proven = true};
    for (int i = 0; i < spec->task_count; i++) {
        struct task task = spec->tasks[i];
        const struct job_spec alone = {.tasks = &task,
                                       .task_count = 1,
                                       .total = 1,
                                       .on = spec->on,
                                       .relations = spec->relations,
                                       .relation_count = spec->relation_count};

        task.copies = 1;
        for (int copy = 0; copy < spec->tasks[i].copies && result->found; copy++) {
            TRY(decide(remaining, &alone, mode, steps, placement, result, error));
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
    struct decision decision = {
        .usage = usage, .spec = spec, .placement = placement, .budget.steps_left = steps};
    struct host_usage remaining;

    if (spec->exclusive_tasks && spec->total > 1)
        return usage_copy(&remaining, usage, &placement->arena)
                   ? decide_apart(&remaining, spec, mode, steps, placement, result, error)
                   : fail_memory(error);

    decision.multi = (struct multi_task){.inventory = &decision.inventory, .mode = mode};
    placement->has_tasks = spec->has_tasks;
    if (job_suits_host(usage->machine, spec, NULL) && list_instances(&decision) && reset(&decision, true))
        search(&decision);
    bool failed = decision.arena.failed || decision.multi.arena.failed || placement->arena.failed;
    *result =
        (struct search_result){decision.multi.found && !failed, !decision.budget.exhausted, decision.count};
    placement->score = decision.multi.best;
    placement->task_count = result->found ? spec->total : 0;
    if (result->found)
        assign_exclusive(spec, placement);
    else
        placement->notes = (struct strings){0};
    return failed ? fail_memory(error) : BERTH_OK;
}

/* With one task, finding a home is enough. No later task depends on which cores it would take. */
static berth_status decide_if_one_fits(const struct host_usage *usage, const struct job_spec *spec,
                                       int64_t steps, struct search_result *result, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct budget budget = {.steps_left = steps};
    struct inventory inventory;
    struct single_task_result best;
    bool found =
        job_suits_host(usage->machine, spec, NULL) &&
        inventory_init(&inventory, usage, spec, &arena, &budget) &&
        single_task_search(&inventory, (struct single_task_query){0, ANY_PLACEMENT, INT_MAX, 0}, &best);

    *result = (struct search_result){found && !arena.failed, !budget.exhausted, found ? best.sized.count : 0};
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
