#include "programs/kube/agent/synthetic_pod.h"

#include <stdio.h>
#include <string.h>

#include "util/doc/json.h"

static json_t *limits_of(const struct nri_pod *pod, const struct nri_container *reported)
{
    int64_t shares = reported->cpu_shares;
    bool whole_cpus = shares && shares % SHARES_PER_CPU == 0;
    json_t *limits = json_object();

    if (sandbox_is_guaranteed(pod)) {
        /* Any fraction of a CPU keeps the pod Guaranteed, and the container in the shared pool. */
        json_put(&limits, "cpu", whole_cpus ? json_integer(shares / SHARES_PER_CPU) : json_string("1m"));
        json_put(&limits, "memory", json_integer(MAX(reported->memory_limit, 0)));
    }
    for (int i = 0; i < reported->huge_count; i++) {
        const struct huge_pages *pages = &reported->huge[i];
        int64_t bytes = MIN(pages->count, MAX_SIZE / pages->page_size) * pages->page_size;
        char key[sizeof "hugepages-" + sizeof(struct shortstr)];

        snprintf(key, sizeof key, "hugepages-%s", size_exact(pages->page_size).text);
        json_put(&limits, key, json_integer(bytes));
    }
    return limits;
}

/* Removes the annotations that are for other containers, or may be. */
static void filter_annotations(json_t *annotations, const struct nri_pod *pod,
                               const struct nri_container *reported)
{
    const json_t *value;
    const char *key;
    void *next;

    json_object_foreach_safe (annotations, next, key, value)
        if (strchr(key, '/') && strchr(key, '.') && strcmp(strchr(key, '.') + 1, reported->name) != 0)
            json_object_del(annotations, key);
    /* A rule about CPUs is an error in a pod that has none of its own, but the real pod may have some. */
    if (sandbox_is_guaranteed(pod) && reported->cpu_shares % SHARES_PER_CPU && !reported->huge_count) {
        json_object_del(annotations, ANNOTATION_PREFIX "policy");
        json_object_del(annotations, ANNOTATION_PREFIX "isolate");
        json_object_del(annotations, ANNOTATION_PREFIX "latency");
        json_object_del(annotations, ANNOTATION_PREFIX "governor");
    }
}

json_t *synthetic_pod_new(const struct nri_pod *pod, const struct nri_container *reported)
{
    json_auto_t *object = json_pack(
        "{s{sosososO}s{s[{sos{so}}]}}", "metadata", "name", json_word(pod->name), "namespace",
        json_word(pod->space), "uid", json_word(pod->uid), "annotations", pod->annotations, "spec",
        "containers", "name", json_word(reported->name), "resources", "limits", limits_of(pod, reported));
    json_t *trimmed = object ? pod_object_trim(object) : NULL;

    filter_annotations(json_object_get(json_object_get(trimmed, "metadata"), "annotations"), pod, reported);
    return trimmed;
}

static bool is_in_use(const struct agent *agent, const struct grant *grant)
{
    for (const struct container *container = agent->containers; container; container = container->next)
        if (grant_find_container(grant, container))
            return true;
    return false;
}

berth_status replace_stopped_siblings(const struct agent *agent, const char *pod_uid,
                                      berth_snapshot *snapshot, bool *any, berth_error *error)
{
    /* Backwards, because replacing a grant moves those after it. */
    for (int i = snapshot->count - 1; i >= 0; i--) {
        if (!grant_is_for_pod(&snapshot->grants[i], pod_uid) || is_in_use(agent, &snapshot->grants[i]))
            continue;
        TRY(berth_snapshot_replace(snapshot, (size_t)i, error));
        *any = true;
    }
    return BERTH_OK;
}
