/*
 * A first search asks whether the new request fits at all, and settles its ranges. The rest only improves on
 * that answer:
 *
 *   - A task that fits within its own CPUs stays within them, and within its own memory if it can.
 *   - Otherwise the job keeps as many of its cores as leave it a placement, starting on its fullest nodes.
 */
#include "solver/move/resize.h"

#include "solver/decide.h"
#include "solver/place.h"
#include "solver/relation.h"

/* A core of the old placement, or a single CPU of a task that shares cores. */
struct piece {
    int task, core, cpu;
    int weight; /* how many CPUs the task had on that node */
};

struct resizer {
    struct resident *resident;
    struct host_usage usage;
    struct arena *arena;
    struct piece *pieces;
    int piece_count;
    struct idset *kept; /* by task */
    int *room;          /* by task: how many more pieces it can keep */
    berth_error *error;
};

bool usage_within(const struct host_usage *usage, const struct placement *placement, bool with_memory,
                  struct host_usage *within, struct arena *arena)
{
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(usage->machine);
    const berth_answer own = {.grant.placement = *placement};

    if (!mask || !usage_copy(within, usage, arena))
        return false;
    if (with_memory)
        berth_mask_limit_to(mask, &own, false);
    mask->cpus = placement_held_cpus(placement);
    idset_unite(&mask->cpus, &usage->machine->reserved_cpus);
    usage_restrict(within, mask);
    return true;
}

static bool takes_threads(const struct task *task)
{
    return task->smt == SMT_SHARE || task->cpu_list;
}

static berth_status stay_within(const struct resizer *resizer, berth_answer **answer)
{
    CLEANUP(berth_answer_freep) berth_answer *on_own_cpus = NULL;
    CLEANUP(berth_answer_freep) berth_answer *on_own_memory = NULL;
    struct host_usage within;

    if (!usage_within(&resizer->usage, resizer->resident->placement, false, &within, resizer->arena))
        return fail_memory(resizer->error);
    TRY(place_if_fits(&within, &resizer->resident->spec, &on_own_cpus, resizer->error));
    if (!on_own_cpus)
        return BERTH_OK;
    if (!usage_within(&resizer->usage, resizer->resident->placement, true, &within, resizer->arena))
        return fail_memory(resizer->error);
    TRY(place_if_fits(&within, &resizer->resident->spec, &on_own_memory, resizer->error));
    bool pages_stay = on_own_memory && score_compare(&on_own_memory->grant.placement.score,
                                                     &on_own_cpus->grant.placement.score, STEP_WIDTH) <= 0;
    *answer = pages_stay ? TAKE(on_own_memory) : TAKE(on_own_cpus);
    return BERTH_OK;
}

/* ---- Keeping the most ---- */

static int by_priority(const void *one, const void *other)
{
    const struct piece *left = one;
    const struct piece *right = other;

    if (left->task != right->task)
        return compare(left->task, right->task);
    if (left->weight != right->weight)
        return compare(right->weight, left->weight);
    return left->core != right->core ? compare(left->core, right->core) : compare(left->cpu, right->cpu);
}

/* CPUs that the task could not have again are left out, and so are those that it keeps already. */
static void list_pieces(struct resizer *resizer, int index, const struct idset *unusable)
{
    const berth_machine *machine = resizer->usage.machine;
    const struct task *task = &resizer->resident->spec.tasks[index];
    const struct idset *had = &resizer->resident->placement->tasks[index].cpus;
    int *weights = arena_array(resizer->arena, int, machine->node_count);
    int first = resizer->piece_count;

    for (int core = 0; weights && core < machine->core_count; core++) {
        const struct core *hardware = &machine->cores[core];

        for (int i = 0; i < hardware->cpu_count; i++) {
            int cpu = hardware->cpus[i];
            bool is_kept = takes_threads(task) ? idset_has(&resizer->kept[index], cpu)
                                               : core_overlaps(hardware, &resizer->kept[index]);

            if (!idset_has(had, cpu))
                continue;
            weights[hardware->node]++;
            resizer->room[index] -= is_kept;
            if (!is_kept &&
                !(takes_threads(task) ? idset_has(unusable, cpu) : core_overlaps(hardware, unusable)))
                resizer->pieces[resizer->piece_count++] = (struct piece){index, core, cpu, 0};
            if (!takes_threads(task))
                break;
        }
    }
    for (int i = first; weights && i < resizer->piece_count; i++)
        resizer->pieces[i].weight = weights[machine->cores[resizer->pieces[i].core].node];
}

/* Adds a piece to what its task keeps, or takes it out again. */
static void set_kept(struct resizer *resizer, const struct piece *piece, bool is_kept)
{
    struct task *task = &resizer->resident->spec.tasks[piece->task];
    struct idset *kept = &resizer->kept[piece->task];
    struct idset cpus = {0};

    if (takes_threads(task))
        idset_add(&cpus, piece->cpu);
    else
        core_add_cpus(&resizer->usage.machine->cores[piece->core], &cpus);
    idset_intersect(&cpus, &resizer->resident->placement->tasks[piece->task].cpus);
    (is_kept ? idset_unite : idset_subtract)(kept, &cpus);
    resizer->room[piece->task] += is_kept ? -1 : 1;
    task->kept = idset_is_empty(kept) ? NULL : kept;
}

/* Keeps all of these pieces if that fits, and otherwise what it can of each half. */
static berth_status keep_pieces(struct resizer *resizer, const struct piece *pieces, int count)
{
    struct search_result result = {0};
    bool has_room = true;

    for (int i = 0; i < count; i++) {
        set_kept(resizer, &pieces[i], true);
        has_room &= resizer->room[pieces[i].task] >= 0;
    }
    if (has_room)
        TRY(decide_if_fits(&resizer->usage, &resizer->resident->spec, TRIAL_STEPS, &result, resizer->error));
    for (int i = 0; i < count && !result.found; i++)
        set_kept(resizer, &pieces[i], false);
    if (result.found || count <= 1)
        return BERTH_OK;
    TRY(keep_pieces(resizer, pieces, count / 2));
    return keep_pieces(resizer, pieces + count / 2, count - count / 2);
}

static berth_status keep_most(struct resizer *resizer, berth_answer **answer)
{
    const berth_machine *machine = resizer->usage.machine;
    const struct resident *resident = resizer->resident;
    const struct idset allowed = spec_allowed_cpus(machine, &resident->spec);
    int tasks = MIN(resident->spec.task_count, resident->placement->task_count);
    struct idset unusable = machine->cpus;
    struct idset blocked;

    usage_blocked_cpus(&resizer->usage, &blocked);
    idset_subtract(&unusable, &allowed);
    idset_unite(&unusable, &blocked);
    resizer->pieces = arena_array(resizer->arena, struct piece, idset_count(&machine->cpus));
    resizer->kept = arena_array(resizer->arena, struct idset, tasks);
    resizer->room = arena_array(resizer->arena, int, tasks);
    for (int i = 0; i < tasks && !resizer->arena->failed; i++) {
        const struct task *task = &resident->spec.tasks[i];

        resizer->kept[i] = task->kept ? *task->kept : (struct idset){0};
        resizer->room[i] = (int)range_most(&task->count);
        if (!task->cpu_list)
            list_pieces(resizer, i, &unusable);
    }
    if (resizer->arena->failed)
        return fail_memory(resizer->error);
    qsort(resizer->pieces, (size_t)resizer->piece_count, sizeof *resizer->pieces, by_priority);
    TRY(keep_pieces(resizer, resizer->pieces, resizer->piece_count));
    return place_if_fits(&resizer->usage, &resident->spec, answer, resizer->error);
}

/* ---- The whole ---- */

/* The count comes first in the order of placements, so a range does not give up cores to keep others. */
static void settle_counts(struct resident *resident, const struct placement *first)
{
    for (int i = 0; i < resident->spec.task_count; i++) {
        struct task *task = &resident->spec.tasks[i];

        task->mem = task_alloc_bytes(&first->tasks[i], NONE, 0);
        task_fix_count(first->machine, task, &first->tasks[i]);
    }
}

/* What the job has to keep is not in the request, so the refusal would make no sense without it. */
static void explain_context(const struct resident *resident, const struct host_usage *others,
                            berth_answer *answer)
{
    struct refusal *refusal = &answer->refusal;
    CLEANUP(strbuf_free) struct strbuf reason = {0};
    struct idset kept = {0};
    bool has_devices = false;

    for (int i = 0; i < MIN(resident->spec.task_count, resident->placement->task_count); i++) {
        if (resident->spec.tasks[i].kept)
            idset_unite(&kept, resident->spec.tasks[i].kept);
        has_devices |= resident->placement->tasks[i].device_count > 0 && !resident_changes_devices(resident);
    }
    strbuf_printf(&reason, "%s%s%s", refusal->reason,
                  answer->status == BERTH_BUSY && refusal->resource ? "; what it has now counts as free" : "",
                  has_devices ? "; it keeps its devices" : "");
    if (!idset_is_empty(&kept))
        strbuf_printf(&reason, "; it has to keep %s, for its steps or for a grant that is with it",
                      idset_named("CPU", &kept).text);
    if (drains_matter(others->drains, others->machine)) {
        strbuf_add(&reason, "; drained: ");
        strbuf_add_drains(&reason, others->drains, others->machine);
    }
    refusal->reason = arena_take(&refusal->arena, &reason);
}

/* The search takes for granted that a task may have the CPUs that it has to keep. */
static bool may_keep(const struct resizer *resizer)
{
    const struct job_spec *spec = &resizer->resident->spec;
    struct idset allowed = spec_allowed_cpus(resizer->usage.machine, spec);
    struct idset blocked;

    usage_blocked_cpus(&resizer->usage, &blocked);
    idset_subtract(&allowed, &blocked);
    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++) {
        if (!task->kept)
            continue;
        if (!idset_within(task->kept, &allowed) ||
            (task->cpu_list && !idset_within(task->kept, task->cpu_list)))
            return false;
        for (int i = 0; i < resizer->usage.machine->core_count && !takes_threads(task); i++)
            if (core_overlaps(&resizer->usage.machine->cores[i], task->kept) &&
                core_overlaps(&resizer->usage.machine->cores[i], &blocked))
                return false;
    }
    return true;
}

/* If no count fits, the copies are left at the last one tried, for the refusal. */
static berth_status fix_copies(const struct resizer *resizer, const struct task *asked, struct task *copies)
{
    const struct host_usage *usage = &resizer->usage;
    int64_t low = range_least(&asked->count);
    int64_t share = usage_count_free(usage, &usage->machine->cpus) / asked->copies;
    int64_t high = MAX(MIN(range_most(&asked->count), share), low);
    struct search_result result = {0};

    for (int64_t i = 0; i <= high - low && !result.found; i++) {
        int64_t count = asked->least ? low + i : high - i;

        if (!range_has(&asked->count, count))
            continue;
        for (int copy = 0; copy < asked->copies; copy++)
            copies[copy].count = range_exactly(count);
        TRY(decide_if_fits(usage, &resizer->resident->spec, TRIAL_STEPS, &result, resizer->error));
    }
    return BERTH_OK;
}

/* Each copy is a task of its own here, so the search would not know to give them one count. */
static berth_status fix_copied_ranges(const struct resizer *resizer)
{
    const struct job_spec *asked = resizer->resident->asked;
    struct task *copies = resizer->resident->spec.tasks;

    for (int i = 0; i < asked->task_count; copies += asked->tasks[i++].copies)
        if (task_is_copied_range(&asked->tasks[i]) && task_has_range(copies))
            TRY(fix_copies(resizer, &asked->tasks[i], copies));
    return BERTH_OK;
}

static berth_status place_first(const struct resizer *resizer, berth_answer **answer)
{
    if (!may_keep(resizer))
        return answer_refuse(resizer->usage.machine, BERTH_BUSY, "the request rules out a CPU that is needed",
                             answer, resizer->error);
    TRY(fix_copied_ranges(resizer));
    return place_spec(&resizer->usage, &resizer->resident->spec, answer, resizer->error);
}

berth_status resize_place(struct resident *resident, const struct host_usage *others, struct arena *arena,
                          berth_answer **answer, berth_error *error)
{
    struct resizer resizer = {.resident = resident, .arena = arena, .error = error};
    CLEANUP(berth_answer_freep) berth_answer *first = NULL;
    CLEANUP(berth_answer_freep) berth_answer *better = NULL;

    *answer = NULL;
    if (arena->failed || !resident_usage(resident, others, &resizer.usage, arena))
        return fail_memory(error);
    TRY(relations_check(others->machine, &resident->spec, answer, error));
    if (*answer)
        return BERTH_OK;
    TRY(place_first(&resizer, &first));
    if (first->status != BERTH_OK && resident_changes_devices(resident)) {
        resident_unpin_devices(resident);
        answer_replace(&first, NULL);
        TRY(place_first(&resizer, &first));
    }
    if (first->status != BERTH_OK) {
        explain_context(resident, others, first);
        return answer_hand_over(&first, answer, error);
    }
    settle_counts(resident, &first->grant.placement);
    if (resident->spec.total == 1)
        TRY(stay_within(&resizer, &better));
    if (!better)
        TRY(keep_most(&resizer, &better));
    return answer_hand_over(better ? &better : &first, answer, error);
}
