/* The runtime's containers and sandboxes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/cgroup/cgroup.h"
#include "programs/kube/agent/agent.h"
#include "util/dir.h"
#include "util/doc/json.h"
#include "util/file.h"

/* systemd's form is SLICE:PREFIX:NAME, where a-b.slice lies in a.slice. NULL if it leads out of the
 * hierarchy. */
static const char *find_cgroup(struct arena *arena, const char *root, const char *cgroups_path)
{
    const char *slice_end = strstr(cgroups_path, ".slice:");
    const char *name = strrchr(cgroups_path, ':');
    struct strbuf path = {0};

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
    const char *cgroup = path.failed ? NULL : arena_string(arena, path.data);
    strbuf_free(&path);
    return cgroup;
}

/* Only a Guaranteed pod's cgroup lies right under kubepods. */
static bool is_guaranteed(const struct nri_pod *pod)
{
    const char *parent = pod->cgroup_parent;

    return strstr(parent, "kubepods") && !strstr(parent, "burstable") && !strstr(parent, "besteffort");
}

static json_t *limits_of(const struct nri_pod *pod, const struct nri_container *reported)
{
    int64_t shares = reported->cpu_shares;
    json_t *limits = json_object();

    if (is_guaranteed(pod)) {
        json_put(&limits, "cpu",
                 shares && shares % SHARES_PER_CPU == 0 ? json_integer(shares / SHARES_PER_CPU)
                                                        : json_string("1m"));
        json_put(&limits, "memory", json_integer(MAX(reported->memory_limit, 0)));
    }
    for (int i = 0; i < reported->huge_count; i++) {
        const struct huge_pages *pages = &reported->huge[i];
        json_t *key = json_sprintf("hugepages-%s", size_exact(pages->page_size).text);

        json_put(&limits, key ? json_string_value(key) : "",
                 key ? json_integer(MIN(pages->count, MAX_SIZE / pages->page_size) * pages->page_size)
                     : NULL);
        json_decref(key);
    }
    return limits;
}

static json_t *synthesize_pod(const struct nri_pod *pod, const struct nri_container *reported)
{
    json_t *object = json_pack("{s{sosososO}s{s[{sos{so}}]}}", "metadata", "name", json_word(pod->name),
                               "namespace", json_word(pod->space), "uid", json_word(pod->uid), "annotations",
                               pod->annotations, "spec", "containers", "name", json_word(reported->name),
                               "resources", "limits", limits_of(pod, reported));
    json_t *trimmed = object ? pod_object_trim(object) : NULL;
    json_t *annotations = json_object_get(json_object_get(trimmed, "metadata"), "annotations");
    const json_t *value;
    const char *key;
    void *next;

    json_object_foreach_safe (annotations, next, key, value)
        if (strchr(key, '.') && strcmp(strchr(key, '.') + 1, reported->name) != 0)
            json_object_del(annotations, key);
    /* The pod's wishes about CPUs may be for its other containers. */
    if (is_guaranteed(pod) && reported->cpu_shares % SHARES_PER_CPU && !reported->huge_count) {
        json_object_del(annotations, ANNOTATION_PREFIX "policy");
        json_object_del(annotations, ANNOTATION_PREFIX "isolate");
    }
    json_decref(object);
    return trimmed;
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

struct container *container_add(struct agent *agent, const struct nri_pod *pod,
                                const struct nri_container *reported)
{
    struct container *container = calloc(1, sizeof *container);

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
    container->synthetic_pod = synthesize_pod(pod, reported);
    container->space = object_string(container->synthetic_pod, "metadata", "namespace", NULL);
    container->pod_name = object_string(container->synthetic_pod, "metadata", "name", NULL);
    container->cpus = strdup(reported->cpus);
    container->mems = strdup(reported->mems);
    container->needs_no_grant = !*pod->uid;
    if (arena->failed || !container->synthetic_pod || !container->cpus || !container->mems) {
        container_free(container);
        return NULL;
    }
    if (container->cgroup && access(cgroup_parent(container->cgroup).text, F_OK) == 0)
        sandbox_set_cgroup(agent, pod->id, cgroup_parent(container->cgroup).text);
    container->next = agent->containers;
    return agent->containers = container;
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

bool container_may_take_huge_pages(const struct container *container)
{
    bool may = false;

    if (!container->cgroup)
        return false;
    struct dir pod = dir_open(cgroup_parent(container->cgroup).text);
    for (const char *file; (file = dir_next(&pod, "hugetlb.*B.max"));) {
        char line[32];
        int64_t bytes;

        may |= file_read_line(line, sizeof line, "%s/%s", cgroup_parent(container->cgroup).text, file) &&
               scan_whole(line, number_scan, &bytes) && bytes;
    }
    return may;
}
