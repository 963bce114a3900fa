/*
 * The extender's cache of the cluster: what each agent has published, and the assumed pods.
 *
 * An assumed pod is one that the extender has planned onto a host. Its plan counts as taken until that host's
 * agent publishes the pod's grant, and the grant then counts in its place. So no two binds are promised the
 * same CPUs.
 *
 * Grants and plans are kept as JSON, which is a twentieth of their size as structs. Every function needs the
 * lock.
 */
#pragma once

#include <pthread.h>

#include "model/alloc/state.h"
#include "programs/kube/extender/dra_cache.h"
#include "programs/kube/map.h"
#include "programs/kube/plan.h"
#include "programs/kube/pod_object.h"
#include "solver/compile.h"

/* A machine with its site's rules. Hosts that publish the same berth/machine have the same model. */
struct host_model {
    char *text;
    int references;
    uint64_t serial;
    struct site_rules *site;
    berth_machine *machine;
};

enum bind_state {
    BIND_NOMINATED,   /* it has preempted pods here, and their room is kept from pods of no higher priority */
    BIND_TENTATIVE,   /* expected here, as an "offer"; it only steers other pods away */
    BIND_IN_FLIGHT,   /* the Binding has been sent */
    BIND_UNCONFIRMED, /* the API server did not say whether the Binding took effect */
    BIND_DONE,        /* the API server has accepted the Binding */
    BIND_OBSERVED,    /* the pod has come back through the watch */
};

struct assumed_pod {
    char *uid;
    struct host_info *host;
    struct assumed_pod *next; /* of its host */
    enum bind_state state;
    int64_t since; /* when it entered that state, or was last observed */
    char *plan;
    char *unchecked; /* the trimmed pod, if its plan awaits a check until the host has a model */

    /* Of a nomination. */
    int64_t priority;
    json_t *victims; /* an array of UIDs */
    bool is_lifted;  /* the pod that is being scheduled may use its room */
};

/* Any pod that is bound and has not ended. Its strings follow it in the same block. */
struct bound_pod {
    const char *uid, *space, *name;
    const char *labels; /* as JSON; only of a pod that has a plan, a grant or devices, and else NULL */
    int64_t priority;
    int64_t cpu, memory; /* its requests, in thousandths and in bytes */
    int64_t seen;
    bool is_ready, is_terminating;
    bool is_gone; /* the record stays a while, since the pod's grant may outlast the pod */
};

/* A state, and a hash that is equal for states in which a pod places alike. */
struct hashed_state {
    berth_state *state;
    uint64_t hash;
};

struct host_info {
    char *name;
    int64_t seen;             /* when its Node was last observed; 0 if only pods name it */
    struct host_model *model; /* may be NULL */
    char *fault;              /* why its annotations cannot be used, or NULL */
    char *published;          /* its berth/grants; may be NULL */
    char *agent;              /* from that, the UID of its agent's pod; may be NULL */
    char *unready;            /* and why it takes no pod that needs a grant; may be NULL */
    struct assumed_pod *assumed_pods;

    int64_t fresh_until;           /* until when the fields below hold */
    struct hashed_state committed; /* with the grants, and all plans but the tentative ones */
    struct hashed_state tentative; /* with those too; the same state while there are none */
    int cpus, tentative_held_cpus;
    bool drained_whole;
};

struct cluster {
    pthread_mutex_t lock;
    struct map hosts;         /* by name */
    struct map assumed_pods;  /* by UID */
    struct map nominations;   /* those of the assumed pods that are nominated */
    struct map bound_pods;    /* by UID */
    int64_t least_priority;   /* no pod with a plan or a grant has a lower one */
    struct map models, sites; /* by their JSON text */
    struct dra_cache dra;
    uint64_t serial;                             /* of the last model */
    int64_t nodes_listed_from, pods_listed_from; /* when the last list of each began */
    /* A pod that was refused at or after this moment may fit by now. FOREVER if nothing has changed. */
    int64_t refusals_stale_from;
    uint64_t generation; /* counts the changes, so that a refusal can tell whether one came after it */
};

void cluster_free(struct cluster *cluster);

/* The most that this process's watch lags behind kube-scheduler's, while both work. */
enum { WATCH_LAG_MS = 5000 };

/* Notes that the pods which were refused at or after this moment may fit by now. */
void cluster_invalidate_refusals(struct cluster *cluster, int64_t from);

/* ---- Models ---- */

berth_status model_acquire(struct cluster *cluster, const char *text, struct host_model **model,
                           berth_error *error);
void model_release(struct cluster *cluster, struct host_model *model);

/* ---- Hosts ---- */

/* NULL if there is none, or with `create` if memory ran out. */
struct host_info *host_find(struct cluster *cluster, const char *name, bool create);
void host_observe(struct cluster *cluster, const json_t *node);

/* For a Node that is gone. The host stays in the cache while it has assumed pods. */
void host_forget(struct cluster *cluster, struct host_info *host);
void hosts_forget_unlisted(struct cluster *cluster);

/* Brings its two states up to date. Fails with the reason if the host cannot be used, or is NULL. */
berth_status host_refresh(struct host_info *host, berth_error *error);

/* Fails with the reason unless the agent of a refreshed host is there to give a grant. */
berth_status host_check_agent(const struct cluster *cluster, const struct host_info *host,
                              berth_error *error);

/* The grants and plans of the pods on a refreshed host, as an array of answers. NULL on failure. */
json_t *host_holdings(const struct host_info *host);

/* What would be free on a refreshed host once these pods have gone. NULL on failure. */
berth_state *host_state_without(const struct host_info *host, const struct strings *pods);

/* ---- Assumed pods ---- */

enum { TENTATIVE_MS = 5000, UNCONFIRMED_MS = 60 * 1000 };

struct assumed_pod *assumed_pod_find(struct cluster *cluster, const char *uid);

/* Replaces any earlier plan of the same pod. NULL if memory ran out. */
struct assumed_pod *assumed_pod_add(struct cluster *cluster, struct host_info *host,
                                    const berth_answer *grant, enum bind_state state);
void assumed_pod_forget(struct cluster *cluster, struct assumed_pod *assumed);

/* Takes in a Pod from the API server that is bound and has not ended. */
void assumed_pod_observe(struct cluster *cluster, const json_t *pod);

/* Checks the plans that arrived before their host's model did. */
void assumed_pods_check(struct cluster *cluster, struct host_info *host);

/*
 * Forgets the tentative and unconfirmed pods that have timed out. With `listed`, it also forgets the bound
 * pods that the last list lacked.
 */
void assumed_pods_expire(struct cluster *cluster, bool listed);

/* ---- Nominations ---- */

/* Keeps the room of `grant` for its pod, while the victims end. Takes `victims`. */
void nomination_add(struct cluster *cluster, struct host_info *host, const berth_answer *grant,
                    int64_t priority, json_t *victims);

/* Before a pod is tried anywhere: lifts its own nomination and those of lesser pods, and no others. */
void nominations_view_as(struct cluster *cluster, const char *uid, int64_t priority);

/* Forgets those whose victims have been gone for a while. */
void nominations_expire(struct cluster *cluster);

/* ---- Bound pods ---- */

/* The caller frees it. NULL on failure. */
struct bound_pod *bound_pod_new(const json_t *pod);
void bound_pod_observe(struct cluster *cluster, const json_t *pod);
void bound_pod_remove(struct cluster *cluster, const char *uid);

/* Forgets those that have long been gone. With `listed`, it also removes those that the last list lacked. */
void bound_pods_expire(struct cluster *cluster, bool listed);
void bound_pods_free(struct cluster *cluster);
