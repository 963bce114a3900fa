#include "solver/stricter.h"

/* POLICY_BEST_EFFORT leaves that resource as it was asked for. */
struct tightening {
    enum policy cpu, memory;
};

static const struct tightening tightenings[] = {
    {POLICY_BEST_EFFORT, POLICY_RESTRICTED},
    {POLICY_RESTRICTED, POLICY_BEST_EFFORT},
    {POLICY_RESTRICTED, POLICY_RESTRICTED},
    {POLICY_SINGLE_NODE, POLICY_RESTRICTED},
};

static bool tighten(enum policy *policy, enum policy stricter)
{
    bool changes = *policy != stricter && (*policy == POLICY_BEST_EFFORT ||
                                           (*policy == POLICY_RESTRICTED && stricter == POLICY_SINGLE_NODE));

    if (changes)
        *policy = stricter;
    return changes;
}

/* Memory of no stated amount is left alone, since a hard policy would bind it. False if nothing changes. */
static bool tighten_tasks(const struct job_spec *spec, struct tightening tightening)
{
    bool changed = false;

    for (struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++) {
        changed |= tighten(&task->cpu_policy, tightening.cpu);
        changed |= task->mem && tighten(&task->memory_policy, tightening.memory);
        changed |= task->mem && task->huge_count && tighten(&task->huge_policy, tightening.memory);
    }
    return changed;
}

berth_status decide_stricter(const struct host_usage *usage, const struct job_spec *spec, int64_t steps,
                             struct placement *placement, struct search_result *result, berth_error *error)
{
    for (size_t i = 0; i < LENGTH(tightenings); i++) {
        CLEANUP(placement_free) struct placement other = {.machine = usage->machine};
        struct job_spec stricter = *spec;
        struct search_result theirs;

        stricter.tasks = arena_copy(&other.arena, spec->tasks, (size_t)spec->task_count, sizeof *spec->tasks);
        if (!stricter.tasks)
            return fail_memory(error);
        if (!tighten_tasks(&stricter, tightenings[i]))
            continue;
        TRY(decide(usage, &stricter, BEST_PLACEMENT, steps / (result->found ? 20 : 4), &other, &theirs,
                   error));
        result->ran_out |= theirs.ran_out;
        if (!theirs.found || (result->found && score_compare(&other.score, &placement->score, STEPS) >= 0))
            continue;
        placement_free(placement);
        *placement = other;
        other = (struct placement){0};
        result->found = true;
    }
    return BERTH_OK;
}
