/*
 * The assumed pods. Their plans come from the extender's own binds, and from the Pods that the API server
 * has.
 */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "util/duration.h"

struct assumed_pod *assumed_pod_find(struct cluster *cluster, const char *uid)
{
    return map_find(&cluster->assumed_pods, uid);
}

static void assumed_pod_free(struct assumed_pod *assumed)
{
    free(assumed->uid);
    free(assumed->plan);
    free(assumed->unchecked);
    json_decref(assumed->victims);
    free(assumed);
}

void assumed_pod_forget(struct cluster *cluster, struct assumed_pod *assumed)
{
    if (!assumed)
        return;
    struct host_info *host = assumed->host;
    struct assumed_pod **link = &host->assumed_pods;
    int64_t lately = milliseconds_steady() - WATCH_LAG_MS;

    while (*link != assumed)
        link = &(*link)->next;
    *link = assumed->next;
    host->fresh_until = 0;
    /* kube-scheduler sees a pod's end for itself, but never learns of a plan that came to nothing. */
    if (assumed->state != BIND_TENTATIVE)
        cluster_invalidate_refusals(
            cluster, assumed->state == BIND_OBSERVED ? lately : assumed->since - UNCONFIRMED_MS);
    map_remove(&cluster->assumed_pods, assumed);
    map_remove(&cluster->nominations, assumed);
    assumed_pod_free(assumed);
}

/* Takes `plan`, which may be NULL after a failure. */
static struct assumed_pod *add(struct cluster *cluster, struct host_info *host, const char *uid, char *plan,
                               enum bind_state state)
{
    struct assumed_pod *assumed = calloc(1, sizeof *assumed);

    if (!assumed) {
        free(plan);
        return NULL;
    }
    *assumed = (struct assumed_pod){
        .uid = strdup(uid), .host = host, .state = state, .since = milliseconds_steady(), .plan = plan};
    if (assumed->uid && plan)
        assumed_pod_forget(cluster, assumed_pod_find(cluster, assumed->uid));
    if (!assumed->uid || !plan || !map_add(&cluster->assumed_pods, assumed)) {
        assumed_pod_free(assumed);
        return NULL;
    }
    assumed->next = host->assumed_pods;
    host->assumed_pods = assumed;
    host->fresh_until = 0;
    return assumed;
}

struct assumed_pod *assumed_pod_add(struct cluster *cluster, struct host_info *host,
                                    const berth_answer *grant, enum bind_state state)
{
    json_auto_t *json = plan_to_json(&grant->grant);
    char *plan = json ? json_dumps(json, JSON_COMPACT) : NULL;

    return add(cluster, host, berth_answer_pod(grant), plan, state);
}

/* Assumes only what the pod's own request takes within its plan, because anyone may have written the plan. */
static void check(struct cluster *cluster, struct host_info *host, json_t *trimmed, const char *plan)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = plan_check(host->model->machine, trimmed, plan);

    if (grant)
        assumed_pod_add(cluster, host, grant, BIND_OBSERVED);
    else
        assumed_pod_forget(cluster,
                           assumed_pod_find(cluster, object_string(trimmed, "metadata", "uid", NULL)));
}

void assumed_pod_observe(struct cluster *cluster, const json_t *pod)
{
    const char *uid = object_string(pod, "metadata", "uid", NULL);
    const char *plan = pod_object_annotation(pod, PLAN_ANNOTATION);
    const char *node = object_string(pod, "spec", "nodeName", NULL);
    struct assumed_pod *assumed = assumed_pod_find(cluster, uid);

    /* A pod keeps the plan that it was first seen with, so that a later edit moves nothing. */
    if (assumed && assumed->state != BIND_NOMINATED && strcmp(assumed->host->name, node) == 0 &&
        (assumed->state == BIND_OBSERVED || strcmp(assumed->plan, plan) == 0)) {
        if (assumed->state == BIND_TENTATIVE)
            assumed->host->fresh_until = 0;
        assumed->state = BIND_OBSERVED;
        assumed->since = milliseconds_steady();
        return;
    }
    assumed_pod_forget(cluster, assumed);
    if (!*plan || !*uid || !*node)
        return;
    struct host_info *host = host_find(cluster, node, true);
    json_auto_t *trimmed = host ? pod_object_trim(pod) : NULL;
    if (!trimmed)
        return;
    if (host->model)
        check(cluster, host, trimmed, plan);
    else if ((assumed = add(cluster, host, uid, strdup(plan), BIND_OBSERVED)))
        assumed->unchecked = json_dumps(trimmed, JSON_COMPACT);
}

void assumed_pods_check(struct cluster *cluster, struct host_info *host)
{
    for (struct assumed_pod *assumed = host->model ? host->assumed_pods : NULL, *next; assumed;
         assumed = next) {
        json_auto_t *trimmed = assumed->unchecked ? json_loads(assumed->unchecked, 0, NULL) : NULL;

        next = assumed->next;
        if (trimmed)
            check(cluster, host, trimmed, assumed->plan);
    }
}

void assumed_pods_expire(struct cluster *cluster, bool listed)
{
    int64_t now = milliseconds_steady();
    CLEANUP(freep) void **all = map_items(&cluster->assumed_pods);

    for (void **item = all; item && *item; item++) {
        struct assumed_pod *assumed = *item;

        if ((assumed->state == BIND_TENTATIVE && now >= assumed->since + TENTATIVE_MS) ||
            (assumed->state == BIND_UNCONFIRMED && now >= assumed->since + UNCONFIRMED_MS) ||
            (listed && assumed->state >= BIND_DONE && assumed->since < cluster->pods_listed_from))
            assumed_pod_forget(cluster, assumed);
    }
}
