/* The list of the runtime's containers, and where the cgroup of each one is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "programs/kube/agent/synthetic_pod.h"

/*
 * The directory of a container's cgroup, or NULL if the path is empty or leads out of the hierarchy. With the
 * systemd driver the path is SLICE:PREFIX:NAME, and a-b.slice lies in a.slice.
 */
static const char *find_cgroup(struct arena *arena, const char *root, const char *cgroups_path)
{
    const char *slice_end = strstr(cgroups_path, ".slice:");
    const char *name = strrchr(cgroups_path, ':');
    CLEANUP(strbuf_free) struct strbuf path = {0};

    if (!*cgroups_path || strstr(cgroups_path, ".."))
        return NULL;
    if (!slice_end)
        return arena_printf(arena, "%s/%s", root, cgroups_path + (*cgroups_path == '/'));
    strbuf_add(&path, root);
    for (const char *end = cgroups_path; end <= slice_end; end++)
        if (end == slice_end || (*end == '-' && end > cgroups_path))
            strbuf_printf(&path, "/%.*s.slice", (int)(end - cgroups_path), cgroups_path);
    const char *prefix = slice_end + strlen(".slice:");
    strbuf_printf(&path, "/%.*s-%s.scope", (int)MAX(name - prefix, 0), prefix, name + 1);
    return path.failed ? NULL : arena_string(arena, path.data);
}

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

struct container *container_add(struct agent *agent, const struct nri_pod *pod,
                                const struct nri_container *reported)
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
    container->cgroup = find_cgroup(arena, agent->options->cgroups, reported->cgroups_path);
    container->is_static = sandbox_is_static(pod);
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
