/* The pods that have been through filter and are not yet bound. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"
#include "util/duration.h"

/*
 * kube-scheduler tries every pod again within five minutes, so a pod that has not come back in six is gone.
 */
enum { EXPIRY_MS = 6 * 60 * 1000, PATCH_MS = 5000, BACKOFF_MS = 1000, MAX_RETRIES_PER_TICK = 100 };

struct pending_pod {
    char *uid;
    char *trimmed;
    int64_t filtered_at;
    uint64_t generation; /* the cluster's, when the pod was filtered */
    bool refused, due, concerns_dra;
    int64_t not_before; /* after a request to retry that failed */
};

static void remove_pod(struct scheduler *scheduler, struct pending_pod *pending)
{
    if (!pending)
        return;
    if (pending->uid)
        map_remove(&scheduler->pending_pods, pending);
    free(pending->uid);
    free(pending->trimmed);
    free(pending);
}

void pending_pod_forget(struct scheduler *scheduler, const char *uid)
{
    remove_pod(scheduler, map_find(&scheduler->pending_pods, uid));
}

void pending_pod_add(struct scheduler *scheduler, const struct cycle_state *cycle, bool refused)
{
    pending_pod_forget(scheduler, cycle->uid);
    struct pending_pod *pending = cycle->status == BERTH_OK ? malloc(sizeof *pending) : NULL;
    if (!pending)
        return;
    *pending = (struct pending_pod){.uid = strdup(cycle->uid),
                                    .trimmed = json_dumps(cycle->trimmed, JSON_COMPACT),
                                    .filtered_at = milliseconds_steady(),
                                    .generation = scheduler->cluster.generation,
                                    .refused = refused,
                                    .concerns_dra = cycle->dra != NULL};
    if (!pending->uid || !pending->trimmed || !map_add(&scheduler->pending_pods, pending))
        remove_pod(scheduler, pending);
}

json_t *pending_pod_get(struct scheduler *scheduler, const char *uid)
{
    const struct pending_pod *pending = map_find(&scheduler->pending_pods, uid);

    return pending && !pending->concerns_dra ? json_loads(pending->trimmed, 0, NULL) : NULL;
}

/*
 * Has kube-scheduler retry the pod, by changing one of its annotations. False if the API server failed in a
 * way that is worth another try.
 *
 * kube-scheduler retries a pod when another pod ends. If it learns of that end before this process does, the
 * pod is refused again and would wait five minutes. Only a change to the pod brings an earlier retry.
 */
static bool request_retry(struct scheduler *scheduler, const json_t *trimmed)
{
    const char *space = object_string(trimmed, "metadata", "namespace", NULL);
    const char *name = object_string(trimmed, "metadata", "name", NULL);
    json_auto_t *patch =
        json_pack("{s{sss{so}}}", "metadata", "uid", object_string(trimmed, "metadata", "uid", NULL),
                  "annotations", RETRY_ANNOTATION, json_sprintf("%lld", (long long)milliseconds_now()));
    struct api_path path;

    long status = patch && api_pod_subpath(&path, space, name, "status")
                      ? api_send(scheduler->api,
                                 (struct api_call){API_MERGE_PATCH, path.text, patch, PATCH_MS}, NULL, NULL)
                      : API_NOT_FOUND;
    scheduler->counters[COUNTER_RETRIES] += api_succeeded(status);
    return status != API_NO_REPLY && status != API_TOO_MANY && status < 500;
}

/*
 * The first failure postpones the rest, so that a failing server is not pressed, and does not delay a
 * shutdown.
 */
static void request_retries(struct scheduler *scheduler, const json_t *due)
{
    size_t done = 0;

    while (done < json_array_size(due) && request_retry(scheduler, json_array_get(due, done)))
        done++;
    pthread_mutex_lock(&scheduler->cluster.lock);
    for (size_t i = done; i < json_array_size(due); i++) {
        const char *uid = object_string(json_array_get(due, i), "metadata", "uid", NULL);
        struct pending_pod *pending = map_find(&scheduler->pending_pods, uid);

        if (pending)
            pending->due = true;
        /* Should one pod's patch fail for ever, the others go first. */
        if (pending && i == done)
            pending->not_before = milliseconds_steady() + BACKOFF_MS;
    }
    pthread_mutex_unlock(&scheduler->cluster.lock);
}

void pending_pods_sweep(struct scheduler *scheduler, bool forget_all)
{
    struct cluster *cluster = &scheduler->cluster;
    int64_t now = milliseconds_steady();
    json_auto_t *due = json_array();

    pthread_mutex_lock(&cluster->lock);
    CLEANUP(freep) void **all = map_items(&scheduler->pending_pods);
    for (void **item = all; item && *item; item++) {
        struct pending_pod *pending = *item;

        pending->due |= pending->refused && pending->generation != cluster->generation &&
                        pending->filtered_at >= cluster->refusals_stale_from;
        if (forget_all || now >= pending->filtered_at + EXPIRY_MS) {
            remove_pod(scheduler, pending);
        } else if (pending->due && now >= pending->not_before &&
                   json_array_size(due) < MAX_RETRIES_PER_TICK) {
            json_push(&due, json_loads(pending->trimmed, 0, NULL));
            pending->refused = pending->due = false;
        }
    }
    cluster->refusals_stale_from = FOREVER;
    pthread_mutex_unlock(&cluster->lock);
    request_retries(scheduler, due);
}
