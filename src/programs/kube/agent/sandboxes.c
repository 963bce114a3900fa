/* The runtime's pod sandboxes. They tell whether a pod still lives where the API server cannot. */
#include <string.h>
#include <unistd.h>

#include "programs/kube/agent/agent.h"

struct sandbox {
    char *id;
    char *pod_uid, *space, *pod_name;
    bool is_static;
    char *cgroup; /* the pod's; NULL until one of its containers has shown where that is */
};

static void sandbox_free(struct sandbox *sandbox)
{
    free(sandbox->id);
    free(sandbox->pod_uid);
    free(sandbox->space);
    free(sandbox->pod_name);
    free(sandbox->cgroup);
    free(sandbox);
}

static void forget(struct agent *agent, struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    map_remove(&agent->sandboxes, sandbox);
    sandbox_free(sandbox);
}

/*
 * The kubelet starts an edited static pod only after the old one has stopped. So an earlier sandbox of the
 * same name is gone, whether or not the runtime said so.
 */
static void forget_predecessors(struct agent *agent, const struct nri_pod *pod)
{
    CLEANUP(freep) void **all = map_items(&agent->sandboxes);

    for (void **item = all; item && *item; item++) {
        struct sandbox *sandbox = *item;

        if (strcmp(sandbox->space, pod->space) == 0 && strcmp(sandbox->pod_name, pod->name) == 0)
            forget(agent, sandbox);
    }
}

void sandbox_add(struct agent *agent, const struct nri_pod *pod)
{
    if (map_find(&agent->sandboxes, pod->id))
        return;
    /* The runtime's first listing is in no order, so it does not show which sandbox is the earlier. */
    if (agent->synchronized && sandbox_is_static(pod))
        forget_predecessors(agent, pod);
    struct sandbox *sandbox = malloc(sizeof *sandbox);
    if (!sandbox)
        return;
    *sandbox = (struct sandbox){.id = strdup(pod->id),
                                .pod_uid = strdup(pod->uid),
                                .space = strdup(pod->space),
                                .pod_name = strdup(pod->name),
                                .is_static = sandbox_is_static(pod)};
    if (!sandbox->id || !sandbox->pod_uid || !sandbox->space || !sandbox->pod_name ||
        !map_add(&agent->sandboxes, sandbox))
        sandbox_free(sandbox);
}

void sandbox_set_cgroup(struct agent *agent, const char *id, const char *cgroup)
{
    struct sandbox *sandbox = map_find(&agent->sandboxes, id);

    if (!sandbox)
        return;
    free(sandbox->cgroup);
    sandbox->cgroup = strdup(cgroup);
}

void sandboxes_remove(struct agent *agent, const char *id)
{
    containers_remove(agent, id);
    if (id)
        forget(agent, map_find(&agent->sandboxes, id));
    while (!id && agent->sandboxes.count)
        forget(agent, map_any(&agent->sandboxes));
}

/* After a restart the runtime does not report the end of an older sandbox, but its cgroup still goes. */
static bool has_vanished(const struct sandbox *sandbox)
{
    return sandbox->cgroup && access(sandbox->cgroup, F_OK) != 0;
}

bool sandbox_exists(const struct agent *agent, const char *uid, bool static_only)
{
    CLEANUP(freep) void **all = map_items(&agent->sandboxes);

    /* A lack of memory must not cost a pod its grant. */
    if (!all)
        return true;
    for (void **item = all; *item; item++) {
        const struct sandbox *sandbox = *item;

        if (strcmp(sandbox->pod_uid, uid) == 0 && (sandbox->is_static || !static_only) &&
            !has_vanished(sandbox))
            return true;
    }
    return false;
}
