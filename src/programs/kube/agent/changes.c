/*
 * Notices a grant that no longer suits its pod, because the pod was resized or the host's CPUs have changed.
 */
#include <string.h>

#include "programs/kube/agent/agent.h"

enum { MIN_SHARES = 2, MAX_SHARES = 262144 };

/* What the kubelet gives the runtime for a container. Each is 0 where the pod's spec does not tell. */
struct size {
    int64_t cpu_shares, memory_limit;
};

static struct size size_in(const json_t *trimmed, const struct container *container)
{
    const json_t *spec = pod_object_container(trimmed, container->name);
    int64_t thousandths = object_requested(spec, "cpu");

    return (struct size){
        thousandths ? MIN(MAX(thousandths * SHARES_PER_CPU / 1000, MIN_SHARES), MAX_SHARES) : 0,
        object_quantity(json_object_get(json_object_get(spec, "resources"), "limits"), "memory"),
    };
}

static bool agrees(int64_t reported, int64_t wanted, int64_t before)
{
    return !reported || !wanted || reported == wanted || reported == before;
}

/* The kubelet changes CPUs and memory in separate calls, so either may still be what the container had. */
static bool leads_to(const struct container *container, const struct nri_container *reported,
                     struct size size)
{
    return agrees(reported->cpu_shares, size.cpu_shares, container->is_created ? container->cpu_shares : 0) &&
           agrees(reported->memory_limit, size.memory_limit,
                  container->is_created ? container->memory_limit : 0);
}

/* The trimmed pod that the container's grant was made for. NULL without a grant. */
static json_t *recorded_pod(const struct agent *agent, const struct container *container)
{
    const struct grant *grant;

    return container_alloc_find(agent, container, &grant) ? json_loads(grant->request, 0, NULL) : NULL;
}

int64_t granted_memory_limit(const struct agent *agent, const struct container *container)
{
    json_auto_t *recorded = recorded_pod(agent, container);

    return size_in(recorded, container).memory_limit;
}

static bool has_new_spec(const struct container *container, const struct cached_pod *cached,
                         const json_t *recorded)
{
    return cached && recorded && !container->is_static &&
           !json_equal(json_object_get(cached->trimmed, "spec"), json_object_get(recorded, "spec"));
}

/* The pod keeps the annotations that it was placed with. */
static berth_status resize(struct agent *agent, struct container *container, struct cached_pod *cached,
                           json_t *recorded, berth_error *error)
{
    berth_error why;

    if (json_object_set(recorded, "spec", json_object_get(cached->trimmed, "spec")) != 0)
        return fail_memory(error);
    berth_status status = readmit(agent, container, recorded, &why);
    if (status == BERTH_OK) {
        cached->annotate_after = 0;
        return BERTH_OK;
    }
    error_write(error, "the pod keeps its size, since the new one does not fit: %s", why.message);
    announce_warning(agent, container, "NotResized", error->message);
    return status;
}

/* A container that grows to whole CPUs in a Guaranteed pod needs a grant from then on. */
static berth_status grow_into_grant(struct agent *agent, struct container *container,
                                    const struct nri_container *reported, berth_error *error)
{
    const struct cached_pod *cached = pod_cache_find(agent, container, false);

    if (!cached || reported->cpu_shares % SHARES_PER_CPU ||
        pod_has_grant(agent->snapshot, container->pod_uid))
        return BERTH_OK;
    if (size_in(cached->trimmed, container).cpu_shares != reported->cpu_shares)
        pod_cache_refresh(agent, container);
    container->needs_no_grant = false;
    berth_status status = admit(agent, container, ADMIT_REPAIR, error);
    /* The kubelet tries again for as long as the resize stands. */
    container->needs_no_grant |= status != BERTH_OK;
    return status;
}

berth_status follow_resize(struct agent *agent, struct container *container,
                           const struct nri_container *reported, berth_error *error)
{
    json_auto_t *recorded = recorded_pod(agent, container);
    const struct size granted = size_in(recorded, container);

    if (!recorded)
        return grow_into_grant(agent, container, reported, error);
    if (leads_to(container, reported, granted))
        return BERTH_OK;
    /* The runtime may report a resize before the watch brings the changed Pod. */
    struct cached_pod *cached = pod_cache_find(agent, container, false);
    if (!cached || !leads_to(container, reported, size_in(cached->trimmed, container)))
        cached = pod_cache_refresh(agent, container);
    if (!has_new_spec(container, cached, recorded) ||
        !leads_to(container, reported, size_in(cached->trimmed, container)))
        return fail(error, BERTH_INVALID, "the API server has no pod of this size, so the pod keeps its own");
    return resize(agent, container, cached, recorded, error);
}

void follow_accepted_resizes(struct agent *agent)
{
    berth_error refusal;

    for (struct container *container = agent->containers; container; container = container->next) {
        struct cached_pod *cached = pod_cache_find(agent, container, false);
        json_auto_t *recorded = cached && cached->is_allocated ? recorded_pod(agent, container) : NULL;

        if (has_new_spec(container, cached, recorded))
            resize(agent, container, cached, recorded, &refusal);
    }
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
        !has_lost_cpus(grant))
        return BERTH_OK;
    TRY(ledger_release_grant(agent->ledger, grant, error));
    return agent_refresh(agent, error);
}
