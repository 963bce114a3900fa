/* Booking a pod's room under the lock, and then binding it. */
#include <stdio.h>
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* Both together stay within the httpTimeout that kube-scheduler is set up with. */
enum { FETCH_MS = 5000, BIND_MS = 20 * 1000 };

struct order {
    const char *space, *name, *uid, *node;
    struct api_path path;
    struct question question;
    json_t *plan; /* a string; NULL for a pod that needs none */
};

/* The trimmed pod. After a restart, the API server has to tell. */
static berth_status recall(struct scheduler *scheduler, struct order *order, json_t **trimmed,
                           berth_error *error)
{
    json_t *pod;

    pthread_mutex_lock(&scheduler->cluster.lock);
    *trimmed = applicant_recall(scheduler, order->uid);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    if (!*trimmed) {
        if (!api_succeeded(api_send(
                scheduler->api, (struct api_call){API_GET, order->path.text, NULL, FETCH_MS}, &pod, error)))
            return BERTH_FAILED;
        *trimmed = pod_object_trim(pod);
        json_decref(pod);
    }
    if (*trimmed && strcmp(object_string(*trimmed, "metadata", "uid", NULL), order->uid) != 0)
        return fail(error, BERTH_FAILED, "%s/%s is another pod by now", order->space, order->name);
    return BERTH_OK;
}

/* The pod's own offer is taken where it is as good as any, so that the offers to others stay true. */
static berth_status place_on(struct host *host, struct question *question, const struct booking *offer,
                             berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep)
    berth_answer *plan =
        offer && offer->host == host ? plan_read(host->model->machine, offer->plan, offer->uid) : NULL;
    CLEANUP(berth_answer_freep) berth_answer *offered = NULL;

    TRY(question_place(question, host, host->firm.state, NULL, answer, error));
    if (plan && host->firm.hash != host->hopeful.hash)
        question_place(question, host, host->firm.state, plan, &offered, NULL);
    if (offered && berth_answer_status(offered) == BERTH_OK &&
        score_compare(&offered->grant.placement.score, &(*answer)->grant.placement.score, STEPS) <= 0)
        answer_replace(answer, TAKE(offered));
    return BERTH_OK;
}

static berth_status reserve(struct scheduler *scheduler, struct order *order, berth_error *error)
{
    struct cluster *cluster = &scheduler->cluster;
    struct host *host = host_find(cluster, order->node, false);
    struct booking *earlier = booking_find(cluster, order->uid);
    berth_answer *answer = NULL;

    if (earlier && earlier->standing != OFFERED && earlier->standing != DOUBTFUL)
        return fail(error, BERTH_FAILED, "the pod is being bound to %s already", earlier->host->name);
    if (earlier && earlier->standing == DOUBTFUL) {
        booking_drop(cluster, earlier);
        earlier = NULL;
    }
    TRY(host_refresh(host, error));
    TRY(place_on(host, &order->question, earlier, &answer, error));
    berth_status status = berth_answer_status(answer) == BERTH_OK
                              ? BERTH_OK
                              : fail(error, BERTH_BUSY, "%s", berth_answer_reason(answer));
    const struct booking *booking = status == BERTH_OK ? booking_make(cluster, host, answer, BINDING) : NULL;
    if (status == BERTH_OK && !(order->plan = booking ? json_string(booking->plan) : NULL))
        status = fail_memory(error);
    if (status == BERTH_BUSY)
        booking_drop(cluster, earlier);
    berth_answer_free(answer);
    return status;
}

static long send_binding(struct scheduler *scheduler, const struct order *order, berth_error *error)
{
    json_t *binding = json_pack("{sssss{sssss{sO*}}s{ssss}}", "apiVersion", "v1", "kind", "Binding",
                                "metadata", "name", order->name, "uid", order->uid, "annotations",
                                PLAN_ANNOTATION, order->plan, "target", "kind", "Node", "name", order->node);
    char path[sizeof order->path.text + 16];

    snprintf(path, sizeof path, "%s/binding", order->path.text);
    if (!binding)
        error_write(error, "out of memory");
    long status =
        binding ? api_send(scheduler->api, (struct api_call){API_POST, path, binding, BIND_MS}, NULL, error)
                : API_NO_REPLY;
    json_decref(binding);
    return status;
}

/* After a conflict or a silence the pod may be bound all the same, by this call or an earlier one. */
static bool settle(struct scheduler *scheduler, const struct order *order, long status)
{
    struct cluster *cluster = &scheduler->cluster;
    bool unsure = status == API_NO_REPLY || status == API_CONFLICT || status >= 500;
    json_t *pod = NULL;

    if (unsure)
        api_send(scheduler->api, (struct api_call){API_GET, order->path.text, NULL, FETCH_MS}, &pod, NULL);
    const char *node = object_string(pod, "spec", "nodeName", NULL);
    bool same = strcmp(object_string(pod, "metadata", "uid", NULL), order->uid) == 0;
    bool bound = api_succeeded(status) || (same && strcmp(node, order->node) == 0);
    pthread_mutex_lock(&cluster->lock);
    /* The watch may have had its say already. */
    struct booking *booking = booking_find(cluster, order->uid);
    if (booking && booking->standing == BINDING) {
        booking->standing = api_succeeded(status) ? BOUND : DOUBTFUL;
        booking->since = milliseconds_steady();
        if (same && *node)
            booking_observe(cluster, pod);
        else if (!bound && (!unsure || (pod && status == API_CONFLICT)))
            booking_drop(cluster, booking);
    }
    if (bound)
        applicant_forget(scheduler, order->uid);
    pthread_mutex_unlock(&cluster->lock);
    json_decref(pod);
    return bound;
}

static berth_status carry_out(struct scheduler *scheduler, struct order *order, berth_error *error)
{
    json_t *trimmed;
    berth_status status = recall(scheduler, order, &trimmed, error);

    question_init(&order->question, trimmed);
    TRY(status);
    if (order->question.status != BERTH_OK)
        return fail(error, order->question.status, "%s", order->question.error.message);
    if (pod_needs_grant(order->question.request.pod)) {
        pthread_mutex_lock(&scheduler->cluster.lock);
        status = reserve(scheduler, order, error);
        pthread_mutex_unlock(&scheduler->cluster.lock);
        TRY(status);
    }
    return settle(scheduler, order, send_binding(scheduler, order, error)) ? BERTH_OK : BERTH_FAILED;
}

json_t *verb_bind(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    struct order order = {
        .space = object_string(call, "PodNamespace", NULL),
        .name = object_string(call, "PodName", NULL),
        .uid = object_string(call, "PodUID", NULL),
        .node = object_string(call, "Node", NULL),
    };
    berth_error why;

    if (!api_pod_path(&order.path, order.space, order.name) || !api_is_name(order.node) ||
        !word_is_name(order.uid)) {
        error_write(error, "expected PodNamespace, PodName, PodUID and Node");
        return NULL;
    }
    berth_status status = carry_out(scheduler, &order, &why);
    scheduler->tallies[status == BERTH_OK     ? TALLY_BINDS
                       : status == BERTH_BUSY ? TALLY_LOST_ROOM
                                              : TALLY_FAILED_BINDS]++;
    question_free(&order.question);
    json_decref(order.plan);
    json_t *reply = json_pack("{so}", "Error",
                              status == BERTH_OK ? json_string("") : json_sprintf("berth: %s", why.message));
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
