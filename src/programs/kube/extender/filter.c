/* The filter verb: which hosts a pod fits on, and why not on the others. */
#include "programs/kube/extender/preemption.h"
#include "util/doc/json.h"

/*
 * kube-scheduler puts every different reason in the pod's condition, so further ones get a general wording.
 */
enum { MAX_REASONS = 6 };

struct filter_call {
    struct scheduler *scheduler;
    struct cycle_state cycle;
    json_t *passed, *busy, *never;
    struct strings reasons;
    struct host_info *last_passed;
};

static void refuse(struct filter_call *filter, const char *host, bool for_now, const char *reason,
                   const char *resource)
{
    bool known = reason && strings_find(&filter->reasons, reason) != NONE;

    if (reason && !known && filter->reasons.count < MAX_REASONS)
        known = strings_intern(&filter->cycle.request.arena, &filter->reasons, reason) != NONE;
    json_put(for_now ? &filter->busy : &filter->never, host,
             known
                 ? json_sprintf("berth: %s", reason)
                 : json_sprintf("berth: %s %s%s", for_now ? "too little is free" : "the host has too little",
                                resource ? "of " : "for the pod", resource ? resource : ""));
}

static bool passes(struct filter_call *filter, const char *name)
{
    struct cycle_state *cycle = &filter->cycle;
    struct host_info *host = host_find(&filter->scheduler->cluster, name, false);
    berth_error why;

    if (cycle->status != BERTH_OK) {
        refuse(filter, name, false, cycle->error.message, NULL);
        return false;
    }
    bool usable = host_refresh(host, &why) == BERTH_OK;
    if (usable && host->drained_whole) {
        refuse(filter, name, false, "the host is drained", NULL);
        return false;
    }
    if (pod_needs_grant(cycle->request.pod) &&
        (!usable || host_check_agent(&filter->scheduler->cluster, host, &why) != BERTH_OK)) {
        refuse(filter, name, false, why.message, NULL);
        return false;
    }
    /* Even a pod that needs no grant may have an annotation that means nothing on this host. */
    const struct fit_result *fit =
        usable ? cycle_evaluate(filter->scheduler, cycle, host, &host->committed) : NULL;
    if (fit && fit->status != BERTH_OK) {
        refuse(filter, name, fit->status == BERTH_BUSY || fit->status == BERTH_UNDECIDED, fit->reason,
               fit->resource);
        return false;
    }
    filter->last_passed = usable ? host : NULL;
    return true;
}

static void filter_hosts(struct filter_call *filter, const json_t *pod, json_t *hosts)
{
    struct scheduler *scheduler = filter->scheduler;
    struct assumed_pod *earlier = assumed_pod_find(&scheduler->cluster, filter->cycle.uid);
    json_t *host;
    size_t index;

    /* kube-scheduler has given up on the last cycle, whose plan must not stand in the pod's own way. */
    if (earlier && (earlier->state == BIND_TENTATIVE || earlier->state == BIND_UNCONFIRMED))
        assumed_pod_forget(&scheduler->cluster, earlier);
    json_array_foreach (hosts, index, host)
        if (passes(filter, call_host_name(host)))
            json_push(&filter->passed, json_incref(host));
    size_t count = json_array_size(filter->passed);
    pending_pod_add(scheduler, &filter->cycle, !count);
    preemptor_forget(scheduler, filter->cycle.uid);
    if (!count)
        preemptor_add(scheduler, &filter->cycle, filter->busy);
    scheduler->counters[COUNTER_UNSCHEDULABLE] += !count;
    /* With one host left, prioritize is not called. */
    if (count == 1 && filter->last_passed && pod_needs_grant(filter->cycle.request.pod))
        cycle_assume_tentative(scheduler, &filter->cycle, filter->last_passed);
    filter->passed = shortlist(scheduler, &filter->cycle, pod, filter->passed);
}

/* The three lists go into the reply. */
static void filter_call_free(struct filter_call *filter)
{
    cycle_free(&filter->cycle);
}

json_t *verb_filter(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    json_t *hosts = call_hosts(call, error);

    if (!hosts)
        return NULL;
    CLEANUP(filter_call_free) struct filter_call filter = {.scheduler = scheduler};
    cycle_init(&filter.cycle, pod_object_trim(json_object_get(call, "Pod")));
    scheduler->counters[COUNTER_FILTERS]++;
    if (cycle_fetch_claims(scheduler, &filter.cycle, error) != BERTH_OK)
        return NULL;
    filter.passed = json_array();
    filter.busy = json_object();
    filter.never = json_object();
    cycle_lock(scheduler, &filter.cycle);
    filter_hosts(&filter, json_object_get(call, "Pod"), hosts);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    json_t *reply =
        json_pack("{soso}", "FailedNodes", filter.busy, "FailedAndUnresolvableNodes", filter.never);
    if (hosts == json_object_get(call, "NodeNames"))
        json_put(&reply, "NodeNames", filter.passed);
    else
        json_put(&reply, "Nodes", json_pack("{so}", "items", filter.passed));
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
