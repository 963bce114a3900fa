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
    struct assumed_pod *assumed_pods;

    int64_t fresh_until;           /* until when the fields below hold */
    struct hashed_state committed; /* with the grants, and all plans but the tentative ones */
    struct hashed_state tentative; /* with those too; the same state while there are none */
    int cpus, tentative_held_cpus;
    bool drained_whole;
};

struct cluster {
    pthread_mutex_t lock;
    struct map hosts;                            /* by name */
    struct map assumed_pods;                     /* by UID */
    struct map models, sites;                    /* by their JSON text */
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
