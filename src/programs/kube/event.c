#include "programs/kube/event.h"

#include <stdio.h>
#include <time.h>

#include "report/report.h"
#include "util/doc/json.h"

json_t *event_to_json(const struct event *event, struct api_path *path)
{
    struct shortstr now = utc_time(time(NULL));

    if (!api_is_name(event->space))
        return NULL;
    snprintf(path->text, sizeof path->text, "/api/v1/namespaces/%s/events", event->space);
    json_t *json =
        json_pack("{s{so}sssssosssssi}", "metadata", "generateName", json_sprintf("%.50s-", event->pod),
                  "type", event->type, "reason", event->reason, "message", json_word(event->message),
                  "firstTimestamp", now.text, "lastTimestamp", now.text, "count", 1);
    json_put(&json, "involvedObject",
             json_pack("{ssssssssss}", "apiVersion", "v1", "kind", "Pod", "namespace", event->space, "name",
                       event->pod, "uid", event->uid));
    json_put(&json, "source", json_pack("{ssss*}", "component", "berth", "host", event->host));
    return json;
}
