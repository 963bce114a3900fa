/*
 * The agent runs on each host, as an NRI plugin of the container runtime. It gives each pod that needs one a
 * grant in the host's ledger, and keeps every container on its own CPUs or in the shared pool.
 *
 * Only the grants outlast a restart. The agent learns the rest anew at each start: pods from the API server,
 * containers from the runtime, and devices from the kubelet. One lock covers all of struct agent.
 */
#pragma once

#include <pthread.h>

#include "ledger/ledger.h"
#include "programs/kube/agent/hardware.h"
#include "programs/kube/client/watch.h"
#include "programs/kube/host/kubelet.h"
#include "programs/kube/map.h"
#include "programs/kube/nri/nri.h"
#include "programs/kube/options.h"
#include "programs/kube/pod_object.h"

/* ---- The containers that the runtime has, and that have not stopped (containers.c) ---- */

struct container {
    struct arena arena;
    struct container *next;
    const char *id, *sandbox_id, *pod_uid, *name;
    const char *cgroup;           /* may be NULL */
    bool is_static;               /* its pod comes from a file of the kubelet, not from the API server */
    bool is_clusters_own;         /* see sandbox_is_clusters_own() */
    bool shares_reserved;         /* by CRI-O's cpu-shared annotation, it also runs on the reserved CPUs */
    const char *initial_cpus;     /* the cpuset that it came with, or "" */
    json_t *synthetic_pod;        /* see synthetic_pod.h */
    const char *space, *pod_name; /* borrowed from the synthetic pod */
    char *last_refusal; /* the last reason that was announced while its pod was not cached; may be NULL */

    char *cpus, *mems;    /* as the runtime has them */
    int64_t memory_limit; /* likewise; 0 if there is none */
    int64_t cpu_shares;   /* likewise */
    bool is_created;      /* whether the runtime has it, and so has those */
    int64_t quota;        /* that the kubelet last gave it, in thousandths of a CPU; 0 if there is none */
    bool unthrottled;     /* the runtime has been told to lift its CPU quota */
    bool needs_no_grant;  /* set once that is certain */
    bool awaits_pod;      /* it may need a grant, but its Pod is not known: its cpuset is left as it is */

    struct idset closed_nodes; /* those that it is kept off while it is in the shared pool */
    bool has_mems_set;         /* berth has set its memory nodes at some time */
    bool is_balanced_wrongly;  /* its partition has failed, and that has been announced */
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
    struct map sandboxes;       /* by id */
    bool synchronized;          /* the runtime has listed its containers on this connection */
    bool validates;             /* the runtime asks the agent to validate each container */
    const char *static_manager; /* of the kubelet; while there is one, the agent changes nothing */
    bool has_installed_gate;

    struct api *api; /* these three are NULL without an API server */
    struct watcher *watcher;
    struct workqueue *workqueue;
    struct map pod_cache;    /* of struct cached_pod */
    int64_t list_generation; /* counts the lists that the watcher has begun */
    bool listed;             /* the first list is complete */
    int wake;                /* an eventfd, by which the watcher starts a round */

    struct idset quiet_cpus; /* those that interrupts were last moved off */
    int64_t tuned_at;        /* when that was done, and the power settings checked */
    bool moves_pages;        /* the last round ran out of time before all pages had moved */
    int64_t counters[COUNTERS];
    berth_error last_logged;
};

/* Replaces any container of the same id. `is_new` while it is being created. NULL if memory ran out. */
struct container *container_add(struct agent *agent, const struct nri_pod *pod,
                                const struct nri_container *reported, bool is_new);
struct container *container_find(const struct agent *agent, const char *id);
void container_remove(struct agent *agent, struct container *container);

/* Removes the containers of one sandbox, or all containers if `sandbox_id` is NULL. */
void containers_remove(struct agent *agent, const char *sandbox_id);

/* ---- The runtime's pod sandboxes (sandboxes.c) ---- */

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
    bool has_run;            /* one of its app containers has been created */
    bool is_allocated;       /* the kubelet has accepted the resources that its spec has now */
    bool ran_without_grant;  /* and has been changed since, so that any need of a grant comes from a resize */
    int64_t list_generation; /* the agent's, when the pod was last seen */

    json_t *claimed;        /* the outcome of its claims (dra.h), once that is known; else NULL */
    char *last_refusal;     /* the last reason that was announced; may be NULL */
    int64_t annotate_after; /* the earliest moment to send its berth/placement again */
};

extern const struct watch_hooks pod_cache_hooks;

/* The container's pod, or NULL. With `fetch`, a pod that is not cached is asked of the API server. */
struct cached_pod *pod_cache_find(struct agent *agent, const struct container *container, bool fetch);

/* The same, after asking the API server in any case. */
struct cached_pod *pod_cache_refresh(struct agent *agent, const struct container *container);

/* By the name of a pod in the kubelet's PodResources; or NULL. */
struct cached_pod *pod_cache_find_listed(const struct agent *agent, const json_t *listed);
void pod_cache_fetch(struct agent *agent, const char *space, const char *name);
void pod_cache_clear(struct agent *agent);

/* ---- Grants (grants.c, admission.c, changes.c) ---- */

/* Reads the ledger again. After a failure the snapshot is empty. */
berth_status agent_read_ledger(struct agent *agent, berth_error *error);

bool grant_is_for_pod(const struct grant *grant, const char *uid);

/* What the grant gives this container. NULL if it is another pod's grant, or does not list the container. */
const struct container_alloc *grant_find_container(const struct grant *grant,
                                                   const struct container *container);

/* Whether any of the snapshot's grants is for the pod with this UID. */
bool pod_has_grant(const berth_snapshot *snapshot, const char *uid);

/* Reads the ledger again, and the hardware too if that is due. */
berth_status agent_refresh(struct agent *agent, berth_error *error);

/* What the container was granted, or NULL. `grant`, which may be NULL, gets the grant that lists it. */
const struct container_alloc *container_alloc_find(const struct agent *agent,
                                                   const struct container *container,
                                                   const struct grant **grant);

enum admit_mode {
    ADMIT_CREATE,   /* the runtime is creating the container, and does not if this fails */
    ADMIT_IN_PLACE, /* it runs already: it gets a grant only for the CPUs and nodes that it is pinned to */
    ADMIT_REPAIR,   /* it runs already: it stays where it is pinned if that will do, and else moves */
    ADMIT_RESIZE,   /* its pod has a grant, which a new one replaces */
};

/* Gives the container's pod its grant, if it needs one and has none. */
berth_status admit(struct agent *agent, struct container *container, enum admit_mode mode,
                   berth_error *error);

/* Replaces the grant of the container's pod by one for `trimmed`. A failure leaves the old grant. */
berth_status readmit(struct agent *agent, const struct container *container, json_t *trimmed,
                     berth_error *error);

/*
 * Before a container is created: releases its pod's grant if the grant's CPUs have gone. It does so only if
 * no other container of the pod runs.
 */
berth_status release_if_stale(struct agent *agent, const struct container *container, berth_error *error);

/* Resizes the pod's grant, if `reported`, which the runtime is about to set, comes from a resize. */
berth_status follow_resize(struct agent *agent, struct container *container,
                           const struct nri_container *reported, berth_error *error);

/* Tries again the resizes that the kubelet has accepted, and that did not fit or came while the agent was
 * away. */
void follow_accepted_resizes(struct agent *agent);

/* The memory limit that the container's grant was made for. 0 if there is no grant or no limit. */
int64_t granted_memory_limit(const struct agent *agent, const struct container *container);

/* Releases the grants of the pods that have ended. */
berth_status release_ended(struct agent *agent, berth_error *error);

/* ---- Devices (devices.c) ---- */

/*
 * Tells the pod which devices it has from the kubelet, as of the last list, and from its claims. `cached` may
 * be NULL.
 */
berth_status add_known_devices(struct agent *agent, struct cached_pod *cached, struct pod *pod,
                               struct arena *arena, berth_error *error);

/* Adds to a set the pod's devices of a resource, by the checkpoint. Only that has those of init containers.
 */
void add_recorded_devices(struct agent *agent, const struct cached_pod *cached, const char *resource,
                          json_t *set);

/* The same for a listed pod, by the list where that serves. */
void add_listed_devices(struct agent *agent, const json_t *listed, const char *resource, json_t *set);

/*
 * For the scheduler, what is not free in the steered pools, though no grant has it. It adds to `grants` one
 * with only devices for each pod that has no plan, and to `drained` the keys of the other devices.
 */
void add_unbooked_devices(struct agent *agent, json_t *grants, json_t *drained);

/* ---- Putting containers where they belong (reconcile.c) ---- */

/* The CPUs that no grant holds. */
struct idset shared_pool(const struct agent *agent);

/* The cpuset, quota and memory limit that the container should have. The lists live in `arena`. */
struct nri_change desired_state(const struct agent *agent, const struct container *container,
                                struct arena *arena);

/* Adds to the reply an update for each container, other than `except`, that is not in its desired state. */
void reconcile_by_reply(struct agent *agent, const struct container *except, struct nri_reply *reply);

/* Notes that the runtime has this state, or is about to. */
void container_record_state(struct container *container, const struct nri_change *change);

/* Writes the cgroup files that differ from the desired state. */
void reconcile_cgroups(struct agent *agent);

/* ---- Low latency (tuning.c) ---- */

/* Keeps interrupts off the CPUs of isolated pods, and their power settings as granted. */
berth_status reconcile_tuning(struct agent *agent, berth_error *error);

/* Makes a cpuset partition without load balancing of each container that is to have one, and of no other. */
void reconcile_partitions(struct agent *agent);

/* ---- Keeping booked memory free (memory.c) ---- */

/* Moves pages that are in the way of a booking, and sets the containers' `closed_nodes`. */
void guard_memory(struct agent *agent);

/* The nodes whose memory is not all booked, or none if that holds for every node. */
struct idset nodes_with_room(const struct agent *agent);

/* ---- The gate (gate.c) ---- */

/* Copies the gate into the runtime's folder of plugins, if the options name one. */
berth_status gate_install(struct agent *agent, berth_error *error);

/* Writes down what the gate has to know while the agent is away. */
void gate_inform(struct agent *agent);

/* ---- The main loop (agent.c), and what it answers the runtime (hooks.c) ---- */

/* Loads the machine, opens the ledger and starts to watch the pods, into an agent that is zeroed but for
 * `wake`, -1. The proxy does so too. */
berth_status agent_open(struct agent *agent, const struct options *options, berth_error *error);
void agent_close(struct agent *agent);

extern const struct nri_plugin agent_plugin;

/* Logs the message, unless it was also the last one. */
void agent_log_once(struct agent *agent, const char *message);

/* Why the host takes no pod that needs a grant, or NULL. */
const char *agent_unready(const struct agent *agent);

/* ---- Writing to the API server, from a thread of its own (workqueue.c) ---- */

berth_status workqueue_start(struct api *api, const char *node, struct workqueue **queue, berth_error *error);
void workqueue_stop(struct workqueue *queue);

/*
 * Each takes over its JSON. Annotations for the Node replace any that are still unsent, and are retried until
 * they are written. Any other write is tried once.
 */
void workqueue_publish(struct workqueue *queue, json_t *annotations);
void workqueue_add(struct workqueue *queue, enum api_method method, const char *path, json_t *body);

/* ---- Events, annotations and the log (announce.c) ---- */

/* Each logs a line, and puts an Event on the pod unless `cached` is NULL. */
void announce_grant(struct agent *agent, struct cached_pod *cached, const struct grant *grant);
void announce_refusal(struct agent *agent, struct cached_pod *cached, struct container *container,
                      const char *reason);

/* A warning about a pod that runs on. `kind` is the Event's reason. The same twice in a row is passed over.
 */
void announce_warning(struct agent *agent, struct container *container, const char *kind,
                      const char *message);

/* Tells the scheduler that the agent is stopping, without the work queue. */
void announce_stop(struct agent *agent);

/* Brings the Node's annotations and the pods' up to date. */
void announce_state(struct agent *agent);
