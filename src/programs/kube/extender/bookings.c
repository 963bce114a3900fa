/* The plans of pods, from the scheduler's own binds and from the pods that the API server has. */
#include <stdlib.h>
#include <string.h>

#include "programs/kube/extender/cluster.h"
#include "util/duration.h"

struct booking *booking_find(struct cluster *cluster, const char *uid)
{
    return tree_find(&cluster->bookings, uid);
}

static void booking_free(struct booking *booking)
{
    free(booking->uid);
    free(booking->plan);
    free(booking->unchecked);
    free(booking);
}

void booking_drop(struct cluster *cluster, struct booking *booking)
{
    if (!booking)
        return;
    struct host *host = booking->host;
    struct booking **link = &host->bookings;
    int64_t lately = milliseconds_steady() - WATCH_LAG_MS;

    while (*link != booking)
        link = &(*link)->next;
    *link = booking->next;
    host->fresh_until = 0;
    /* kube-scheduler hears of a pod's end by itself, but never of a plan that came to nothing. */
    if (booking->standing != OFFERED)
        cluster_doubt_refusals(cluster, booking->standing == SEEN ? lately : booking->since - DOUBT_MS);
    tree_remove(&cluster->bookings, booking);
    cluster->booking_count--;
    booking_free(booking);
}

/* Takes `plan`, which may be NULL after a failure. */
static struct booking *add(struct cluster *cluster, struct host *host, const char *uid, char *plan,
                           enum standing standing)
{
    struct booking *booking = calloc(1, sizeof *booking);

    if (!booking) {
        free(plan);
        return NULL;
    }
    *booking = (struct booking){
        .uid = strdup(uid), .host = host, .standing = standing, .since = milliseconds_steady(), .plan = plan};
    if (booking->uid && plan)
        booking_drop(cluster, booking_find(cluster, booking->uid));
    if (!booking->uid || !plan || !tree_add(&cluster->bookings, booking)) {
        booking_free(booking);
        return NULL;
    }
    booking->next = host->bookings;
    host->bookings = booking;
    host->fresh_until = 0;
    cluster->booking_count++;
    return booking;
}

struct booking *booking_make(struct cluster *cluster, struct host *host, const berth_answer *grant,
                             enum standing standing)
{
    json_t *json = plan_to_json(&grant->grant);
    char *plan = json ? json_dumps(json, JSON_COMPACT) : NULL;

    json_decref(json);
    return add(cluster, host, berth_answer_pod(grant), plan, standing);
}

static void check(struct cluster *cluster, struct host *host, json_t *trimmed, const char *plan)
{
    berth_answer *grant = plan_check(host->model->machine, trimmed, plan);

    if (grant)
        booking_make(cluster, host, grant, SEEN);
    else
        booking_drop(cluster, booking_find(cluster, object_string(trimmed, "metadata", "uid", NULL)));
    berth_answer_free(grant);
}

void booking_observe(struct cluster *cluster, const json_t *pod)
{
    const char *uid = object_string(pod, "metadata", "uid", NULL);
    const char *plan = pod_object_annotation(pod, PLAN_ANNOTATION);
    const char *node = object_string(pod, "spec", "nodeName", NULL);
    struct booking *booking = booking_find(cluster, uid);

    /* The first sight of a plan stands, so that a later edit moves nothing. */
    if (booking && strcmp(booking->host->name, node) == 0 &&
        (booking->standing == SEEN || strcmp(booking->plan, plan) == 0)) {
        booking->host->fresh_until = booking->standing == OFFERED ? 0 : booking->host->fresh_until;
        booking->standing = SEEN;
        booking->since = milliseconds_steady();
        return;
    }
    booking_drop(cluster, booking);
    struct host *host = *plan && *uid && *node ? host_find(cluster, node, true) : NULL;
    json_t *trimmed = host ? pod_object_trim(pod) : NULL;
    if (trimmed && host->model)
        check(cluster, host, trimmed, plan);
    else if (trimmed && (booking = add(cluster, host, uid, strdup(plan), SEEN)))
        booking->unchecked = json_dumps(trimmed, JSON_COMPACT);
    json_decref(trimmed);
}

void bookings_check(struct cluster *cluster, struct host *host)
{
    for (struct booking *booking = host->model ? host->bookings : NULL, *next; booking; booking = next) {
        json_t *trimmed = booking->unchecked ? json_loads(booking->unchecked, 0, NULL) : NULL;

        next = booking->next;
        if (trimmed)
            check(cluster, host, trimmed, booking->plan);
        json_decref(trimmed);
    }
}

void bookings_sweep(struct cluster *cluster, bool listed)
{
    int64_t now = milliseconds_steady();
    struct arena arena = {0};

    for (void **item = tree_items(cluster->bookings, &arena); item && *item; item++) {
        struct booking *booking = *item;

        if ((booking->standing == OFFERED && now >= booking->since + OFFER_MS) ||
            (booking->standing == DOUBTFUL && now >= booking->since + DOUBT_MS) ||
            (listed && booking->standing >= BOUND && booking->since < cluster->pods_listed_from))
            booking_drop(cluster, booking);
    }
    arena_free(&arena);
}
