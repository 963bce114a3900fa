/*
 * berth-kube proxy stands between the kubelet and the device plugins that the site has handed over. Those see
 * a folder of the proxy's in place of the kubelet's, and the proxy registers their resources with the
 * kubelet. All passes through, but that for a steered resource the proxy says which devices it prefers, and
 * reports a free device that is drained as unhealthy.
 *
 * The kubelet admits no other pod while it waits for a plugin, and an error fails the pod. So every wait here
 * has a deadline, and no preference is an error.
 *
 * The proxy needs no agent: it reads the pods' plans and the ledger itself, and books nothing. Only the main
 * thread does that. The threads of calls share with it what `lock` covers.
 */
#pragma once

#include <limits.h>

#include "programs/kube/agent/agent.h"
#include "programs/kube/grpc/grpc.h"

#define PLUGIN_SERVICE "/v1beta1.DevicePlugin/"

enum {
    /* For so long after its plugin has gone, a resource keeps its devices, and a call waits for the plugin.
     */
    PLUGIN_GRACE_MS = 30 * 1000,
    /* How often a thread that waits looks whether it still has to. */
    PATIENCE_MS = 250,
};

/* The devices of ended pods that are still in the kubelet's checkpoint, and the attempts to get them out. */
struct freeing {
    json_t *devices;
    int attempts; /* that are left */
    int64_t next_at;
};

/* One resource. It lasts as long as the proxy. */
struct relay {
    struct proxy *proxy;
    struct relay *next;
    char *resource;
    bool is_steered;
    pthread_t follower; /* keeps the plugin's list of devices */

    /* Under the lock. */
    char *endpoint;    /* the plugin's socket */
    int registrations; /* of the plugin */
    bool is_connected; /* the plugin has sent a list, and its stream is open */
    int64_t lost_at;   /* when it last was */
    bool needs_pre_start, plugin_has_preferences;
    struct strbuf list;     /* the plugin's last message; `data` is NULL before the first */
    uint64_t lists;         /* counts those, and each time that the last is to be sent again */
    json_t *hidden;         /* the set of devices to report as unhealthy; NULL until that is known */
    int watchers;           /* the kubelet's open streams */
    int64_t register_after; /* the earliest moment to register with the kubelet again */

    /* The main thread's. */
    struct grpc_server *server;
    char *socket;
    bool has_failed; /* to register, the last time */
    struct freeing freeing;
};

/* What the kubelet wants to know, and then the answer. Each is a set of ids. */
struct question {
    const char *resource;
    json_t *offered, *required;
    size_t count;
    int64_t deadline;
    json_t *chosen; /* berth's choice */
    json_t *alike;  /* that, and the devices that berth would take as gladly */
};

enum proxy_counter { COUNTER_STEERED, COUNTER_UNSTEERED, PROXY_COUNTERS };

struct proxy {
    const struct options *options;
    int wake;           /* an eventfd, for the main thread */
    struct agent agent; /* its pods, its hardware and its ledger */
    bool is_open;       /* whether the agent is; while it is not, all resources only pass through */
    berth_error why_closed;
    struct strings steered;
    struct arena arena;
    struct grpc_server *registrar;
    /* By name, when each socket in the plugins' folder was made. */
    json_t *asked;             /* of those that have told their resource, or that they cannot */
    json_t *earlier;           /* of those that were there before the proxy */
    char pools_file[PATH_MAX]; /* STEERED_FILE */
    char *published;           /* what that has; NULL if it could not be written */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct relay *relays;
    bool is_stopping;
    struct question *question; /* that waits for the main thread, or NULL */
    int64_t questions;         /* counts them, so that a late answer is not taken for the next */
    int64_t counters[PROXY_COUNTERS];
};

/* ---- The main thread (proxy.c) ---- */

/* With the lock: wakes the main thread and all that wait. */
void proxy_notify(struct proxy *proxy);

/* With the lock: waits for that, but only until `deadline` and for PATIENCE_MS. False once the deadline has
 * passed. */
bool proxy_wait(struct proxy *proxy, int64_t deadline);

/* From another thread: has the main thread answer. It leaves the answer NULL if that takes too long. */
void proxy_ask(struct proxy *proxy, struct question *question);

/* ---- Towards the plugins (plugins.c) ---- */

/* Plays the kubelet in the plugins' folder. */
berth_status plugins_listen(struct proxy *proxy, berth_error *error);

/* Takes in the plugins that register by having a socket there. */
void plugins_scan(struct proxy *proxy);

/* Once the proxy is stopping and its servers have stopped. */
void plugins_free(struct proxy *proxy);

/* ---- Towards the kubelet (relay.c) ---- */

/* Registers the resource, unless the kubelet has it or the plugin has not listed its devices. */
void relay_register(struct relay *relay);

/* With the lock: by id, whether the plugin calls the device healthy. NULL before its first list. */
json_t *relay_devices(const struct relay *relay);

/* A plugin's list with some devices, or with NULL all, made unhealthy. Empty if it is malformed. */
ProtobufCBinaryData list_with_unhealthy(ProtobufCBinaryData list, const json_t *unhealthy,
                                        struct arena *arena);

/* ---- Choosing (steer.c) ---- */

/* With the agent's lock, which it lifts while it waits. Returns whether it knew the pod and could place it.
 */
bool steer(struct agent *agent, struct question *question);

/* ---- Who has which device (holders.c) ---- */

/* With the agent's lock: the set of a resource's devices that are drained and free. NULL if it cannot tell.
 */
json_t *drained_and_free(struct agent *agent, const char *resource);

/* With the agent's lock: reads PodResources if a pod with a device has ended, which makes the kubelet free
 * the device. Returns whether it did. */
bool free_ended(struct agent *agent, const char *resource, struct freeing *freeing);
