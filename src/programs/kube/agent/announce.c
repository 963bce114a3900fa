/* Tells an operator what the agent did, through Events, annotations and the log. */
#include <stdio.h>
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"
#include "programs/kube/event.h"
#include "programs/kube/publication.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* How long the watch has to show a pod's new annotation, before the annotation is sent again. */
enum { REPEAT_MS = 15 * 1000 };

/* Without a cached pod there is no object to put the Event on. */
static void send_event(struct agent *agent, const struct cached_pod *cached, const char *type,
                       const char *reason, const char *message)
{
    struct api_path path;

    if (!agent->workqueue || !cached)
        return;
    const struct event event = {cached->space, cached->name, cached->api_uid, type,
                                reason,        message,      agent->node};
    json_t *json = event_to_json(&event, &path);
    if (json)
        workqueue_add(agent->workqueue, API_POST, path.text, json);
}

static void add_summary(struct strbuf *text, const struct task_alloc *total)
{
    if (idset_is_empty(&total->cpus))
        strbuf_add(text, "shared CPUs");
    else
        strbuf_printf(text, "%s on %s", idset_named("CPU", &total->cpus).text,
                      idset_named("node", &total->home).text);
    if (!idset_is_empty(&total->bound))
        strbuf_printf(text, ", memory on %s", idset_named("node", &total->bound).text);
    for (const struct granted_device *device = total->devices; device < total->devices + total->device_count;
         device++)
        strbuf_printf(text, ", %s %s (%s)", device->kind, device->name, device->local ? "local" : "remote");
}

void announce_grant(struct agent *agent, struct cached_pod *cached, const struct grant *grant)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(strbuf_free) struct strbuf summary = {0};
    const struct task_alloc *total = placement_total(&grant->placement, &arena);

    if (total)
        add_summary(&summary, total);
    log_line("placed %s: %s", grant->name, strbuf_string(&summary));
    send_event(agent, cached, "Normal", "Placed", strbuf_string(&summary));
    for (int i = 0; i < grant->placement.notes.count; i++)
        send_event(agent, cached, "Warning", "PreferenceNotMet", grant->placement.notes.item[i]);
}

static bool is_news(struct cached_pod *cached, struct container *container, const char *message)
{
    char **last = cached ? &cached->last_refusal : &container->last_refusal;

    if (*last && strcmp(*last, message) == 0)
        return false;
    free(*last);
    *last = strdup(message);
    return true;
}

void announce_refusal(struct agent *agent, struct cached_pod *cached, struct container *container,
                      const char *reason)
{
    if (!is_news(cached, container, reason))
        return;
    log_line("cannot place %s/%s: %s", container->space, container->pod_name, reason);
    send_event(agent, cached, "Warning", "NotPlaced", reason);
}

void announce_warning(struct agent *agent, struct container *container, const char *kind, const char *message)
{
    struct cached_pod *cached = pod_cache_find(agent, container, false);

    if (!is_news(cached, container, message))
        return;
    log_line("%s/%s: %s", container->space, container->pod_name, message);
    send_event(agent, cached, "Warning", kind, message);
}

/*
 * Writes berth/placement, or removes it if `grant` is NULL. A mirror pod is the kubelet's alone. The patch
 * goes to the status, since OpenShift would admit a patch of the pod itself anew, against the agent's rights.
 */
static void annotate(struct agent *agent, struct cached_pod *cached, const struct grant *grant)
{
    bool is_mirror = strcmp(cached->api_uid, cached->uid) != 0;
    int64_t now = milliseconds_steady();
    struct api_path path;

    if (is_mirror || !api_pod_subpath(&path, cached->space, cached->name, "status") ||
        now < cached->annotate_after)
        return;
    json_t *json = grant ? grant_to_json(grant) : NULL;
    json_put(&json, "host", json_string(agent->node));
    json_auto_t *placement = grant ? json_as_string(json) : json_null();
    if (!placement || strcmp(grant ? json_string_value(placement) : "", cached->placement) == 0)
        return;
    cached->annotate_after = now + REPEAT_MS;
    workqueue_add(agent->workqueue, API_MERGE_PATCH, path.text,
                  json_pack("{s{sss{sO}}}", "metadata", "uid", cached->uid, "annotations",
                            PLACEMENT_ANNOTATION, placement));
}

static json_t *publication(struct agent *agent, const char *unready)
{
    json_t *state = publication_state(agent->snapshot, (struct agent_health){getenv("POD_UID"), unready});

    add_unbooked_devices(agent, json_object_get(state, "grants"),
                         json_object_get(json_object_get(state, "drains"), "devices"));
    return publication_make(agent->hardware.machine, state);
}

void announce_stop(struct agent *agent)
{
    enum { TIMEOUT_MS = 1000 };
    struct api_path path;

    if (!agent->api || !agent->has_snapshot || !agent->counters[COUNTER_CONNECTIONS])
        return;
    json_auto_t *patch =
        json_pack("{s{so}}", "metadata", "annotations", publication(agent, "the agent has stopped"));
    snprintf(path.text, sizeof path.text, "/api/v1/nodes/%s", agent->node);
    if (patch)
        api_send(agent->api, (struct api_call){API_MERGE_PATCH, path.text, patch, TIMEOUT_MS}, NULL, NULL);
}

void announce_state(struct agent *agent)
{
    if (!agent->workqueue)
        return;
    workqueue_publish(agent->workqueue, publication(agent, agent_unready(agent)));
    if (agent->static_manager)
        return;
    /* A pod may have shrunk out of its grant. */
    for (const struct container *container = agent->containers; container; container = container->next) {
        struct cached_pod *cached =
            container->needs_no_grant ? pod_cache_find(agent, container, false) : NULL;

        if (cached && !pod_has_grant(agent->snapshot, cached->uid))
            annotate(agent, cached, NULL);
    }
    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];
        struct cached_pod *cached =
            grant->placement.pod ? map_find(&agent->pod_cache, grant->placement.pod) : NULL;

        if (cached)
            annotate(agent, cached, grant);
    }
}
