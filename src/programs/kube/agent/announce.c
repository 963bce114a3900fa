/* Tells an operator what the agent did, through Events, annotations and the log. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"
#include "programs/kube/publication.h"
#include "report/report.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* How long the watch has to show a pod's new annotation, before the annotation is sent again. */
enum { REPEAT_MS = 15 * 1000 };

/* Without a cached pod there is no object to put the Event on. */
static void send_event(struct agent *agent, const struct cached_pod *cached, const char *type,
                       const char *reason, const char *message)
{
    struct shortstr now = utc_time(time(NULL));
    char path[512];

    if (!agent->workqueue || !cached || !api_is_name(cached->space))
        return;
    snprintf(path, sizeof path, "/api/v1/namespaces/%s/events", cached->space);
    json_t *event =
        json_pack("{s{so}sssssosssssi}", "metadata", "generateName", json_sprintf("%.50s-", cached->name),
                  "type", type, "reason", reason, "message", json_word(message), "firstTimestamp", now.text,
                  "lastTimestamp", now.text, "count", 1);
    json_put(&event, "involvedObject",
             json_pack("{ssssssssss}", "apiVersion", "v1", "kind", "Pod", "namespace", cached->space, "name",
                       cached->name, "uid", cached->api_uid));
    json_put(&event, "source", json_pack("{ssss}", "component", "berth", "host", agent->node));
    workqueue_add(agent->workqueue, API_POST, path, event);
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

void announce_refusal(struct agent *agent, struct cached_pod *cached, struct container *container,
                      const char *reason)
{
    char **last = cached ? &cached->last_refusal : &container->last_refusal;

    if (*last && strcmp(*last, reason) == 0)
        return;
    free(*last);
    *last = strdup(reason);
    log_line("cannot place %s/%s: %s", container->space, container->pod_name, reason);
    send_event(agent, cached, "Warning", "NotPlaced", reason);
}

/* Writes berth/placement, except on a mirror pod, which only the kubelet writes. */
static void annotate(struct agent *agent, struct cached_pod *cached, const struct grant *grant)
{
    bool is_mirror = strcmp(cached->api_uid, cached->uid) != 0;
    int64_t now = milliseconds_steady();
    struct api_path path;

    if (is_mirror || !api_pod_path(&path, cached->space, cached->name) || now < cached->annotate_after)
        return;
    json_t *json = grant_to_json(grant);
    json_put(&json, "host", json_string(agent->node));
    json_auto_t *placement = json_as_string(json);
    if (!placement || strcmp(json_string_value(placement), cached->placement) == 0)
        return;
    cached->annotate_after = now + REPEAT_MS;
    workqueue_add(agent->workqueue, API_MERGE_PATCH, path.text,
                  json_pack("{s{sss{sO}}}", "metadata", "uid", cached->uid, "annotations",
                            PLACEMENT_ANNOTATION, placement));
}

void announce_state(struct agent *agent)
{
    if (!agent->workqueue)
        return;
    workqueue_publish(agent->workqueue, publication_make(agent->hardware.machine, agent->snapshot));
    for (int i = 0; i < agent->snapshot->count; i++) {
        const struct grant *grant = &agent->snapshot->grants[i];
        struct cached_pod *cached =
            grant->placement.pod ? map_find(&agent->pod_cache, grant->placement.pod) : NULL;

        if (cached)
            annotate(agent, cached, grant);
    }
}
