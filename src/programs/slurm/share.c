/* Decides where in its job's grant each process of a step runs. */
#include "compat/slurm/numbering.h"
#include "programs/slurm/allocation.h"

/*
 * One of `count` slices of the CPUs, core by core. With fewer CPUs than slices, some slices get the same CPU.
 */
static struct idset slice(const berth_machine *machine, const struct idset *cpus, int index, int count)
{
    int total = idset_count(cpus);
    int first = index * total / count;
    int end = MAX((index + 1) * total / count, first + 1);
    struct idset run = {0};
    int seen = 0;

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++) {
        for (int i = 0; i < core->cpu_count; i++) {
            if (idset_has(cpus, core->cpus[i]) && seen >= first && seen < end)
                idset_add(&run, core->cpus[i]);
            seen += idset_has(cpus, core->cpus[i]);
        }
    }
    return run;
}

/*
 * Whether berth divides the grant among the step's processes. It does if the step covers the grant, and the
 * grant has several tasks or leaves some CPUs idle. Otherwise Slurm's own binding stands.
 */
static bool divides_grant(const struct placement *placement, const struct task_alloc *total,
                          const struct step_task *task, const struct idset *step_cpus)
{
    return task->count && task->count % placement->task_count == 0 && idset_within(&total->cpus, step_cpus) &&
           (placement->task_count > 1 || !idset_equal(&total->cpus, &total->held));
}

berth_status step_task_alloc(const struct placement *placement, const struct step_task *task,
                             struct arena *arena, struct task_alloc *alloc, int *rank, berth_error *error)
{
    const struct task_alloc *total = placement_total(placement, arena);
    struct idset step_cpus;

    if (!total)
        return fail_memory(error);
    slurm_cores_to_cpus(placement->machine, &task->cores, &step_cpus);
    *alloc = *total;
    *rank = placement->task_count == 1 ? 0 : NONE;
    if (divides_grant(placement, total, task, &step_cpus)) {
        int each = task->count / placement->task_count;

        *rank = task->index / each;
        *alloc = placement->tasks[*rank];
        alloc->cpus = slice(placement->machine, &alloc->cpus, task->index % each, each);
    } else if (task->count) {
        idset_intersect(&step_cpus, &task->bound);
        idset_intersect(&alloc->cpus, &step_cpus);
        /* The job's idle CPUs are its own too. */
        if (idset_is_empty(&alloc->cpus))
            alloc->cpus = step_cpus;
    }
    return BERTH_OK;
}
