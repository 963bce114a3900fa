/*
 * The agent's view of the ledger: reading it, finding a container in it, and releasing the pods that have
 * ended.
 */
#include <string.h>

#include "programs/kube/agent/agent.h"

berth_status agent_read_ledger(struct agent *agent, berth_error *error)
{
    berth_snapshot *snapshot;
    berth_status status = berth_ledger_snapshot(agent->ledger, &snapshot, error);

    agent->has_snapshot = status == BERTH_OK;
    if (agent->has_snapshot) {
        berth_snapshot_free(agent->snapshot);
        agent->snapshot = snapshot;
    } else {
        /* The grants point to a machine that may be about to be freed. */
        snapshot_forget_grants(agent->snapshot);
    }
    return status;
}

berth_status agent_refresh(struct agent *agent, berth_error *error)
{
    CLEANUP(berth_machine_freep) berth_machine *earlier = NULL;

    /* The last machine that could be loaded is better than none. */
    if (hardware_refresh(&agent->hardware, agent->options, &earlier, error) != BERTH_OK)
        agent_log_once(agent, error->message);
    agent->ledger->machine = agent->hardware.machine;
    return agent_read_ledger(agent, error);
}

bool grant_is_for_pod(const struct grant *grant, const char *uid)
{
    return grant->kind == BERTH_GRANT_POD && strcmp(grant->placement.pod, uid) == 0;
}

const struct container_alloc *grant_find_container(const struct grant *grant,
                                                   const struct container *container)
{
    if (!grant_is_for_pod(grant, container->pod_uid))
        return NULL;
    for (int i = 0; i < grant->placement.container_count; i++)
        if (strcmp(grant->placement.containers[i].container, container->name) == 0)
            return &grant->placement.containers[i];
    return NULL;
}

bool pod_has_grant(const berth_snapshot *snapshot, const char *uid)
{
    for (int i = 0; i < snapshot->count; i++)
        if (grant_is_for_pod(&snapshot->grants[i], uid))
            return true;
    return false;
}

const struct container_alloc *
container_alloc_find(const struct agent *agent, const struct container *container, const struct grant **grant)
{
    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *one = &agent->snapshot->grants[i];
        const struct container_alloc *alloc = grant_find_container(one, container);

        if (!alloc)
            continue;
        if (grant)
            *grant = one;
        return alloc;
    }
    return NULL;
}

static bool has_ended(const struct agent *agent, const char *uid)
{
    const struct cached_pod *cached = map_find(&agent->pod_cache, uid);
    for (const struct container *container = agent->containers; container; container = container->next)
        if (strcmp(container->pod_uid, uid) == 0)
            return false;
    /*
     * The API server decides, except for a mirror pod: that may outlast its static pod for good, if the
     * static pod was the API server.
     */
    if (cached && strcmp(cached->api_uid, uid) == 0)
        return cached->terminating;
    /* Where the API server cannot tell, a pod lasts as long as its sandbox. */
    return !sandbox_exists(agent, uid, agent->listed);
}

berth_status release_ended(struct agent *agent, berth_error *error)
{
    bool released = false;

    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];

        if (grant->kind != BERTH_GRANT_POD || !has_ended(agent, grant->placement.pod))
            continue;
        TRY(ledger_release_grant(agent->ledger, grant, error));
        released = true;
    }
    return released ? agent_read_ledger(agent, error) : BERTH_OK;
}
