/*
 * berth-kube scheduler, an extender of kube-scheduler. It serves four verbs: filter drops the hosts where a
 * pod does not fit, prioritize ranks the rest, preempt improves a choice of victims, and bind assumes the pod
 * on its host and binds it with its plan.
 */
#pragma once

#include "programs/kube/client/http.h"
#include "programs/kube/client/watch.h"
#include "programs/kube/extender/cluster.h"

/* The result of trying a pod on a host. */
struct fit_result {
    uint64_t key;
    berth_status status; /* as of an answer, or BERTH_INVALID */
    struct score score;
    char *reason, *resource; /* may be NULL */
};

enum { FIT_CACHE_SIZE = 1 << 16 };

/* Takes an array of FIT_CACHE_SIZE results, or NULL. */
void fit_cache_free(struct fit_result *fit_cache);

enum scheduler_counter {
    COUNTER_FILTERS,
    COUNTER_UNSCHEDULABLE,
    COUNTER_BINDS,
    COUNTER_LOST_ROOM,
    COUNTER_FAILED_BINDS,
    COUNTER_RETRIES,
    COUNTER_EVICTIONS,
    COUNTERS
};

struct scheduler {
    struct api *api;
    struct watcher *nodes;
    struct watcher *_Atomic pods;
    struct watcher *_Atomic dra[DRA_COLLECTIONS]; /* NULL while the cluster is not known to have DRA */
    int64_t probe_after;                          /* when to ask that again */
    _Atomic bool nodes_listed, pods_listed, has_probed;
    _Atomic int64_t counters[COUNTERS];
    _Atomic size_t values_held; /* of the calls that are being served */
    int resumptions;            /* of both watchers, when last looked at */

    struct cluster cluster;  /* its lock covers what follows too */
    struct map pending_pods; /* by UID */
    struct map preemptors;   /* by UID; see preemption.h */
    /*
     * Results by the pod's shape and the host's state, since replicas are tried on like hosts again and
     * again. Each key has one slot, and replaces what is there.
     */
    struct fit_result *fit_cache;
};

/* The context of both is the scheduler. The first gives the reason why no call can be served, or NULL. */
const char *scheduler_unready(void *context);
http_handler calls_serve;

/* A pod that kube-scheduler asks about, for the length of one call. */
struct cycle_state {
    json_t *trimmed;
    const char *uid;
    uint64_t shape;
    int64_t priority;
    berth_request request;
    struct pod *pod;             /* the request's */
    const struct dra_cache *dra; /* NULL unless DRA may give devices to a pod that needs a grant */
    json_t *outcome;             /* what DRA has given it, if that has been looked up for a bind; else NULL */
    berth_job *job;              /* the request, compiled for the model that was last tried; or NULL */
    uint64_t job_model;          /* that model's serial */
    berth_status status;         /* of reading the pod */
    berth_error error;
};

/* Takes over `trimmed`, which may be NULL after a failure. */
void cycle_init(struct cycle_state *cycle, json_t *trimmed);
void cycle_free(struct cycle_state *cycle);

/* Before the lock: looks up the claims of a pod that needs a grant. */
berth_status cycle_fetch_claims(struct scheduler *scheduler, struct cycle_state *cycle, berth_error *error);

/* Takes the lock, and has the hosts' states show the nominations that this pod has to respect. */
void cycle_lock(struct scheduler *scheduler, struct cycle_state *cycle);

/* With the lock: places the pod in a state of this host, within `plan` unless that is NULL. Where DRA has yet
 * to pick devices, it gives the worst of the answers. */
berth_status cycle_place(struct cycle_state *cycle, const struct host_info *host, const berth_state *state,
                         const berth_answer *plan, berth_answer **answer, berth_error *error);

/* With the lock: tries the pod in one of the host's two states. The result is valid until the next call. */
const struct fit_result *cycle_evaluate(struct scheduler *scheduler, struct cycle_state *cycle,
                                        const struct host_info *host, const struct hashed_state *view);

/*
 * With the lock, on a refreshed host: assumes the pod there tentatively, so that the next pods rank hosts
 * without its likely place.
 */
void cycle_assume_tentative(struct scheduler *scheduler, struct cycle_state *cycle, struct host_info *host);

/*
 * Pending pods have been through filter and are not yet bound. They are kept because bind is told only a
 * pod's name. One that DRA concerns is not given back, as its status changes. These three need the lock.
 */
void pending_pod_add(struct scheduler *scheduler, const struct cycle_state *cycle, bool refused);
json_t *pending_pod_get(struct scheduler *scheduler, const char *uid);
void pending_pod_forget(struct scheduler *scheduler, const char *uid);

/*
 * Without the lock: forgets the pending pods that have expired, and has kube-scheduler retry those whose
 * refusal may be out of date.
 */
void pending_pods_sweep(struct scheduler *scheduler, bool forget_all);

/* Each gives its reply, or NULL with the reason. */
typedef json_t *verb(struct scheduler *scheduler, json_t *call, berth_error *error);
verb verb_filter, verb_prioritize, verb_preempt, verb_bind;

/*
 * The hosts of a filter or prioritize call, as names or as whole Nodes. NULL, with the reason, if the call is
 * malformed.
 */
json_t *call_hosts(const json_t *call, berth_error *error);
const char *call_host_name(const json_t *host);

/* With the lock: takes the hosts where a pod fits, and returns the best of them. NULL on failure. */
json_t *shortlist(struct scheduler *scheduler, struct cycle_state *cycle, const json_t *pod, json_t *hosts);
