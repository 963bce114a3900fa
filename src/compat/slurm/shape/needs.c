#include "compat/slurm/shape/needs.h"

#include "util/numbers.h"

bool task_needs_local_devices(const struct task *task, bool or_near)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (policy_is_hard(task->device_reqs[i].policy) && (or_near || !task->device_reqs[i].near))
            return true;
    return false;
}

bool job_needs_whole_host(const struct job_spec *spec)
{
    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++)
        if (task->exclusive == EXCLUSIVE_HOST || task->cpu_list || task->core_kind != NONE)
            return true;
    return false;
}

/* Whether a memory policy confines the CPUs too, as the single- policies do. */
static bool is_tied(enum policy policy)
{
    return policy_is_hard(policy) && policy != POLICY_RESTRICTED;
}

bool job_needs_sockets(const struct job_spec *spec)
{
    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++)
        if (policy_is_hard(task->cpu_policy) || is_tied(task->memory_policy) ||
            (task->huge_count && is_tied(task->huge_policy)) || task->sockets || task->cores_per_socket ||
            task->numa_nodes || task->exclusive != EXCLUSIVE_NONE || task_needs_local_devices(task, true))
            return true;
    return false;
}

bool job_has_hard_memory(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (policy_is_hard(spec->tasks[i].memory_policy))
            return true;
    return false;
}

bool job_may_scatter(const struct job_spec *spec)
{
    for (int i = 0; i < spec->task_count; i++)
        if (spec->tasks[i].huge_count)
            return false;
    return !job_needs_sockets(spec) && !job_needs_whole_host(spec);
}

bool job_needs_shaping(const struct job_spec *spec)
{
    return !job_may_scatter(spec) || job_has_hard_memory(spec);
}

void mask_limit_to_share(berth_mask *mask, int first_pool)
{
    const berth_machine *machine = mask->machine;

    for (int at = 0; at < machine->node_count; at++) {
        const struct node *node = &machine->nodes[at];
        int cores = 0;
        int taken = 0;

        for (const struct core *core = &machine->cores[node->first_core];
             core < &machine->cores[node->first_core + node->core_count]; core++) {
            cores += core_is_grantable(machine, core);
            taken += core_is_grantable(machine, core) && core_overlaps(core, &mask->cpus);
        }
        for (int pool = first_pool; cores && pool < machine->pool_count; pool++)
            mask->pages[at][pool] = node->capacity[pool] * taken / cores;
    }
}
