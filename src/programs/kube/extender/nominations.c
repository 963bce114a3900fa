/* Keeps the room that a preemption frees for the pod that it was made for. */
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "util/duration.h"

/* kube-scheduler's longest backoff is 10 seconds. A pod that takes longer to come back has been deleted. */
enum { NOMINATED_MS = 30 * 1000 };

void nomination_add(struct cluster *cluster, struct host_info *host, const berth_answer *grant,
                    int64_t priority, json_t *victims)
{
    struct assumed_pod *assumed = assumed_pod_add(cluster, host, grant, BIND_NOMINATED);

    if (!assumed) {
        json_decref(victims);
        return;
    }
    assumed->priority = priority;
    assumed->victims = victims;
    if (!map_add(&cluster->nominations, assumed))
        assumed_pod_forget(cluster, assumed);
}

void nominations_view_as(struct cluster *cluster, const char *uid, int64_t priority)
{
    CLEANUP(freep) void **all = cluster->nominations.count ? map_items(&cluster->nominations) : NULL;

    for (void **item = all; item && *item; item++) {
        struct assumed_pod *nominated = *item;
        bool is_lifted = nominated->priority < priority || strcmp(nominated->uid, uid) == 0;

        if (is_lifted != nominated->is_lifted)
            nominated->host->fresh_until = 0;
        nominated->is_lifted = is_lifted;
    }
}

static bool awaits_victims(const struct cluster *cluster, const struct assumed_pod *nominated)
{
    const json_t *uid;
    size_t index;

    json_array_foreach (nominated->victims, index, uid) {
        const struct bound_pod *victim = map_find(&cluster->bound_pods, json_string_value(uid));

        if (victim && victim->is_terminating && !victim->is_gone)
            return true;
    }
    return false;
}

void nominations_expire(struct cluster *cluster)
{
    CLEANUP(freep) void **all = map_items(&cluster->nominations);
    int64_t now = milliseconds_steady();

    for (void **item = all; item && *item; item++) {
        struct assumed_pod *nominated = *item;

        if (awaits_victims(cluster, nominated)) {
            nominated->since = now;
        } else if (now >= nominated->since + NOMINATED_MS) {
            assumed_pod_forget(cluster, nominated);
            cluster_invalidate_refusals(cluster, 0);
        }
    }
}
