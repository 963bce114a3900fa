/*
 * The scheduler's picture of the cluster: what each agent has published, and the plans of pods that no agent
 * has placed yet. Grants are kept as their JSON, which is a twentieth of their size as structs. Every
 * function needs the lock.
 */
#pragma once

#include <pthread.h>

#include "model/alloc/state.h"
#include "programs/kube/map.h"
#include "programs/kube/plan.h"
#include "programs/kube/pod_object.h"
#include "solver/compile.h"

/* A machine with its site's rules, which all hosts that publish the same share. */
struct host_model {
    char *text;
    int references;
    uint64_t serial;
    struct site_rules *site;
    berth_machine *machine;
};

enum bind_state {
    BIND_TENTATIVE,   /* prioritize expects the pod here; it only steers other pods away */
    BIND_IN_FLIGHT,   /* the Binding is on its way */
    BIND_UNCONFIRMED, /* the API server did not say whether it took */
    BIND_DONE,
    BIND_OBSERVED, /* the pod has come back through the watch */
};

struct assumed_pod {
    char *uid;
    struct host_info *host;
    struct assumed_pod *next; /* of its host */
    enum bind_state state;
    int64_t since; /* that standing, or its last sighting */
    char *plan;
    char *unchecked; /* the trimmed pod, while its plan cannot be checked for want of a model; else NULL */
};

/* What is free, and a hash that is equal where that is equal. */
struct hashed_state {
    berth_state *state;
    uint64_t hash;
};

struct host_info {
    char *name;
    int64_t seen;             /* 0 if only pods name it */
    struct host_model *model; /* may be NULL, and `trouble` then says why */
    char *fault;
    char *published; /* may be NULL */
    struct assumed_pod *assumed_pods;

    int64_t fresh_until; /* of what follows */
    struct hashed_state committed,
        tentative; /* without the offers, and with them; one state while there are none */
    int cpus, tentative_held_cpus;
    bool drained_whole;
};

struct cluster {
    pthread_mutex_t lock;
    struct map hosts;         /* by name */
    struct map assumed_pods;  /* by UID */
    struct map models, sites; /* by their JSON text */
    uint64_t serial;
    int64_t nodes_listed_from, pods_listed_from;
    /* Pods that were refused from this moment on may fit by now; FOREVER if nothing has changed. */
    int64_t refusals_stale_from;
    uint64_t generation; /* counts the changes, since one casts no doubt on a refusal that came after it */
};

void cluster_free(struct cluster *cluster);

/* The watch is behind kube-scheduler's own by at most this, while both work. */
enum { WATCH_LAG_MS = 5000 };
void cluster_invalidate_refusals(struct cluster *cluster, int64_t from);

/* ---- Models ---- */

berth_status model_acquire(struct cluster *cluster, const char *text, struct host_model **model,
                           berth_error *error);
void model_release(struct cluster *cluster, struct host_model *model);

/* ---- Hosts ---- */

/* NULL if there is none, or with `create` if memory ran out. */
struct host_info *host_find(struct cluster *cluster, const char *name, bool create);
void host_observe(struct cluster *cluster, const json_t *node);

/* For a Node that is gone. The host itself stays while it has bookings. */
void host_forget(struct cluster *cluster, struct host_info *host);
void hosts_forget_unlisted(struct cluster *cluster);

/* Brings the rooms up to date. Fails if the host cannot be used, and says why. `host` may be NULL. */
berth_status host_refresh(struct host_info *host, berth_error *error);

/* What would be free on a refreshed host once these pods have gone. NULL on failure. */
berth_state *host_state_without(const struct host_info *host, const struct strings *pods);

/* ---- Bookings ---- */

enum { TENTATIVE_MS = 5000, UNCONFIRMED_MS = 60 * 1000 };

struct assumed_pod *assumed_pod_find(struct cluster *cluster, const char *uid);

/* In place of any that the pod has. NULL if memory ran out. */
struct assumed_pod *assumed_pod_add(struct cluster *cluster, struct host_info *host,
                                    const berth_answer *grant, enum bind_state state);
void assumed_pod_forget(struct cluster *cluster, struct assumed_pod *assumed);

/* For a pod that is bound and has not ended. */
void assumed_pod_observe(struct cluster *cluster, const json_t *pod);

/* Checks the plans that came before their host's model. */
void assumed_pods_check(struct cluster *cluster, struct host_info *host);

/* Drops offers and doubts that have run out, and with `listed` those of pods that the last list lacked. */
void assumed_pods_expire(struct cluster *cluster, bool listed);
