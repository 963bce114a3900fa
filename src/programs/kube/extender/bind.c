/*
 * The bind verb. It assumes the pod on its host under the lock, and then sends the Binding without the lock.
 */
#include <string.h>

#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* A fetch of the pod, one of its claims and the Binding stay within the httpTimeout of kube-scheduler. */
enum { FETCH_MS = 5000, BIND_MS = 15 * 1000 };

struct bind_call {
    const char *space, *name, *uid, *node;
    struct api_path path;
    struct cycle_state cycle;
    json_t *plan; /* a string; NULL for a pod that needs none */
};

/*
 * Gives the trimmed pod that filter saw. The API server is asked if there is none, as after a restart, or if
 * kube-scheduler may have made a claim for an extended resource since.
 */
static berth_status get_pod(struct scheduler *scheduler, struct bind_call *binding, json_t **trimmed,
                            berth_error *error)
{
    json_auto_t *pod = NULL;

    pthread_mutex_lock(&scheduler->cluster.lock);
    *trimmed = pending_pod_get(scheduler, binding->uid);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    if (!*trimmed) {
        if (!api_succeeded(api_send(
                scheduler->api, (struct api_call){API_GET, binding->path.text, NULL, FETCH_MS}, &pod, error)))
            return BERTH_FAILED;
        *trimmed = pod_object_trim(pod);
    }
    if (*trimmed && strcmp(object_string(*trimmed, "metadata", "uid", NULL), binding->uid) != 0)
        return fail(error, BERTH_FAILED, "%s/%s is another pod by now", binding->space, binding->name);
    return BERTH_OK;
}

/*
 * Keeps the pod's tentative plan if that is as good as any other, so that the tentative plans of other pods
 * still fit.
 */
static berth_status place_on(struct host_info *host, struct cycle_state *cycle,
                             const struct assumed_pod *tentative, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_answer_freep)
    berth_answer *plan = tentative && tentative->host == host
                             ? plan_read(host->model->machine, tentative->plan, tentative->uid)
                             : NULL;
    CLEANUP(berth_answer_freep) berth_answer *planned = NULL;

    TRY(cycle_place(cycle, host, host->committed.state, NULL, answer, error));
    if (plan && host->committed.hash != host->tentative.hash)
        cycle_place(cycle, host, host->committed.state, plan, &planned, NULL);
    if (planned && berth_answer_status(planned) == BERTH_OK &&
        score_compare(&planned->grant.placement.score, &(*answer)->grant.placement.score, STEPS) <= 0)
        answer_replace(answer, TAKE(planned));
    return BERTH_OK;
}

static berth_status reserve(struct scheduler *scheduler, struct bind_call *binding, berth_error *error)
{
    struct cluster *cluster = &scheduler->cluster;
    struct host_info *host = host_find(cluster, binding->node, false);
    struct assumed_pod *earlier = assumed_pod_find(cluster, binding->uid);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (earlier && earlier->state > BIND_TENTATIVE && earlier->state != BIND_UNCONFIRMED)
        return fail(error, BERTH_FAILED, "the pod is being bound to %s already", earlier->host->name);
    if (earlier && earlier->state == BIND_UNCONFIRMED) {
        assumed_pod_forget(cluster, earlier);
        earlier = NULL;
    }
    TRY(host_refresh(host, error));
    TRY(host_check_agent(cluster, host, error));
    TRY(place_on(host, &binding->cycle, earlier, &answer, error));
    if (berth_answer_status(answer) != BERTH_OK) {
        assumed_pod_forget(cluster, earlier);
        return fail(error, BERTH_BUSY, "%s", berth_answer_reason(answer));
    }
    const struct assumed_pod *assumed = assumed_pod_add(cluster, host, answer, BIND_IN_FLIGHT);
    binding->plan = assumed ? json_string(assumed->plan) : NULL;
    return binding->plan ? BERTH_OK : fail_memory(error);
}

/* A list of plugins that the pod has by itself stays as it is. The gate holds such a pod back all the same.
 */
static long send_binding(struct scheduler *scheduler, const struct bind_call *binding, berth_error *error)
{
    bool requires_agent = binding->plan && !*object_string(binding->cycle.trimmed, "metadata", "annotations",
                                                           REQUIRED_PLUGINS_ANNOTATION, NULL);
    json_auto_t *body =
        json_pack("{sssss{sssss{sO*ss*}}s{ssss}}", "apiVersion", "v1", "kind", "Binding", "metadata", "name",
                  binding->name, "uid", binding->uid, "annotations", PLAN_ANNOTATION, binding->plan,
                  REQUIRED_PLUGINS_ANNOTATION, requires_agent ? "[\"berth\"]" : NULL, "target", "kind",
                  "Node", "name", binding->node);
    struct api_path path;

    api_pod_subpath(&path, binding->space, binding->name, "binding");
    if (!body) {
        error_write(error, "out of memory");
        return API_NO_REPLY;
    }
    return api_send(scheduler->api, (struct api_call){API_POST, path.text, body, BIND_MS}, NULL, error);
}

/*
 * Records the outcome of the Binding, and returns whether the pod is bound. After a conflict or no reply it
 * may be bound all the same, by this call or an earlier one.
 */
static bool finish_binding(struct scheduler *scheduler, const struct bind_call *binding, long status)
{
    struct cluster *cluster = &scheduler->cluster;
    bool ambiguous = status == API_NO_REPLY || status == API_CONFLICT || status >= 500;
    json_auto_t *pod = NULL;

    if (ambiguous)
        api_send(scheduler->api, (struct api_call){API_GET, binding->path.text, NULL, FETCH_MS}, &pod, NULL);
    const char *node = object_string(pod, "spec", "nodeName", NULL);
    bool same = strcmp(object_string(pod, "metadata", "uid", NULL), binding->uid) == 0;
    bool bound = api_succeeded(status) || (same && strcmp(node, binding->node) == 0);
    pthread_mutex_lock(&cluster->lock);
    /* The watch may have reported the pod already. */
    struct assumed_pod *assumed = assumed_pod_find(cluster, binding->uid);
    if (assumed && assumed->state == BIND_IN_FLIGHT) {
        assumed->state = api_succeeded(status) ? BIND_DONE : BIND_UNCONFIRMED;
        assumed->since = milliseconds_steady();
        if (same && *node)
            assumed_pod_observe(cluster, pod);
        else if (!bound && (!ambiguous || (pod && status == API_CONFLICT)))
            assumed_pod_forget(cluster, assumed);
    }
    if (bound)
        pending_pod_forget(scheduler, binding->uid);
    pthread_mutex_unlock(&cluster->lock);
    return bound;
}

/*
 * kube-scheduler keeps an allocation when a bind fails, and would then try no other host. A claim that is
 * this pod's alone is given back. The version makes the patch fail if it has been changed meanwhile.
 */
static void deallocate_claims(struct scheduler *scheduler, const struct bind_call *binding)
{
    const json_t *claim;
    size_t index;

    json_array_foreach (json_object_get(binding->cycle.trimmed, "claims"), index, claim) {
        const json_t *reserved = json_object_get(claim, "reserved");
        json_auto_t *patch = json_pack("{s{ss}s{snsnsn}}", "metadata", "resourceVersion",
                                       object_string(claim, "version", NULL), "status", "allocation",
                                       "reservedFor", "devices");
        struct api_path path;

        if (json_array_size(reserved) == 1 &&
            strcmp(object_string(json_array_get(reserved, 0), "uid", NULL), binding->uid) == 0 &&
            !json_object_get(claim, "extended") && claim_path(&path, binding->space, claim, "/status"))
            api_send(scheduler->api, (struct api_call){API_MERGE_PATCH, path.text, patch, FETCH_MS}, NULL,
                     NULL);
    }
}

static berth_status reserve_beside_claims(struct scheduler *scheduler, struct bind_call *binding,
                                          berth_error *error)
{
    struct cycle_state *cycle = &binding->cycle;

    if (json_object_get(cycle->trimmed, "claims"))
        TRY(claims_fetch_outcome(scheduler->api, cycle->trimmed, binding->node,
                                 milliseconds_steady() + FETCH_MS, &cycle->outcome, error));
    else
        cycle->outcome = json_array();
    cycle_lock(scheduler, cycle);
    berth_status status = reserve(scheduler, binding, error);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    if (status == BERTH_BUSY)
        deallocate_claims(scheduler, binding);
    return status;
}

static berth_status bind_pod(struct scheduler *scheduler, struct bind_call *binding, berth_error *error)
{
    json_auto_t *trimmed = NULL;

    TRY(get_pod(scheduler, binding, &trimmed, error));
    cycle_init(&binding->cycle, TAKE(trimmed));
    if (binding->cycle.status != BERTH_OK)
        return fail(error, binding->cycle.status, "%s", binding->cycle.error.message);
    if (pod_needs_grant(binding->cycle.request.pod))
        TRY(reserve_beside_claims(scheduler, binding, error));
    return finish_binding(scheduler, binding, send_binding(scheduler, binding, error)) ? BERTH_OK
                                                                                       : BERTH_FAILED;
}

static void bind_call_free(struct bind_call *binding)
{
    cycle_free(&binding->cycle);
    json_decref(binding->plan);
}

json_t *verb_bind(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    CLEANUP(bind_call_free)
    struct bind_call binding = {
        .space = object_string(call, "PodNamespace", NULL),
        .name = object_string(call, "PodName", NULL),
        .uid = object_string(call, "PodUID", NULL),
        .node = object_string(call, "Node", NULL),
    };
    berth_error why;

    if (!api_pod_path(&binding.path, binding.space, binding.name) || !api_is_name(binding.node) ||
        !word_is_name(binding.uid)) {
        error_write(error, "expected PodNamespace, PodName, PodUID and Node");
        return NULL;
    }
    berth_status status = bind_pod(scheduler, &binding, &why);
    if (status == BERTH_OK)
        scheduler->counters[COUNTER_BINDS]++;
    else
        scheduler->counters[status == BERTH_BUSY ? COUNTER_LOST_ROOM : COUNTER_FAILED_BINDS]++;
    json_t *reply = json_pack("{so}", "Error",
                              status == BERTH_OK ? json_string("") : json_sprintf("berth: %s", why.message));
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
