/* What the extender keeps of each bound pod: enough to choose victims, and to tell whether an agent lives. */
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "util/duration.h"

enum { GONE_MS = 60 * 1000 };

static int64_t total_requested(const json_t *spec, const char *resource)
{
    const json_t *container;
    int64_t total = 0;
    size_t index;

    json_array_foreach (json_object_get(spec, "containers"), index, container)
        total = MIN(total + object_requested(container, resource), MAX_SIZE);
    return MAX(total, object_requested(spec, resource));
}

static bool is_ready(const json_t *pod)
{
    const json_t *condition;
    size_t index;

    json_array_foreach (json_object_get(json_object_get(pod, "status"), "conditions"), index, condition)
        if (strcmp(object_string(condition, "type", NULL), "Ready") == 0)
            return strcmp(object_string(condition, "status", NULL), "True") == 0;
    return false;
}

/* The agent publishes its devices of a steered pool as if they were a grant. */
static bool asks_for_devices(const json_t *containers)
{
    const json_t *container;
    const json_t *amount;
    const char *resource;
    size_t index;

    json_array_foreach (containers, index, container) {
        json_t *limits = json_object_get(json_object_get(container, "resources"), "limits");

        json_object_foreach (limits, resource, amount)
            if (key_is_extended_resource(resource))
                return true;
    }
    return false;
}

struct bound_pod *bound_pod_new(const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    const json_t *spec = json_object_get(pod, "spec");
    bool holds = *object_string(metadata, "annotations", PLAN_ANNOTATION, NULL) ||
                 *object_string(metadata, "annotations", PLACEMENT_ANNOTATION, NULL) ||
                 asks_for_devices(json_object_get(spec, "containers")) ||
                 asks_for_devices(json_object_get(spec, "initContainers"));
    CLEANUP(freep)
    char *labels = holds ? json_dumps(json_object_get(metadata, "labels"), JSON_COMPACT) : NULL;
    const char *strings[] = {object_string(metadata, "uid", NULL), object_string(metadata, "namespace", NULL),
                             object_string(metadata, "name", NULL), labels ? labels : "{}"};
    size_t size = sizeof(struct bound_pod);

    for (size_t i = 0; i < LENGTH(strings); i++)
        size += strlen(strings[i]) + 1;
    struct bound_pod *bound = malloc(size);
    if (!bound)
        return NULL;
    char *next = (char *)(bound + 1);
    for (size_t i = 0; i < LENGTH(strings); i++) {
        const char *copy = next;

        next = stpcpy(next, strings[i]) + 1;
        strings[i] = copy;
    }
    *bound =
        (struct bound_pod){.uid = strings[0],
                           .space = strings[1],
                           .name = strings[2],
                           .labels = holds ? strings[3] : NULL,
                           .priority = json_integer_value(json_object_get(spec, "priority")),
                           .cpu = total_requested(spec, "cpu"),
                           .memory = total_requested(spec, "memory"),
                           .seen = milliseconds_steady(),
                           .is_ready = is_ready(pod),
                           .is_terminating = *object_string(metadata, "deletionTimestamp", NULL) != '\0'};
    return bound;
}

static void forget(struct cluster *cluster, struct bound_pod *bound)
{
    if (bound)
        map_remove(&cluster->bound_pods, bound);
    free(bound);
}

void bound_pod_observe(struct cluster *cluster, const json_t *pod)
{
    const struct host_info *host = host_find(cluster, object_string(pod, "spec", "nodeName", NULL), false);
    struct bound_pod *bound = bound_pod_new(pod);

    if (!bound)
        return;
    struct bound_pod *earlier = map_find(&cluster->bound_pods, bound->uid);
    /* The extender knows of its own eviction before the watch tells. */
    bound->is_terminating |= earlier && earlier->is_terminating;
    if (host && host->agent && strcmp(host->agent, bound->uid) == 0 && bound->is_ready &&
        !(earlier && earlier->is_ready))
        cluster_invalidate_refusals(cluster, 0);
    if (bound->labels)
        cluster->least_priority = MIN(cluster->least_priority, bound->priority);
    forget(cluster, earlier);
    if (!map_add(&cluster->bound_pods, bound))
        free(bound);
}

void bound_pod_remove(struct cluster *cluster, const char *uid)
{
    struct bound_pod *bound = map_find(&cluster->bound_pods, uid);

    if (!bound || !bound->labels) {
        forget(cluster, bound);
        return;
    }
    bound->is_gone = bound->is_terminating = true;
    bound->seen = milliseconds_steady();
}

void bound_pods_expire(struct cluster *cluster, bool listed)
{
    CLEANUP(freep) void **all = map_items(&cluster->bound_pods);
    int64_t now = milliseconds_steady();

    if (all)
        cluster->least_priority = INT64_MAX;
    for (void **item = all; item && *item; item++) {
        struct bound_pod *bound = *item;

        if (bound->labels)
            cluster->least_priority = MIN(cluster->least_priority, bound->priority);
        if (bound->is_gone && now >= bound->seen + GONE_MS)
            forget(cluster, bound);
        else if (listed && !bound->is_gone && bound->seen < cluster->pods_listed_from)
            bound_pod_remove(cluster, bound->uid);
    }
}

void bound_pods_free(struct cluster *cluster)
{
    while (cluster->bound_pods.count)
        forget(cluster, map_any(&cluster->bound_pods));
}
