/*
 * Notices a grant that no longer suits its pod, because the pod was resized or the host's CPUs have changed.
 */
#include <string.h>

#include "programs/kube/agent/agent.h"

enum { MAX_SHARES = 262144 };

static bool spec_has_changed(struct agent *agent, const struct container *container,
                             const struct grant *grant)
{
    const struct cached_pod *cached = pod_cache_find(agent, container, false);

    if (!cached || container->is_static)
        return false;
    json_auto_t *recorded = json_loads(grant->request, 0, NULL);
    return recorded &&
           !json_equal(json_object_get(cached->trimmed, "spec"), json_object_get(recorded, "spec"));
}

/* The runtime may report a resize before the watch brings the changed Pod. */
static bool limits_have_changed(const struct grant *grant, const struct container_alloc *alloc,
                                const struct nri_container *reported)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct idset cpus;

    if (!*alloc->cpus || !idset_parse(alloc->cpus, &cpus))
        return false;
    const struct task_alloc *total = placement_total(&grant->placement, &arena);
    return (reported->cpu_shares &&
            reported->cpu_shares != MIN(idset_count(&cpus) * SHARES_PER_CPU, MAX_SHARES)) ||
           (total && reported->memory_limit > task_alloc_bytes(total, NONE, 0));
}

berth_status check_not_resized(struct agent *agent, const struct container *container,
                               const struct nri_container *reported, berth_error *error)
{
    const struct grant *grant;
    const struct container_alloc *alloc = container_alloc_find(agent, container, &grant);

    if (alloc && (limits_have_changed(grant, alloc, reported) || spec_has_changed(agent, container, grant)))
        return fail(error, BERTH_INVALID, "a pod with a grant cannot be resized in place");
    return BERTH_OK;
}

static bool has_lost_cpus(const struct grant *grant)
{
    for (const struct task_alloc *task = grant->placement.tasks;
         task < grant->placement.tasks + grant->placement.task_count; task++) {
        struct idset lost = task->cpus;
        struct idset cpus;

        for (int node = 0; node < grant->placement.machine->node_count; node++) {
            machine_node_cpus(grant->placement.machine, node, &cpus);
            if (idset_has(&task->home, grant->placement.machine->nodes[node].id))
                idset_subtract(&lost, &cpus);
        }
        if (!idset_is_empty(&lost))
            return true;
    }
    return false;
}

static bool is_alone_in_pod(const struct agent *agent, const struct container *container)
{
    for (const struct container *other = agent->containers; other; other = other->next)
        if (other != container && strcmp(other->pod_uid, container->pod_uid) == 0)
            return false;
    return true;
}

berth_status release_if_stale(struct agent *agent, const struct container *container, berth_error *error)
{
    const struct grant *grant;

    if (!container_alloc_find(agent, container, &grant) || !is_alone_in_pod(agent, container) ||
        !(has_lost_cpus(grant) || spec_has_changed(agent, container, grant)))
        return BERTH_OK;
    TRY(ledger_release_grant(agent->ledger, grant, error));
    return agent_refresh(agent, error);
}
