/* The plugin's side of the container runtime's Node Resource Interface. */
#pragma once

#include <jansson.h>

#include "util/doc/field.h"

/* No string of a pod or a container is NULL. All are borrowed for the length of a hook. */
struct nri_pod {
    const char *id, *uid, *name, *space;
    const char *cgroup_parent;
    json_t *annotations; /* an object */
};

/* As the kubelet turns CPUs into `cpu_shares`. */
enum { SHARES_PER_CPU = 1024 };

struct nri_container {
    const char *id, *pod_id, *name;
    bool stopped;
    const char *cgroups_path;
    const char *cpus, *mems;
    int64_t cpu_shares, memory_limit;      /* 0 if there is none */
    int64_t quota;                         /* in thousandths of a CPU; likewise */
    struct huge_pages huge[MAX_POOLS - 1]; /* those whose limit is not 0 */
    int huge_count;

    /*
     * A plugin of berth's marks each container that it adjusts, with an annotation that later plugins see and
     * that the runtime keeps. The mark has the container's id, which no pod can know in advance.
     */
    bool is_marked;
    const char *initial_cpus; /* from the mark: the cpuset that the container came with */

    bool update_sets_cpus; /* in an update, which only a plugin makes true */
};

/* A NULL list is left as it is. */
struct nri_change {
    const char *container_id;
    const char *cpus, *mems;
    bool unthrottled;
    int64_t memory_limit; /* 0 leaves it as it is */
};

/* It starts out zeroed. A hook fills it from its own arena. */
struct nri_reply {
    struct arena arena;
    /* These two only for a container that is being created. Adjusting it also marks it. */
    struct nri_change adjustment;
    struct strings environment; /* NAME=VALUE, in place of any of the same name */
    /* Each may fail, as for a container that has just ended, without failing the call. */
    struct nri_change *updates;
    int update_count;
};

/* All pods and containers that the runtime has, however many messages they came in. */
struct nri_listing {
    const struct nri_pod *pods;
    int pod_count;
    const struct nri_container *containers;
    int container_count;
};

enum nri_event { NRI_POD_STARTED, NRI_POD_STOPPED, NRI_CONTAINER_STARTED, NRI_CONTAINER_REMOVED };

/* A hook that fails makes the runtime's operation fail, with its message. */
typedef berth_status nri_container_hook(void *context, const struct nri_pod *pod,
                                        const struct nri_container *container, struct nri_reply *reply,
                                        berth_error *error);

/* `stop` and `notify` may be NULL. */
struct nri_hooks {
    berth_status (*synchronize)(void *context, const struct nri_listing *listing, struct nri_reply *reply,
                                berth_error *error);
    nri_container_hook *create;
    nri_container_hook *update; /* the container has the resources that the runtime is asked to set */
    nri_container_hook *stop;
    /* The removal of a pod is reported as a stop. `container` is NULL in an event of a pod. */
    void (*notify)(void *context, enum nri_event event, const struct nri_pod *pod,
                   const struct nri_container *container);
};

struct nri;

struct nri_plugin {
    const char *name;
    const char *index; /* two digits; the runtime calls plugins in this order */
    bool validates;    /* whether it asks to validate containers, where the runtime can do that */
    struct nri_hooks hooks;
};

/* Makes no connection yet. NULL if memory ran out. */
struct nri *nri_new(const char *socket, const struct nri_plugin *plugin, void *context);

/* Registers on the connection that a runtime hands to a plugin which it starts. Takes the descriptor. */
berth_status nri_adopt(struct nri *nri, int descriptor, berth_error *error);
void nri_disconnect(struct nri *nri);
void nri_free(struct nri *nri);
DEFINE_CLEANUP(struct nri *, nri_free)

/* To poll for input; -1 while there is no connection. */
int nri_descriptor(const struct nri *nri);

/*
 * Connects and registers if there is no connection, and else serves what has arrived, without waiting for
 * more. After a failure there is no connection, and the caller tries again later.
 */
berth_status nri_serve(struct nri *nri, berth_error *error);

/* Whether the runtime would refuse to create containers when this plugin fails, if it is set up to. */
bool nri_validates(const struct nri *nri);
