/*
 * The agent keeps its grants in the host's ledger, and learns all else anew at each start: pods from the API
 * server, containers from the runtime, and devices from the kubelet. One lock covers all of it.
 */
#pragma once

#include <pthread.h>

#include "ledger/ledger.h"
#include "programs/kube/agent/hardware.h"
#include "programs/kube/client/watch.h"
#include "programs/kube/map.h"
#include "programs/kube/nri/nri.h"
#include "programs/kube/options.h"
#include "programs/kube/pod_object.h"

/* ---- Containers that the runtime has, and that have not stopped ---- */

struct container {
    struct arena arena;
    struct container *next;
    const char *id, *sandbox_id, *pod_uid, *name;
    const char *cgroup;           /* may be NULL */
    bool is_static;               /* of a pod that the API server does not rule */
    json_t *synthetic_pod;        /* a trimmed pod of this container alone, from what the runtime knows */
    const char *space, *pod_name; /* borrowed from the synthetic pod */
    char *last_refusal; /* the last reason that was announced while its pod was not cached; may be NULL */

    char *cpus, *mems; /* as the runtime has them */
    bool unthrottled;
    bool needs_no_grant; /* once that is certain */
    bool awaits_pod;     /* while it may need a grant, and its pod is not known */
};

enum agent_counter { COUNTER_PLACED, COUNTER_OFF_PLAN, COUNTER_REFUSED, COUNTER_CONNECTIONS, COUNTERS };

struct agent {
    pthread_mutex_t lock;
    const struct options *options;
    const char *node;
    struct hardware hardware;
    berth_ledger *ledger;
    berth_snapshot *snapshot; /* empty while the ledger cannot be read */
    bool has_snapshot;

    struct container *containers;
    struct map sandboxes; /* by id */
    bool synchronized;    /* on this connection */
    bool validates;

    struct api *api; /* these three are NULL without an API server */
    struct watcher *watcher;
    struct workqueue *workqueue;
    struct map pod_cache;    /* of struct cached_pod */
    int64_t list_generation; /* counts the lists that the watcher has begun */
    bool listed;
    int wake; /* an eventfd, for news from the watcher */

    struct idset isolated;
    int64_t irqs_moved_at;
    int64_t counters[COUNTERS];
    berth_error last_logged; /* the last that was logged */
};

/* In place of any with that id. NULL if memory ran out. */
struct container *container_add(struct agent *agent, const struct nri_pod *pod,
                                const struct nri_container *reported);
struct container *container_find(const struct agent *agent, const char *id);
void container_remove(struct agent *agent, struct container *container);

/* Removes the containers of one sandbox, or all containers if `sandbox_id` is NULL. */
void containers_remove(struct agent *agent, const char *sandbox_id);

/* ---- The runtime's pod sandboxes (sandboxes.c) ---- */

bool sandbox_is_static(const struct nri_pod *pod);

/* Does nothing if the sandbox is known already. */
void sandbox_add(struct agent *agent, const struct nri_pod *pod);

/* From now on the sandbox counts as gone once this cgroup is. */
void sandbox_set_cgroup(struct agent *agent, const char *id, const char *cgroup);

/* Removes one sandbox, or all if `id` is NULL. Their containers go too. */
void sandboxes_remove(struct agent *agent, const char *id);

/* Whether the runtime has a sandbox of this pod; with `static_only`, one of a static pod. */
bool sandbox_exists(const struct agent *agent, const char *uid, bool static_only);

/* ---- The pods that the API server has bound to this host (pod_cache.c) ---- */

struct cached_pod {
    char *uid;     /* as the runtime knows it: for a mirror pod, the hash of the static pod */
    char *api_uid; /* as the API server knows it */
    char *plan;    /* its berth/plan when it was first seen; "" if it had none */

    /* These follow the API server. */
    json_t *trimmed;          /* with `uid` for its UID */
    const char *space, *name; /* borrowed from `trimmed` */
    char *created;            /* RFC 3339, so that the order of the strings is that of time */
    char *placement;          /* its berth/placement; "" if it has none */
    bool terminating;
    int64_t list_generation; /* the agent's, when the pod was last seen */

    char *last_refusal;     /* the last reason that was announced; may be NULL */
    int64_t annotate_after; /* the earliest moment to send its berth/placement again */
};

extern const struct watch_hooks pod_cache_hooks;

/* The container's pod, or NULL. With `fetch`, asks the API server for a pod that the watch has yet to bring.
 */
struct cached_pod *pod_cache_find(struct agent *agent, const struct container *container, bool fetch);
void pod_cache_clear(struct agent *agent);

/* ---- Grants ---- */

/* Reads the ledger again. After a failure the snapshot is empty. */
berth_status agent_read_ledger(struct agent *agent, berth_error *error);

bool grant_is_for_pod(const struct grant *grant, const char *uid);

/* What the grant gives this container. NULL if it is another pod's grant, or does not list the container. */
const struct container_alloc *grant_find_container(const struct grant *grant,
                                                   const struct container *container);

/* Whether any of the snapshot's grants is for the pod with this UID. */
bool pod_has_grant(const berth_snapshot *snapshot, const char *uid);

/* Reads the ledger again, and the hardware if it is time to. */
berth_status agent_refresh(struct agent *agent, berth_error *error);

/* NULL if the container has none. `grant` may be NULL. */
const struct container_alloc *container_alloc_find(const struct agent *agent,
                                                   const struct container *container,
                                                   const struct grant **grant);

enum admit_mode {
    ADMIT_CREATE,   /* the runtime is creating the container, and does not if this fails */
    ADMIT_IN_PLACE, /* it runs already: it gets a grant only for the CPUs and nodes that it is pinned to */
    ADMIT_REPAIR,   /* it runs already: it stays where it is pinned if that will do, and else moves */
};

/* Gives the container's pod its grant, if it needs one and has none. */
berth_status admit(struct agent *agent, struct container *container, enum admit_mode mode,
                   berth_error *error);

/* Before a container's creation: gives up a grant that no longer suits its pod, if nothing else of the pod
 * runs. */
berth_status release_if_stale(struct agent *agent, const struct container *container, berth_error *error);

/* `container` has the resources that the runtime is about to set. */
berth_status check_not_resized(struct agent *agent, const struct container *container,
                               const struct nri_container *reported, berth_error *error);

/* Releases the grants of pods that are over. */
berth_status release_ended(struct agent *agent, berth_error *error);

/* ---- Making it so ---- */

/* Where a container belongs. The lists live in `arena`. */
struct nri_change desired_state(const struct agent *agent, const struct container *container,
                                struct arena *arena);

/* Adds an update for each container, but `except`, that the runtime does not have where it belongs. */
void reconcile_by_reply(struct agent *agent, const struct container *except, struct nri_reply *reply);
void container_record_state(struct container *container, const struct nri_change *change);

/* Writes the cgroups that differ from what is wanted. */
void reconcile_cgroups(struct agent *agent);
berth_status reconcile_interrupts(struct agent *agent, berth_error *error);

extern const struct nri_hooks agent_hooks;

/* Logs it, unless it was the last thing logged. */
void agent_log_once(struct agent *agent, const char *message);

/* ---- Telling the API server, from a thread of its own ---- */

berth_status workqueue_start(struct api *api, const char *node, struct workqueue **queue, berth_error *error);
void workqueue_stop(struct workqueue *queue);

/* Each takes its JSON. A publication replaces any that is still unsent, and is tried until it is through. */
void workqueue_publish(struct workqueue *queue, json_t *annotations);
void workqueue_add(struct workqueue *queue, enum api_method method, const char *path, json_t *body);

/* `entry` is the roster's, and may be NULL. */
void announce_grant(struct agent *agent, struct cached_pod *cached, const struct grant *grant);
void announce_refusal(struct agent *agent, struct cached_pod *cached, struct container *container,
                      const char *reason);

/* Brings the Node's annotations and the pods' up to date. */
void announce_state(struct agent *agent);
