/* The list of the runtime's containers, and where the cgroup of each one is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "programs/kube/agent/synthetic_pod.h"

static void container_free(struct container *container)
{
    json_decref(container->synthetic_pod);
    arena_free(&container->arena);
    free(container->cpus);
    free(container->mems);
    free(container->last_refusal);
    free(container);
}

DEFINE_CLEANUP(struct container *, container_free)

static bool shares_reserved(const struct nri_pod *pod, const struct nri_container *reported)
{
    char key[128];

    snprintf(key, sizeof key, "cpu-shared" CRIO_SUFFIX "/%s", reported->name);
    return strcmp(object_string(pod->annotations, key, NULL), "enable") == 0;
}

/* A container that ran before berth came may have its cpuset from any earlier allocator. */
static const char *initial_cpus(const struct nri_pod *pod, const struct nri_container *reported, bool is_new)
{
    if (reported->is_marked)
        return reported->initial_cpus;
    return is_new || json_object_get(pod->annotations, "target.workload.openshift.io/management")
               ? reported->cpus
               : "";
}

static struct idset nodes_outside(const berth_machine *machine, const char *list)
{
    struct idset inside = {0};
    struct idset outside = {0};

    idset_parse(list, &inside);
    for (int node = 0; node < machine->node_count; node++)
        if (!idset_has(&inside, machine->nodes[node].id))
            idset_add(&outside, machine->nodes[node].id);
    return outside;
}

struct container *container_add(struct agent *agent, const struct nri_pod *pod,
                                const struct nri_container *reported, bool is_new)
{
    CLEANUP(container_freep) struct container *container = calloc(1, sizeof *container);

    container_remove(agent, container_find(agent, reported->id));
    if (!container)
        return NULL;
    struct arena *arena = &container->arena;
    container->id = arena_string(arena, reported->id);
    container->sandbox_id = arena_string(arena, pod->id);
    container->pod_uid = arena_string(arena, pod->uid);
    container->name = arena_string(arena, reported->name);
    container->cgroup = container_cgroup(arena, agent->options->cgroups, reported);
    container->is_static = sandbox_is_static(pod);
    container->is_clusters_own = sandbox_is_clusters_own(pod);
    container->shares_reserved = shares_reserved(pod, reported);
    container->initial_cpus = arena_string(arena, initial_cpus(pod, reported, is_new));
    container->memory_limit = reported->memory_limit;
    container->cpu_shares = reported->cpu_shares;
    container->quota = reported->quota;
    container->has_mems_set = reported->is_marked && *reported->mems;
    if (container->has_mems_set)
        container->closed_nodes = nodes_outside(agent->hardware.machine, reported->mems);
    container->synthetic_pod = synthetic_pod_new(pod, reported);
    container->space = object_string(container->synthetic_pod, "metadata", "namespace", NULL);
    container->pod_name = object_string(container->synthetic_pod, "metadata", "name", NULL);
    container->cpus = strdup(reported->cpus);
    container->mems = strdup(reported->mems);
    container->needs_no_grant = !*pod->uid;
    if (arena->failed || !container->synthetic_pod || !container->cpus || !container->mems)
        return NULL;
    if (container->cgroup && access(cgroup_parent(container->cgroup).text, F_OK) == 0)
        sandbox_set_cgroup(agent, pod->id, cgroup_parent(container->cgroup).text);
    container->next = agent->containers;
    agent->containers = TAKE(container);
    return agent->containers;
}

struct container *container_find(const struct agent *agent, const char *id)
{
    struct container *container = agent->containers;

    while (container && strcmp(container->id, id) != 0)
        container = container->next;
    return container;
}

void container_remove(struct agent *agent, struct container *container)
{
    struct container **link = &agent->containers;

    if (!container)
        return;
    while (*link != container)
        link = &(*link)->next;
    *link = container->next;
    container_free(container);
}

void containers_remove(struct agent *agent, const char *sandbox_id)
{
    for (struct container *container = agent->containers, *next; container; container = next) {
        next = container->next;
        if (!sandbox_id || strcmp(container->sandbox_id, sandbox_id) == 0)
            container_remove(agent, container);
    }
}
