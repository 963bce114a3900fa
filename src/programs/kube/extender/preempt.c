/*
 * The preempt verb. kube-scheduler picks victims by its own counts. For a pod that needs a grant, this
 * answers with the one host and the fewest victims that make the pod fit by berth's rules too.
 */
#include "programs/kube/extender/preemption.h"
#include "util/doc/json.h"

/* The victims of one host as an array of UIDs, whether they came as UIDs or as whole Pods. */
static json_t *uids_of(const json_t *victims)
{
    json_t *uids = json_array();
    const json_t *pod;
    size_t index;

    json_array_foreach (json_object_get(victims, "Pods"), index, pod)
        json_push(&uids,
                  json_string(json_object_get(pod, "UID") ? object_string(pod, "UID", NULL)
                                                          : object_string(pod, "metadata", "uid", NULL)));
    return uids;
}

static json_int_t violations_of(const json_t *victims)
{
    return json_integer_value(json_object_get(victims, "NumPDBViolations"));
}

static json_t *victims_to_json(const json_t *uids, json_int_t violations)
{
    json_t *pods = json_array();
    json_t *uid;
    size_t index;

    json_array_foreach (uids, index, uid)
        json_push(&pods, json_pack("{sO}", "UID", uid));
    return json_pack("{sosI}", "Pods", pods, "NumPDBViolations", violations);
}

/* A pod that needs no grant is left to kube-scheduler, but for a host where filter would refuse it. */
static json_t *keep_usable(struct scheduler *scheduler, struct cycle_state *cycle, json_t *candidates)
{
    json_t *kept = json_object();
    const json_t *victims;
    const char *name;

    json_object_foreach (candidates, name, victims) {
        struct host_info *host = host_find(&scheduler->cluster, name, false);
        json_auto_t *uids = uids_of(victims);

        if (host_refresh(host, NULL) != BERTH_OK ||
            (!host->drained_whole &&
             cycle_evaluate(scheduler, cycle, host, &host->committed)->status == BERTH_OK))
            json_put(&kept, name, victims_to_json(uids, violations_of(victims)));
    }
    return kept;
}

static json_t *keep_best(struct scheduler *scheduler, struct victim_search *search, json_t *candidates)
{
    const json_t *victims;
    const char *name;

    /* Its earlier victims are still ending. */
    if (map_find(&scheduler->cluster.nominations, search->cycle->uid))
        return json_object();
    json_object_foreach (candidates, name, victims) {
        json_auto_t *uids = uids_of(victims);

        /* kube-scheduler would break a budget where it must. */
        if (!violations_of(victims))
            victim_search_host(search, name, uids);
        victim_search_instead(search, name, uids);
    }
    const struct host_info *offered = search->best.host;
    preemptor_search(scheduler, search);
    if (!offered || offered != search->best.host || !json_array_size(search->best.victims))
        return json_object();
    victim_search_nominate(search);
    preemptor_forget(scheduler, search->cycle->uid);
    return json_pack("{so}", offered->name, victims_to_json(search->best.victims, 0));
}

json_t *verb_preempt(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    json_t *by_uid = json_object_get(call, "NodeNameToMetaVictims");
    json_t *candidates = json_is_object(by_uid) ? by_uid : json_object_get(call, "NodeNameToVictims");
    CLEANUP(cycle_free) struct cycle_state cycle = {0};

    if (!json_is_object(candidates) || !json_is_object(json_object_get(call, "Pod"))) {
        error_write(error, "expected a Pod, and NodeNameToMetaVictims or NodeNameToVictims");
        return NULL;
    }
    cycle_init(&cycle, pod_object_trim(json_object_get(call, "Pod")));
    bool needs_grant = cycle.status == BERTH_OK && pod_needs_grant(cycle.request.pod);
    json_auto_t *budgets = needs_grant ? budgets_fetch(scheduler) : NULL;
    CLEANUP(victim_search_free)
    struct victim_search search = {&scheduler->cluster, &cycle, .budgets = budgets};
    cycle_fetch_claims(scheduler, &cycle, NULL);
    cycle_lock(scheduler, &cycle);
    json_t *kept = needs_grant                ? keep_best(scheduler, &search, candidates)
                   : cycle.status == BERTH_OK ? keep_usable(scheduler, &cycle, candidates)
                                              : json_object();
    pthread_mutex_unlock(&scheduler->cluster.lock);
    json_t *reply = json_pack("{so}", "NodeNameToMetaVictims", kept);
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
