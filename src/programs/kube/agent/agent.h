/*
 * The agent keeps its grants in the host's ledger, and learns all else anew at each start: pods from the API
 * server, containers from the runtime, and devices from the kubelet. One lock covers all of it.
 */
#pragma once

#include <pthread.h>

#include "ledger/ledger.h"
#include "programs/kube/agent/hardware.h"
#include "programs/kube/client/watch.h"
#include "programs/kube/nri/nri.h"
#include "programs/kube/options.h"
#include "programs/kube/pod_object.h"

/* ---- Containers that the runtime has, and that have not stopped ---- */

struct resident {
    struct arena arena;
    struct resident *next;
    const char *id, *sandbox, *pod, *name;
    const char *cgroup; /* may be NULL */
    bool is_static;     /* of a pod that the API server does not rule */
    json_t *stand_in;   /* a trimmed pod of this container alone, from what the runtime knows */

    char *cpus, *mems; /* as the runtime has them */
    bool unthrottled;
    bool needs_nothing; /* once that is certain */
    bool left_alone;    /* while it may need a grant, and its pod is not known */
};

enum tally { TALLY_PLACED, TALLY_MOVED, TALLY_REFUSED, TALLY_CONNECTIONS, TALLIES };

struct agent {
    pthread_mutex_t lock;
    const struct options *options;
    const char *node;
    struct hardware hardware;
    berth_ledger *ledger;
    berth_snapshot *snapshot; /* empty while the ledger cannot be read */
    bool has_snapshot;

    struct resident *residents;
    json_t *sandboxes; /* by id, the UID of each one's pod, and whether it is static */
    bool synchronized; /* on this connection */
    bool validates;

    struct api *api; /* these three are NULL without an API server */
    struct watcher *watcher;
    struct outbox *outbox;
    json_t *roster; /* by UID */
    json_int_t listing;
    bool listed;
    int wake; /* an eventfd, for news from the watcher */

    struct idset isolated;
    int64_t steered;
    int64_t tallies[TALLIES];
    berth_error complaint; /* the last that was logged */
};

/* In place of any with that id. NULL if memory ran out. */
struct resident *resident_add(struct agent *agent, const struct nri_pod *pod,
                              const struct nri_container *container);
struct resident *resident_find(const struct agent *agent, const char *id);
void resident_drop(struct agent *agent, struct resident *resident);

/* Of one sandbox, or of all if it is NULL. */
void residents_drop(struct agent *agent, const char *sandbox);
void sandbox_add(struct agent *agent, const struct nri_pod *pod);

/* Whether the runtime has a sandbox of this pod; with `static_only`, one of a static pod. */
bool sandbox_exists(const struct agent *agent, const char *uid, bool static_only);

/* Whether the kubelet has given its pod's cgroup any. The runtime may know nothing of them. */
bool resident_may_take_huge_pages(const struct resident *resident);

/* ---- The pods that the API server has bound to this host ---- */

extern const struct watch_hooks roster_hooks;

/*
 * An object with the `pod`, trimmed; its `plan`, `placement`, `created` and `api_uid`; and whether it is
 * `ending`. With `ask`, the API server is asked for one that the watch has yet to bring. NULL if it is not
 * known.
 */
json_t *roster_find(struct agent *agent, const struct resident *resident, bool ask);

/* ---- Grants ---- */

/* Reads the ledger again, and the hardware if it is time to. */
berth_status agent_look(struct agent *agent, berth_error *error);

/* NULL if the container has none. `grant` may be NULL. */
const struct container_alloc *container_alloc_find(const struct agent *agent, const struct resident *resident,
                                                   const struct grant **grant);

enum occasion {
    FOR_CREATION,
    WHERE_IT_RUNS, /* only if it is pinned already, and those CPUs will do */
    FOR_REPAIR,
};

/* Gives the container's pod its grant, if it needs one and has none. */
berth_status admit(struct agent *agent, struct resident *resident, enum occasion occasion,
                   berth_error *error);

/* Before a container's creation: gives up a grant that no longer suits its pod, if nothing else of the pod
 * runs. */
berth_status retire_if_unsuited(struct agent *agent, const struct resident *resident, berth_error *error);

/* `container` has the resources that the runtime is about to set. */
berth_status check_not_resized(struct agent *agent, const struct resident *resident,
                               const struct nri_container *container, berth_error *error);

/* Releases the grants of pods that are over. */
berth_status release_ended(struct agent *agent, berth_error *error);

/* ---- Making it so ---- */

/* Where a container belongs. The lists live in `arena`. */
struct nri_change settle_wanted(const struct agent *agent, const struct resident *resident,
                                struct arena *arena);

/* Adds an update for each container, but `except`, that the runtime does not have where it belongs. */
void settle_by_reply(struct agent *agent, const struct resident *except, struct nri_reply *reply);
void settle_note(struct resident *resident, const struct nri_change *change);

/* Writes the cgroups that differ from what is wanted. */
void settle_cgroups(struct agent *agent);
berth_status settle_interrupts(struct agent *agent, berth_error *error);

extern const struct nri_hooks agent_hooks;

/* Logs it, unless it was the last thing logged. */
void agent_complain(struct agent *agent, const char *message);

/* ---- Telling the API server, from a thread of its own ---- */

berth_status outbox_start(struct api *api, const char *node, struct outbox **outbox, berth_error *error);
void outbox_stop(struct outbox *outbox);

/* Each takes its JSON. A publication replaces any that is still unsent, and is tried until it is through. */
void outbox_publish(struct outbox *outbox, json_t *annotations);
void outbox_send(struct outbox *outbox, enum api_method method, const char *path, json_t *body);

/* `entry` is the roster's, and may be NULL. */
void announce_grant(struct agent *agent, json_t *entry, const struct grant *grant);
void announce_refusal(struct agent *agent, json_t *entry, const struct resident *resident,
                      const char *reason);

/* Brings the Node's annotations and the pods' up to date. */
void announce_state(struct agent *agent);
