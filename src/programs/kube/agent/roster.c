/* The pods that the API server has bound to this host. */
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "programs/kube/agent/agent.h"

/* The runtime waits two seconds for a plugin. */
enum { ASK_MS = 1200 };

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
static bool is_impostor(const struct agent *agent, const json_t *pod)
{
    const char *key = key_of(pod);

    return strcmp(key, object_string(pod, "metadata", "uid", NULL)) != 0 &&
           strcmp(key, object_string(agent->roster, key, "api_uid", NULL)) == 0;
}

static void remember(struct agent *agent, const json_t *pod)
{
    const json_t *metadata = json_object_get(pod, "metadata");
    const char *key = key_of(pod);
    json_t *earlier = json_object_get(agent->roster, key);

    if (is_impostor(agent, pod))
        return;
    json_t *trimmed = pod_object_trim(pod);
    json_object_set_new(json_object_get(trimmed, "metadata"), "uid", json_string(key));
    json_t *entry = json_pack(
        "{sosssssssssbsI}", "pod", trimmed, "plan", pod_object_annotation(pod, PLAN_ANNOTATION), "placement",
        pod_object_annotation(pod, PLACEMENT_ANNOTATION), "created",
        object_string(metadata, "creationTimestamp", NULL), "api_uid", object_string(metadata, "uid", NULL),
        "ending", *object_string(metadata, "deletionTimestamp", NULL) != '\0', "listing", agent->listing);
    /* The first sight of a plan stands, so that a later edit moves nothing. What has been announced stays
     * too. */
    if (entry && json_equal(json_object_get(earlier, "api_uid"), json_object_get(entry, "api_uid"))) {
        json_object_del(entry, "plan");
        json_object_update(earlier, entry);
        json_decref(entry);
    } else {
        json_object_set_new(agent->roster, key, entry);
    }
}

static void leave(struct agent *agent)
{
    pthread_mutex_unlock(&agent->lock);
    eventfd_write(agent->wake, 1);
}

static struct agent *enter(void *context)
{
    struct agent *agent = context;

    pthread_mutex_lock(&agent->lock);
    return agent;
}

static void begin_list(void *context)
{
    enter(context)->listing++;
    leave(context);
}

static void end_list(void *context)
{
    struct agent *agent = enter(context);
    const json_t *entry;
    const char *key;
    void *next;

    json_object_foreach_safe (agent->roster, next, key, entry)
        if (json_integer_value(json_object_get(entry, "listing")) != agent->listing)
            json_object_del(agent->roster, key);
    agent->listed = true;
    leave(agent);
}

static void put(void *context, json_t *pod)
{
    remember(enter(context), pod);
    leave(context);
}

static void take_out(void *context, json_t *pod)
{
    struct agent *agent = enter(context);

    if (!is_impostor(agent, pod))
        json_object_del(agent->roster, key_of(pod));
    leave(agent);
}

const struct watch_hooks roster_hooks = {begin_list, end_list, put, take_out};

static void ask_for(struct agent *agent, const char *space, const char *name)
{
    struct api_path path;
    json_t *pod = NULL;

    if (api_pod_path(&path, space, name))
        api_send(agent->api, (struct api_call){API_GET, path.text, NULL, ASK_MS}, &pod, NULL);
    const char *phase = object_string(pod, "status", "phase", NULL);
    /* Only one that the watch would bring, since only the watch removes it. */
    if (strcmp(object_string(pod, "spec", "nodeName", NULL), agent->node) == 0 &&
        strcmp(phase, "Succeeded") != 0 && strcmp(phase, "Failed") != 0)
        remember(agent, pod);
    json_decref(pod);
}

json_t *roster_find(struct agent *agent, const struct resident *resident, bool ask)
{
    const char *space = object_string(resident->stand_in, "metadata", "namespace", NULL);
    const char *name = object_string(resident->stand_in, "metadata", "name", NULL);

    if (ask && agent->api && !json_object_get(agent->roster, resident->pod))
        ask_for(agent, space, name);
    json_t *entry = json_object_get(agent->roster, resident->pod);
    bool same = strcmp(object_string(entry, "pod", "metadata", "namespace", NULL), space) == 0 &&
                strcmp(object_string(entry, "pod", "metadata", "name", NULL), name) == 0;
    return same ? entry : NULL;
}
