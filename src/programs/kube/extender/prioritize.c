/* Ranking the hosts where a pod fits. */
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"

/*
 * The gap below the best placements is wide, so that it outweighs kube-scheduler's own plugins. The fullest
 * host leads by only one, so that a pod's wishes to be spread can outweigh that.
 */
enum { SCORE_FULLEST = 10, SCORE_BEST = 9, SCORE_SECOND = 4, SCORE_LEAST = 1 };

/* kube-scheduler scores every host that passes. By itself it settles for as few as this. */
enum { SHORTLIST = 100 };

struct entrant_host {
    struct host *host; /* NULL if the pod does not fit beside the offers */
    struct score score;
    int points;
};

static int compare_placements(const struct entrant_host *one, const struct entrant_host *other)
{
    return score_compare(&one->score, &other->score, STEP_DISTANCE_SUM);
}

static bool is_fuller(const struct host *one, const struct host *other)
{
    int order =
        compare((int64_t)one->hopeful_held_cpus * other->cpus, (int64_t)other->hopeful_held_cpus * one->cpus);

    return order ? order > 0 : strcmp(one->name, other->name) < 0;
}

/* Gives `points` to the best of those that have none yet, and returns one of them: with `fullest`, the
 * fullest. */
static struct entrant_host *award(struct entrant_host *entrants, size_t count, int points, bool fullest)
{
    struct entrant_host *best = NULL;

    for (struct entrant_host *entrant = entrants; entrant < entrants + count; entrant++) {
        if (!entrant->host || entrant->points)
            continue;
        int order = best ? compare_placements(entrant, best) : -1;
        if (order < 0 || (order == 0 && fullest && is_fuller(entrant->host, best->host)))
            best = entrant;
    }
    for (struct entrant_host *entrant = entrants; best && entrant < entrants + count; entrant++)
        if (entrant->host && !entrant->points &&
            (points == SCORE_LEAST || compare_placements(entrant, best) == 0))
            entrant->points = points;
    return best;
}

/* Returns the host with the most points, or NULL if the pod fits none beside the offers. */
static struct host *rank(struct scheduler *scheduler, struct question *question, const json_t *hosts,
                         struct entrant_host *entrants)
{
    struct booking *earlier = booking_find(&scheduler->cluster, question->uid);
    size_t count = json_array_size(hosts);

    if (earlier && earlier->standing == OFFERED)
        booking_drop(&scheduler->cluster, earlier);
    for (size_t i = 0; i < count; i++) {
        struct host *host = host_find(&scheduler->cluster, call_host_name(json_array_get(hosts, i)), false);
        const struct verdict_on_host *verdict = host_refresh(host, NULL) == BERTH_OK
                                                    ? question_put(scheduler, question, host, &host->hopeful)
                                                    : NULL;

        if (verdict && verdict->status == BERTH_OK)
            entrants[i] = (struct entrant_host){host, verdict->score, 0};
    }
    struct entrant_host *winner = award(entrants, count, SCORE_BEST, true);
    for (int points = SCORE_SECOND; points >= SCORE_LEAST; points--)
        award(entrants, count, points, false);
    if (!winner)
        return NULL;
    winner->points = SCORE_FULLEST;
    return winner->host;
}

json_t *shortlist(struct scheduler *scheduler, struct question *question, json_t *hosts)
{
    size_t count = json_array_size(hosts);
    struct entrant_host *entrants =
        count > SHORTLIST ? arena_array(&question->request.arena, struct entrant_host, count) : NULL;

    if (!entrants)
        return hosts;
    if (pod_needs_grant(question->request.pod))
        rank(scheduler, question, hosts, entrants);
    /* Equal hosts take turns, so that a pod's wishes to be spread meet them all in time. */
    size_t first = (size_t)scheduler->tallies[TALLY_FILTERS] * SHORTLIST % count;
    json_t *kept = json_array();
    for (int points = SCORE_FULLEST; points >= 0; points--)
        for (size_t i = 0; i < count && json_array_size(kept) < SHORTLIST; i++)
            if (entrants[(first + i) % count].points == points)
                json_push(&kept, json_incref(json_array_get(hosts, (first + i) % count)));
    json_decref(hosts);
    return kept;
}

json_t *verb_prioritize(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    const json_t *hosts = call_hosts(call, error);
    struct question question;

    if (!hosts)
        return NULL;
    json_t *reply = json_array();
    question_init(&question, pod_object_trim(json_object_get(call, "Pod")));
    struct entrant_host *entrants =
        arena_array(&question.request.arena, struct entrant_host, json_array_size(hosts));
    if (entrants && question.status == BERTH_OK && pod_needs_grant(question.request.pod)) {
        pthread_mutex_lock(&scheduler->cluster.lock);
        struct host *winner = rank(scheduler, &question, hosts, entrants);
        if (winner)
            question_offer(scheduler, &question, winner);
        pthread_mutex_unlock(&scheduler->cluster.lock);
    }
    /* Only differences count, and a host that is left out gets 0. So among like hosts, only one is named. */
    int least = SCORE_FULLEST;
    for (size_t i = 0; entrants && i < json_array_size(hosts); i++)
        least = MIN(least, entrants[i].points);
    for (size_t i = 0; entrants && i < json_array_size(hosts); i++)
        if (entrants[i].points > least)
            json_push(&reply, json_pack("{sssi}", "Host", call_host_name(json_array_get(hosts, i)), "Score",
                                        entrants[i].points - least));
    question_free(&question);
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
