/* The prioritize verb: ranks the hosts where a pod fits. */
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"

/*
 * The gap below the best placements is wide, so that it outweighs kube-scheduler's own plugins. The fullest
 * host leads by only one, so that a pod's spread constraints can outweigh that lead.
 */
enum { SCORE_FULLEST = 10, SCORE_BEST = 9, SCORE_SECOND = 4, SCORE_LEAST = 1 };

/*
 * kube-scheduler scores every host that filter passes, so filter passes no more than this. kube-scheduler
 * itself settles for as few. Fewer will do where berth's order decides, but for taints and default spreading.
 */
enum { SHORTLIST = 100, SHORTLIST_WITHOUT_PREFERENCES = 10 };

struct host_score {
    struct host_info *host; /* NULL if the pod does not fit beside the tentative pods */
    struct score score;
    int points;
};

static int compare_placements(const struct host_score *one, const struct host_score *other)
{
    return score_compare(&one->score, &other->score, STEP_DISTANCE_SUM);
}

static bool is_fuller(const struct host_info *one, const struct host_info *other)
{
    int order = compare((int64_t)one->tentative_held_cpus * other->cpus,
                        (int64_t)other->tentative_held_cpus * one->cpus);

    return order ? order > 0 : strcmp(one->name, other->name) < 0;
}

/*
 * Gives `points` to the best of the hosts that have none yet, or SCORE_LEAST to all of them. Returns one of
 * the best: with `fullest`, the fullest.
 */
static struct host_score *assign_points(struct host_score *scores, size_t count, int points, bool fullest)
{
    struct host_score *best = NULL;

    for (struct host_score *scored = scores; scored < scores + count; scored++) {
        if (!scored->host || scored->points)
            continue;
        int order = best ? compare_placements(scored, best) : -1;
        if (order < 0 || (order == 0 && fullest && is_fuller(scored->host, best->host)))
            best = scored;
    }
    for (struct host_score *scored = scores; best && scored < scores + count; scored++)
        if (scored->host && !scored->points &&
            (points == SCORE_LEAST || compare_placements(scored, best) == 0))
            scored->points = points;
    return best;
}

/* Returns the host with the most points, or NULL if the pod fits on none beside the tentative pods. */
static struct host_info *rank(struct scheduler *scheduler, struct cycle_state *cycle, const json_t *hosts,
                              struct host_score *scores)
{
    struct assumed_pod *earlier = assumed_pod_find(&scheduler->cluster, cycle->uid);
    size_t count = json_array_size(hosts);

    if (earlier && earlier->state == BIND_TENTATIVE)
        assumed_pod_forget(&scheduler->cluster, earlier);
    for (size_t i = 0; i < count; i++) {
        struct host_info *host =
            host_find(&scheduler->cluster, call_host_name(json_array_get(hosts, i)), false);
        const struct fit_result *fit = host_refresh(host, NULL) == BERTH_OK
                                           ? cycle_evaluate(scheduler, cycle, host, &host->tentative)
                                           : NULL;

        if (fit && fit->status == BERTH_OK)
            scores[i] = (struct host_score){host, fit->score, 0};
    }
    struct host_score *best = assign_points(scores, count, SCORE_BEST, true);
    for (int points = SCORE_SECOND; points >= SCORE_LEAST; points--)
        assign_points(scores, count, points, false);
    if (!best)
        return NULL;
    best->points = SCORE_FULLEST;
    return best->host;
}

static bool has_preferences(const json_t *pod)
{
    const json_t *spec = json_object_get(pod, "spec");
    json_t *affinity = json_object_get(spec, "affinity");
    const json_t *terms;
    const char *kind;

    json_object_foreach (affinity, kind, terms)
        if (json_object_get(terms, "preferredDuringSchedulingIgnoredDuringExecution"))
            return true;
    return json_object_get(spec, "topologySpreadConstraints");
}

json_t *shortlist(struct scheduler *scheduler, struct cycle_state *cycle, const json_t *pod, json_t *hosts)
{
    size_t count = json_array_size(hosts);
    bool is_ranked = count && pod_needs_grant(cycle->request.pod);
    size_t most = is_ranked && !has_preferences(pod) ? SHORTLIST_WITHOUT_PREFERENCES : SHORTLIST;
    struct host_score *scores =
        count > SHORTLIST ? arena_array(&cycle->request.arena, struct host_score, count) : NULL;

    if (!scores)
        return hosts;
    if (is_ranked)
        rank(scheduler, cycle, hosts, scores);
    /* Equal hosts take turns, so that in time a pod's spread constraints can choose any of them. */
    size_t first = (size_t)scheduler->counters[COUNTER_FILTERS] * most % count;
    json_t *kept = json_array();
    for (int points = SCORE_FULLEST; points >= 0; points--)
        for (size_t i = 0; i < count && json_array_size(kept) < most; i++)
            if (scores[(first + i) % count].points == points)
                json_push(&kept, json_incref(json_array_get(hosts, (first + i) % count)));
    json_decref(hosts);
    return kept;
}

json_t *verb_prioritize(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    const json_t *hosts = call_hosts(call, error);
    CLEANUP(cycle_free) struct cycle_state cycle = {0};

    if (!hosts)
        return NULL;
    json_t *reply = json_array();
    cycle_init(&cycle, pod_object_trim(json_object_get(call, "Pod")));
    struct host_score *scores = arena_array(&cycle.request.arena, struct host_score, json_array_size(hosts));
    if (scores && cycle.status == BERTH_OK && pod_needs_grant(cycle.request.pod) &&
        cycle_fetch_claims(scheduler, &cycle, NULL) == BERTH_OK) {
        cycle_lock(scheduler, &cycle);
        struct host_info *best = rank(scheduler, &cycle, hosts, scores);
        if (best)
            cycle_assume_tentative(scheduler, &cycle, best);
        pthread_mutex_unlock(&scheduler->cluster.lock);
    }
    /* Only differences count, and a host that is left out gets 0. So among like hosts, only one is named. */
    int least = SCORE_FULLEST;
    for (size_t i = 0; scores && i < json_array_size(hosts); i++)
        least = MIN(least, scores[i].points);
    for (size_t i = 0; scores && i < json_array_size(hosts); i++)
        if (scores[i].points > least)
            json_push(&reply, json_pack("{sssi}", "Host", call_host_name(json_array_get(hosts, i)), "Score",
                                        scores[i].points - least));
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
