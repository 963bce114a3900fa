/* The pods that the API server has bound to this host. */
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "programs/kube/agent/agent.h"

/* The runtime waits two seconds for a plugin. */
enum { FETCH_MS = 1200 };

/* The runtime knows a static pod by a hash, which its mirror carries. */
static const char *key_of(const json_t *pod)
{
    const char *hash = object_string(pod, "metadata", "annotations", "kubernetes.io/config.mirror", NULL);
    bool from_node =
        strcmp(object_string(
                   json_array_get(json_object_get(json_object_get(pod, "metadata"), "ownerReferences"), 0),
                   "kind", NULL),
               "Node") == 0;

    return *hash && from_node ? hash : object_string(pod, "metadata", "uid", NULL);
}

/* Anyone who can create a pod can make it look like a mirror, with another pod's UID for its hash. */
static bool is_forged_mirror(const struct agent *agent, const json_t *pod)
{
    const char *key = key_of(pod);

    return strcmp(key, object_string(pod, "metadata", "uid", NULL)) != 0 &&
           strcmp(key, object_string(agent->pod_cache, key, "api_uid", NULL)) == 0;
}

static void store_pod(struct agent *agent, const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    const char *key = key_of(pod);
    json_t *earlier = json_object_get(agent->pod_cache, key);

    if (is_forged_mirror(agent, pod))
        return;
    json_t *trimmed = pod_object_trim(pod);
    json_object_set_new(json_object_get(trimmed, "metadata"), "uid", json_string(key));
    json_t *cached = json_pack(
        "{sosssssssssbsI}", "pod", trimmed, "plan", pod_object_annotation(pod, PLAN_ANNOTATION), "placement",
        pod_object_annotation(pod, PLACEMENT_ANNOTATION), "created",
        object_string(metadata, "creationTimestamp", NULL), "api_uid", object_string(metadata, "uid", NULL),
        "ending", *object_string(metadata, "deletionTimestamp", NULL) != '\0', "listing",
        agent->list_generation);
    /* The first sight of a plan stands, so that a later edit moves nothing. What has been announced stays
     * too. */
    if (cached && json_equal(json_object_get(earlier, "api_uid"), json_object_get(cached, "api_uid"))) {
        json_object_del(cached, "plan");
        json_object_update(earlier, cached);
        json_decref(cached);
    } else {
        json_object_set_new(agent->pod_cache, key, cached);
    }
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
    const json_t *cached;
    const char *key;
    void *next;

    json_object_foreach_safe (agent->pod_cache, next, key, cached)
        if (json_integer_value(json_object_get(cached, "listing")) != agent->list_generation)
            json_object_del(agent->pod_cache, key);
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
        json_object_del(agent->pod_cache, key_of(pod));
    unlock_and_wake(agent);
}

const struct watch_hooks pod_cache_hooks = {begin_list, end_list, put_pod, remove_pod};

static void fetch_pod(struct agent *agent, const char *space, const char *name)
{
    struct api_path path;
    json_t *pod = NULL;

    if (api_pod_path(&path, space, name))
        api_send(agent->api, (struct api_call){API_GET, path.text, NULL, FETCH_MS}, &pod, NULL);
    const char *phase = object_string(pod, "status", "phase", NULL);
    /* Only one that the watch would bring, since only the watch removes it. */
    if (strcmp(object_string(pod, "spec", "nodeName", NULL), agent->node) == 0 &&
        strcmp(phase, "Succeeded") != 0 && strcmp(phase, "Failed") != 0)
        store_pod(agent, pod);
    json_decref(pod);
}

json_t *pod_cache_find(struct agent *agent, const struct container *container, bool fetch)
{
    const char *space = object_string(container->synthetic_pod, "metadata", "namespace", NULL);
    const char *name = object_string(container->synthetic_pod, "metadata", "name", NULL);

    if (fetch && agent->api && !json_object_get(agent->pod_cache, container->pod_uid))
        fetch_pod(agent, space, name);
    json_t *cached = json_object_get(agent->pod_cache, container->pod_uid);
    bool same = strcmp(object_string(cached, "pod", "metadata", "namespace", NULL), space) == 0 &&
                strcmp(object_string(cached, "pod", "metadata", "name", NULL), name) == 0;
    return same ? cached : NULL;
}
