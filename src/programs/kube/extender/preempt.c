/*
 * The preempt verb. kube-scheduler picks victims by its own counts, and this keeps it from evicting them on a
 * host where the pod still would not fit.
 */
#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"

/* The victims of one host, whether they came as UIDs or as whole Pods. NULL on failure. */
static json_t *name_victims(const json_t *victims, struct arena *arena, struct strings *uids)
{
    json_t *pods = json_array();
    const json_t *pod;
    size_t index;

    json_array_foreach (json_object_get(victims, "Pods"), index, pod) {
        const char *uid = json_object_get(pod, "UID") ? object_string(pod, "UID", NULL)
                                                      : object_string(pod, "metadata", "uid", NULL);

        strings_add(arena, uids, uid);
        json_push(&pods, json_pack("{ss}", "UID", uid));
    }
    return json_pack("{sosI}", "Pods", pods, "NumPDBViolations",
                     json_integer_value(json_object_get(victims, "NumPDBViolations")));
}

static bool would_fit(struct cycle_state *cycle, struct host_info *host, const struct strings *victims)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    CLEANUP(berth_state_freep) berth_state *state = NULL;

    if (cycle->status != BERTH_OK)
        return false;
    if (host_refresh(host, NULL) != BERTH_OK)
        return !pod_needs_grant(cycle->request.pod);
    return !host->drained_whole && (state = host_state_without(host, victims)) &&
           cycle_place(cycle, host, state, NULL, &answer, NULL) == BERTH_OK &&
           berth_answer_status(answer) == BERTH_OK;
}

json_t *verb_preempt(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    json_t *by_uid = json_object_get(call, "NodeNameToMetaVictims");
    json_t *candidates = json_is_object(by_uid) ? by_uid : json_object_get(call, "NodeNameToVictims");
    CLEANUP(cycle_free) struct cycle_state cycle = {0};
    const json_t *victims;
    const char *name;

    if (!json_is_object(candidates) || !json_is_object(json_object_get(call, "Pod"))) {
        error_write(error, "expected a Pod, and NodeNameToMetaVictims or NodeNameToVictims");
        return NULL;
    }
    json_t *kept = json_object();
    cycle_init(&cycle, pod_object_trim(json_object_get(call, "Pod")));
    pthread_mutex_lock(&scheduler->cluster.lock);
    json_object_foreach (candidates, name, victims) {
        struct strings uids = {0};
        json_auto_t *named = name_victims(victims, &cycle.request.arena, &uids);

        if (would_fit(&cycle, host_find(&scheduler->cluster, name, false), &uids))
            json_put(&kept, name, TAKE(named));
    }
    pthread_mutex_unlock(&scheduler->cluster.lock);
    json_t *reply = json_pack("{so}", "NodeNameToMetaVictims", kept);
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
