/* The cache of the pods that the API server has bound to this host. The watcher's thread keeps it current. */
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "programs/kube/agent/agent.h"

/* The runtime waits two seconds for a plugin. */
enum { FETCH_MS = 1200 };

/*
 * The UID by which the runtime knows the pod. For a static pod that is a hash, which its mirror pod carries.
 */
static const char *key_of(const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    const json_t *owner = json_array_get(json_object_get(metadata, "ownerReferences"), 0);
    const char *hash = object_string(metadata, "annotations", "kubernetes.io/config.mirror", NULL);
    bool is_mirror = *hash && strcmp(object_string(owner, "kind", NULL), "Node") == 0;

    return is_mirror ? hash : object_string(metadata, "uid", NULL);
}

/* Anyone who can create a pod can make it look like a mirror, with another pod's UID for its hash. */
static bool is_forged_mirror(const struct agent *agent, const json_t *pod)
{
    const char *key = key_of(pod);
    const struct cached_pod *cached = map_find(&agent->pod_cache, key);

    return cached && strcmp(key, cached->api_uid) == 0 &&
           strcmp(key, object_string(pod, "metadata", "uid", NULL)) != 0;
}

static void cached_pod_free(struct cached_pod *cached)
{
    free(cached->uid);
    free(cached->api_uid);
    free(cached->plan);
    json_decref(cached->trimmed);
    free(cached->created);
    json_decref(cached->claimed);
    free(cached->placement);
    free(cached->last_refusal);
    free(cached);
}

static void evict(struct agent *agent, struct cached_pod *cached)
{
    if (!cached)
        return;
    map_remove(&agent->pod_cache, cached);
    cached_pod_free(cached);
}

static bool replace(char **kept, const char *text)
{
    char *copy = strdup(text);

    if (!copy)
        return false;
    free(*kept);
    *kept = copy;
    return true;
}

/* The status shows what the kubelet has allocated to each container. */
static void read_status(struct cached_pod *cached, const json_t *pod)
{
    static const char *const lists[] = {"containerStatuses", "initContainerStatuses"};
    const json_t *statuses = json_object_get(pod, "status");
    bool has_run = false;
    const json_t *status;
    size_t index;

    cached->is_allocated = json_array_size(json_object_get(statuses, lists[0])) > 0;
    for (size_t i = 0; i < LENGTH(lists); i++) {
        json_array_foreach (json_object_get(statuses, lists[i]), index, status) {
            const json_t *container = pod_object_container(pod, object_string(status, "name", NULL));
            const json_t *allocated = json_object_get(status, "allocatedResources");

            has_run |= i == 0 && *object_string(status, "containerID", NULL);
            cached->is_allocated &=
                object_quantity(allocated, "cpu") == object_requested(container, "cpu") &&
                object_quantity(allocated, "memory") == object_requested(container, "memory");
        }
    }
    cached->has_run = has_run;
    cached->ran_without_grant =
        has_run && !*cached->plan && !*cached->placement &&
        json_integer_value(json_object_get(json_object_get(pod, "metadata"), "generation")) > 1;
}

/* Sets the fields that follow the API server. False if memory ran out: some then keep their old values. */
static bool update_pod(const struct agent *agent, struct cached_pod *cached, const json_t *pod)
{
    json_auto_t *trimmed = pod_object_trim(pod);

    if (json_object_set_new(json_object_get(trimmed, "metadata"), "uid", json_string(cached->uid)) != 0 ||
        !replace(&cached->created, object_string(pod, "metadata", "creationTimestamp", NULL)) ||
        !replace(&cached->placement, pod_object_annotation(pod, PLACEMENT_ANNOTATION)))
        return false;
    json_decref(cached->trimmed);
    cached->trimmed = TAKE(trimmed);
    cached->space = object_string(cached->trimmed, "metadata", "namespace", NULL);
    cached->name = object_string(cached->trimmed, "metadata", "name", NULL);
    cached->terminating = *object_string(pod, "metadata", "deletionTimestamp", NULL) != '\0';
    cached->list_generation = agent->list_generation;
    read_status(cached, pod);
    return true;
}

static void store_pod(struct agent *agent, const json_t *pod)
{
    if (is_forged_mirror(agent, pod))
        return;
    const char *api_uid = object_string(pod, "metadata", "uid", NULL);
    const char *plan = pod_object_annotation(pod, PLAN_ANNOTATION);
    struct cached_pod *earlier = map_find(&agent->pod_cache, key_of(pod));

    /* A pod keeps the plan that it was first seen with, so that a later edit moves nothing. */
    if (earlier && strcmp(earlier->api_uid, api_uid) == 0) {
        update_pod(agent, earlier, pod);
        return;
    }
    evict(agent, earlier);
    struct cached_pod *cached = malloc(sizeof *cached);
    if (!cached)
        return;
    *cached =
        (struct cached_pod){.uid = strdup(key_of(pod)), .api_uid = strdup(api_uid), .plan = strdup(plan)};
    if (!cached->uid || !cached->api_uid || !cached->plan || !update_pod(agent, cached, pod) ||
        !map_add(&agent->pod_cache, cached))
        cached_pod_free(cached);
}

static void unlock_and_wake(struct agent *agent)
{
    pthread_mutex_unlock(&agent->lock);
    eventfd_write(agent->wake, 1);
}

static struct agent *lock(void *context)
{
    struct agent *agent = context;

    pthread_mutex_lock(&agent->lock);
    return agent;
}

static void begin_list(void *context)
{
    lock(context)->list_generation++;
    unlock_and_wake(context);
}

static void end_list(void *context)
{
    struct agent *agent = lock(context);
    CLEANUP(freep) void **all = map_items(&agent->pod_cache);

    for (void **item = all; item && *item; item++) {
        struct cached_pod *cached = *item;

        if (cached->list_generation != agent->list_generation)
            evict(agent, cached);
    }
    agent->listed = true;
    unlock_and_wake(agent);
}

static void put_pod(void *context, json_t *pod)
{
    store_pod(lock(context), pod);
    unlock_and_wake(context);
}

static void remove_pod(void *context, json_t *pod)
{
    struct agent *agent = lock(context);

    if (!is_forged_mirror(agent, pod))
        evict(agent, map_find(&agent->pod_cache, key_of(pod)));
    unlock_and_wake(agent);
}

const struct watch_hooks pod_cache_hooks = {begin_list, end_list, put_pod, remove_pod};

void pod_cache_fetch(struct agent *agent, const char *space, const char *name)
{
    struct api_path path;
    json_auto_t *pod = NULL;

    if (api_pod_path(&path, space, name))
        api_send(agent->api, (struct api_call){API_GET, path.text, NULL, FETCH_MS}, &pod, NULL);
    const char *phase = object_string(pod, "status", "phase", NULL);
    /* Only the watch removes a pod, so a pod that the watch would not bring must stay out of the cache. */
    if (strcmp(object_string(pod, "spec", "nodeName", NULL), agent->node) == 0 &&
        strcmp(phase, "Succeeded") != 0 && strcmp(phase, "Failed") != 0)
        store_pod(agent, pod);
}

struct cached_pod *pod_cache_find(struct agent *agent, const struct container *container, bool fetch)
{
    if (fetch && agent->api && !map_find(&agent->pod_cache, container->pod_uid))
        pod_cache_fetch(agent, container->space, container->pod_name);
    struct cached_pod *cached = map_find(&agent->pod_cache, container->pod_uid);

    if (!cached || strcmp(cached->space, container->space) != 0 ||
        strcmp(cached->name, container->pod_name) != 0)
        return NULL;
    return cached;
}

struct cached_pod *pod_cache_refresh(struct agent *agent, const struct container *container)
{
    if (agent->api)
        pod_cache_fetch(agent, container->space, container->pod_name);
    return pod_cache_find(agent, container, false);
}

struct cached_pod *pod_cache_find_listed(const struct agent *agent, const json_t *listed)
{
    const char *space = object_string(listed, "namespace", NULL);
    const char *name = object_string(listed, "name", NULL);
    CLEANUP(freep) void **all = map_items(&agent->pod_cache);

    for (void **item = all; item && *item; item++) {
        struct cached_pod *cached = *item;

        if (strcmp(cached->name, name) == 0 && strcmp(cached->space, space) == 0)
            return cached;
    }
    return NULL;
}

void pod_cache_clear(struct agent *agent)
{
    while (agent->pod_cache.count)
        evict(agent, map_any(&agent->pod_cache));
}
