#include "programs/kube/host/kubelet.h"

#include <string.h>

#include "compat/pod/pod.h"
#include "util/dir.h"
#include "util/file.h"
#include "util/numbers.h"

/* The kubelet does not start if its state files disagree with its config. The policy comes first in each. */
const char *kubelet_static_manager(const char *kubelet_dir)
{
    static const char *const files[] = {"cpu_manager_state", "memory_manager_state"};
    static const char *const managers[] = {"CPU", "memory"};

    for (size_t i = 0; i < LENGTH(files); i++) {
        char start[64];

        if (file_read_line(start, sizeof start, "%s/%s", kubelet_dir, files[i]) &&
            strcasestr(start, "\"policyName\":\"static\""))
            return managers[i];
    }
    return NULL;
}

bool sandbox_is_static(const struct nri_pod *pod)
{
    const char *source = json_string_value(json_object_get(pod->annotations, "kubernetes.io/config.source"));

    return source && *source && strcmp(source, "api") != 0;
}

/* Only a Guaranteed pod's cgroup lies right under kubepods. */
bool sandbox_is_guaranteed(const struct nri_pod *pod)
{
    const char *parent = pod->cgroup_parent;

    return strstr(parent, "kubepods") && !strstr(parent, "burstable") && !strstr(parent, "besteffort");
}

static bool has_annotation_but(const struct nri_pod *pod, const char *const *exceptions)
{
    const json_t *value;
    const char *key;

    json_object_foreach (pod->annotations, key, value)
        if (strncasecmp(key, ANNOTATION_PREFIX, strlen(ANNOTATION_PREFIX)) == 0 &&
            word_index(key, exceptions) == NONE)
            return true;
    return false;
}

bool sandbox_is_annotated(const struct nri_pod *pod)
{
    return has_annotation_but(pod, (const char *const[]){RETRY_ANNOTATION, NULL});
}

bool sandbox_is_clusters_own(const struct nri_pod *pod)
{
    /* After a reboot, the new sandbox has those that berth itself wrote. */
    static const char *const written[] = {RETRY_ANNOTATION, PLAN_ANNOTATION, PLACEMENT_ANNOTATION, NULL};

    return !has_annotation_but(pod, written) &&
           (sandbox_is_static(pod) || strcmp(pod->space, "kube-system") == 0 ||
            strncmp(pod->space, "openshift-", strlen("openshift-")) == 0);
}

/* With the systemd driver the path is SLICE:PREFIX:NAME, and a-b.slice lies in a.slice. */
const char *container_cgroup(struct arena *arena, const char *root, const struct nri_container *container)
{
    const char *cgroups_path = container->cgroups_path;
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

bool cgroup_may_take_huge_pages(const char *cgroup)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *pod =
        cgroup ? arena_printf(&arena, "%.*s", (int)(strrchr(cgroup, '/') - cgroup), cgroup) : NULL;
    const struct strings files = dir_match(&arena, pod, "hugetlb.*B.max");

    for (int i = 0; i < files.count; i++) {
        char line[32];
        int64_t bytes;

        if (file_read_line(line, sizeof line, "%s", files.item[i]) && scan_whole(line, number_scan, &bytes) &&
            bytes)
            return true;
    }
    return false;
}
