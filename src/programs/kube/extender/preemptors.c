/* The urgent pods that only berth's rules keep off a host, and the evictions that make room for them. */
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/event.h"
#include "programs/kube/extender/preemption.h"
#include "util/doc/json.h"
#include "util/duration.h"

enum {
    VERB_MS = 1000,       /* for kube-scheduler to call the preempt verb */
    AGAIN_MS = 10 * 1000, /* nothing tells when a budget allows more */
    EXPIRY_MS = 6 * 60 * 1000,
    CALL_MS = 3000,
};

struct preemptor {
    char *uid;
    json_t *trimmed, *hosts;
    int64_t priority, added, due;
};

static void preemptor_free(struct preemptor *preemptor)
{
    free(preemptor->uid);
    json_decref(preemptor->trimmed);
    json_decref(preemptor->hosts);
    free(preemptor);
}

void preemptor_forget(struct scheduler *scheduler, const char *uid)
{
    struct preemptor *preemptor = map_find(&scheduler->preemptors, uid);

    if (!preemptor)
        return;
    map_remove(&scheduler->preemptors, preemptor);
    preemptor_free(preemptor);
}

void preemptors_free(struct scheduler *scheduler)
{
    while (scheduler->preemptors.count)
        preemptor_forget(scheduler, ((struct preemptor *)map_any(&scheduler->preemptors))->uid);
}

void preemptor_add(struct scheduler *scheduler, const struct cycle_state *cycle, json_t *hosts)
{
    const json_t *reason;
    const char *name;

    if (!json_object_size(hosts) || cycle->priority <= scheduler->cluster.least_priority ||
        strcmp(object_string(cycle->trimmed, "preemptionPolicy", NULL), "Never") == 0 ||
        map_find(&scheduler->cluster.nominations, cycle->uid))
        return;
    struct preemptor *preemptor = malloc(sizeof *preemptor);
    if (!preemptor)
        return;
    int64_t now = milliseconds_steady();
    *preemptor = (struct preemptor){
        strdup(cycle->uid), json_deep_copy(cycle->trimmed), json_array(), cycle->priority, now,
        now + VERB_MS};
    json_object_foreach (hosts, name, reason)
        json_push(&preemptor->hosts, json_string(name));
    if (!preemptor->uid || !preemptor->trimmed || !map_add(&scheduler->preemptors, preemptor))
        preemptor_free(preemptor);
}

void preemptor_search(struct scheduler *scheduler, struct victim_search *search)
{
    const struct preemptor *preemptor = map_find(&scheduler->preemptors, search->cycle->uid);
    const json_t *name;
    size_t index;

    json_array_foreach (preemptor ? preemptor->hosts : NULL, index, name)
        victim_search_host(search, json_string_value(name), NULL);
}

/* A copy of the trimmed pod, or NULL if none is due. */
static json_t *take_due(struct scheduler *scheduler)
{
    CLEANUP(freep) void **all = scheduler->preemptors.count ? map_items(&scheduler->preemptors) : NULL;
    int64_t now = milliseconds_steady();
    struct preemptor *first = NULL;

    for (void **item = all; item && *item; item++) {
        struct preemptor *preemptor = *item;

        if (now >= preemptor->added + EXPIRY_MS)
            preemptor_forget(scheduler, preemptor->uid);
        else if (now >= preemptor->due && (!first || preemptor->priority > first->priority))
            first = preemptor;
    }
    if (first)
        first->due = now + AGAIN_MS;
    return first ? json_deep_copy(first->trimmed) : NULL;
}

/* The extender watches only bound pods, so it has to ask. */
static bool is_still_pending(struct scheduler *scheduler, const struct cycle_state *cycle, bool *is_known)
{
    json_auto_t *pod = NULL;
    struct api_path path;
    long status =
        api_pod_path(&path, cycle->request.pod->space, cycle->request.pod->name)
            ? api_send(scheduler->api, (struct api_call){API_GET, path.text, NULL, CALL_MS}, &pod, NULL)
            : API_NOT_FOUND;

    *is_known = pod || status == API_NOT_FOUND;
    return strcmp(object_string(pod, "metadata", "uid", NULL), cycle->uid) == 0 &&
           !*object_string(pod, "spec", "nodeName", NULL) &&
           !*object_string(pod, "metadata", "deletionTimestamp", NULL);
}

/* With the lock: chooses and nominates. Gives an Eviction for each victim, or NULL if there is no way. */
static json_t *choose_victims(struct scheduler *scheduler, struct victim_search *search)
{
    const json_t *uid;
    size_t index;

    preemptor_search(scheduler, search);
    if (!search->best.host)
        return NULL;
    json_t *evictions = json_array();
    json_array_foreach (search->best.victims, index, uid) {
        const struct bound_pod *pod = map_find(&scheduler->cluster.bound_pods, json_string_value(uid));

        json_push(&evictions, json_pack("{sssss{ssss}s{s{ss}}}", "apiVersion", "policy/v1", "kind",
                                        "Eviction", "metadata", "namespace", pod->space, "name", pod->name,
                                        "deleteOptions", "preconditions", "uid", pod->uid));
    }
    victim_search_nominate(search);
    preemptor_forget(scheduler, search->cycle->uid);
    return evictions;
}

/* The API server has the last word on the budget. */
static bool evict(struct scheduler *scheduler, const struct cycle_state *cycle, const json_t *eviction)
{
    berth_error message;
    const struct event event = {.space = object_string(eviction, "metadata", "namespace", NULL),
                                .pod = object_string(eviction, "metadata", "name", NULL),
                                .uid = object_string(eviction, "deleteOptions", "preconditions", "uid", NULL),
                                .type = "Normal",
                                .reason = "Preempted",
                                .message = message.message};
    struct api_path path;

    if (!api_pod_subpath(&path, event.space, event.pod, "eviction"))
        return false;
    long status =
        api_send(scheduler->api, (struct api_call){API_POST, path.text, eviction, CALL_MS}, NULL, &message);
    if (!api_succeeded(status)) {
        log_line("cannot evict %s/%s: %s", event.space, event.pod, message.message);
        return status == API_NOT_FOUND;
    }
    scheduler->counters[COUNTER_EVICTIONS]++;
    pthread_mutex_lock(&scheduler->cluster.lock);
    struct bound_pod *victim = map_find(&scheduler->cluster.bound_pods, event.uid);
    if (victim)
        victim->is_terminating = true;
    pthread_mutex_unlock(&scheduler->cluster.lock);
    /* By its UID, as kube-scheduler does, since the victim's owner may have no right to know its name. */
    error_write(&message, "Preempted by pod %s, which needs its room", cycle->uid);
    log_line("evicted %s/%s for %s/%s", event.space, event.pod, cycle->request.pod->space,
             cycle->request.pod->name);
    json_auto_t *body = event_to_json(&event, &path);
    if (body)
        api_send(scheduler->api, (struct api_call){API_POST, path.text, body, CALL_MS}, NULL, NULL);
    return true;
}

void preemptors_serve(struct scheduler *scheduler)
{
    CLEANUP(cycle_free) struct cycle_state cycle = {0};
    bool is_known = false;

    pthread_mutex_lock(&scheduler->cluster.lock);
    json_t *trimmed = scheduler_unready(scheduler) ? NULL : take_due(scheduler);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    if (!trimmed)
        return;
    cycle_init(&cycle, trimmed);
    bool is_pending = cycle.status == BERTH_OK && is_still_pending(scheduler, &cycle, &is_known);
    json_auto_t *budgets = is_pending ? budgets_fetch(scheduler) : NULL;
    CLEANUP(victim_search_free)
    struct victim_search search = {&scheduler->cluster, &cycle, .budgets = budgets};
    cycle_lock(scheduler, &cycle);
    if (is_known && !is_pending)
        preemptor_forget(scheduler, cycle.uid);
    json_auto_t *evictions = budgets ? choose_victims(scheduler, &search) : NULL;
    pthread_mutex_unlock(&scheduler->cluster.lock);
    /* After a failure the nomination runs out, and the pod is tried again. */
    for (size_t i = 0;
         i < json_array_size(evictions) && evict(scheduler, &cycle, json_array_get(evictions, i)); i++)
        continue;
}
