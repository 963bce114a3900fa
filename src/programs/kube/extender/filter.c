/* Which hosts a pod fits on, and why not on the others. */
#include "programs/kube/extender/scheduler.h"
#include "util/doc/json.h"

/* kube-scheduler puts every different reason in the pod's condition. */
enum { MAX_REASONS = 6 };

struct sieve {
    struct scheduler *scheduler;
    struct question question;
    json_t *passed, *busy, *never;
    struct strings reasons;
    struct host *last_passed;
};

static void refuse(struct sieve *sieve, const char *host, bool for_now, const char *reason,
                   const char *resource)
{
    bool known = reason && strings_find(&sieve->reasons, reason) != NONE;

    if (reason && !known && sieve->reasons.count < MAX_REASONS)
        known = strings_intern(&sieve->question.request.arena, &sieve->reasons, reason) != NONE;
    json_put(for_now ? &sieve->busy : &sieve->never, host,
             known
                 ? json_sprintf("berth: %s", reason)
                 : json_sprintf("berth: %s %s%s", for_now ? "too little is free" : "the host has too little",
                                resource ? "of " : "for the pod", resource ? resource : ""));
}

static bool passes(struct sieve *sieve, const char *name)
{
    struct question *question = &sieve->question;
    struct host *host = host_find(&sieve->scheduler->cluster, name, false);
    berth_error why;

    if (question->status != BERTH_OK) {
        refuse(sieve, name, false, question->error.message, NULL);
        return false;
    }
    bool usable = host_refresh(host, &why) == BERTH_OK;
    if (usable && host->drained_whole) {
        refuse(sieve, name, false, "the host is drained", NULL);
        return false;
    }
    if (!usable && pod_needs_grant(question->request.pod)) {
        refuse(sieve, name, false, why.message, NULL);
        return false;
    }
    /* Even a pod that needs no grant may have an annotation that means nothing on this host. */
    const struct verdict_on_host *verdict =
        usable ? question_put(sieve->scheduler, question, host, &host->firm) : NULL;
    if (verdict && verdict->status != BERTH_OK) {
        refuse(sieve, name, verdict->status == BERTH_BUSY || verdict->status == BERTH_UNDECIDED,
               verdict->reason, verdict->resource);
        return false;
    }
    sieve->last_passed = usable ? host : NULL;
    return true;
}

static void sift(struct sieve *sieve, json_t *hosts)
{
    struct scheduler *scheduler = sieve->scheduler;
    struct booking *earlier = booking_find(&scheduler->cluster, sieve->question.uid);
    json_t *host;
    size_t index;

    /* kube-scheduler has given up on the last try, and the pod must not stand in its own way. */
    if (earlier && (earlier->standing == OFFERED || earlier->standing == DOUBTFUL))
        booking_drop(&scheduler->cluster, earlier);
    json_array_foreach (hosts, index, host)
        if (passes(sieve, call_host_name(host)))
            json_push(&sieve->passed, json_incref(host));
    size_t count = json_array_size(sieve->passed);
    applicant_note(scheduler, &sieve->question, !count);
    scheduler->tallies[TALLY_UNSCHEDULABLE] += !count;
    /* With one host left, prioritize is not called. */
    if (count == 1 && sieve->last_passed && pod_needs_grant(sieve->question.request.pod))
        question_offer(scheduler, &sieve->question, sieve->last_passed);
    sieve->passed = shortlist(scheduler, &sieve->question, sieve->passed);
}

json_t *verb_filter(struct scheduler *scheduler, json_t *call, berth_error *error)
{
    json_t *hosts = call_hosts(call, error);

    if (!hosts)
        return NULL;
    struct sieve sieve = {
        .scheduler = scheduler, .passed = json_array(), .busy = json_object(), .never = json_object()};
    question_init(&sieve.question, pod_object_trim(json_object_get(call, "Pod")));
    scheduler->tallies[TALLY_FILTERS]++;
    pthread_mutex_lock(&scheduler->cluster.lock);
    sift(&sieve, hosts);
    pthread_mutex_unlock(&scheduler->cluster.lock);
    question_free(&sieve.question);
    json_t *reply = json_pack("{soso}", "FailedNodes", sieve.busy, "FailedAndUnresolvableNodes", sieve.never);
    if (hosts == json_object_get(call, "NodeNames"))
        json_put(&reply, "NodeNames", sieve.passed);
    else
        json_put(&reply, "Nodes", json_pack("{so}", "items", sieve.passed));
    if (!reply)
        error_write(error, "out of memory");
    return reply;
}
