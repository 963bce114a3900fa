/*
 * Placing a pod. Its containers become tasks, the solver places those, and each container gets its CPUs from
 * its task.
 */
#pragma once

#include "compat/pod/pod.h"
#include "solver/compile.h"

/* Makes the request one for this pod, or for none if that is NULL. */
void request_set_pod(berth_request *request, const struct pod *pod);

/*
 * Tasks with CPUs of their own are placed first. Those that run in the shared pool are placed in what is
 * left.
 */
enum task_group { WITH_CPUS, WITHOUT_CPUS, TASK_GROUPS };

/* A claimed device that a task is to be near, under the policy that it would have if the task took it. */
struct claimed_near {
    int task, device;
    const char *selector;
    enum policy policy;
};

struct pod_layout {
    const struct pod *pod;
    /* By container. */
    int *task_of;      /* NONE if it needs no grant */
    bool *spans_tasks; /* an init container that may use all tasks that start after it */

    bool resized; /* by flags, so that the one container with CPUs gets all of the grant's */

    int task_count[TASK_GROUPS];
    struct needs *needs; /* by task */
    berth_request requests[TASK_GROUPS];

    /* A resource of which the kubelet may pick devices that differ in locality, or NULL. */
    const char *scattered;
    bool scattered_is_hard;

    /* A resource whose devices are unknown though a hard policy names it, or NULL. */
    const char *unidentified;

    /* A resource that init containers pass on to containers of other homes, under a hard policy; or NULL. */
    const char *inherited;

    /* A claimed device that a hard policy may cover, and that no ResourceSlice has just now; or NULL. */
    const char *unlisted;

    struct claimed_near *nears;
    int near_count;
};

/*
 * Turns the pod into tasks and requests for one machine. The layout lives in `arena`, and borrows from the
 * request.
 */
berth_status pod_lay_out(const berth_machine *machine, const berth_request *request, struct arena *arena,
                         struct pod_layout *layout, berth_error *error);

/* What the rules of a pod's tasks are read from. */
struct pod_rules {
    const berth_machine *machine;
    const struct pod_layout *layout;
    const struct doc *flag_doc; /* all flags; may be NULL */
    struct policy_table flags;  /* their policies */
    struct arena *arena;
    berth_error *error;
};

/* Checks that the key of each policy names something that this host or this pod has. */
berth_status pod_check_policies(const struct pod_rules *rules);

/* What a policy is for: "cpu", "memory", "hugepages", "near", or a pool of devices. */
struct policy_subject {
    const char *key;
    const struct resource *pool; /* may be NULL */
    int resource;                /* the pool's index in the pod; NONE for one that a flag adds */
};

berth_status pod_task_policy(const struct pod_rules *rules, int task, struct policy_subject subject,
                             enum policy *policy);

/* Whether a hard policy names this resource of the pod, and no later layer softens it. */
bool pod_has_hard_policy_for(const struct pod_rules *rules, int resource);

/* Whether a hard policy holds for anything that the container asks for. */
bool pod_container_is_strict(const struct pod_rules *rules, const struct container_spec *container);

/* The extended resource that a selector stands for in the pod, which may be NULL; or else the selector. */
const char *pod_policy_key(const berth_machine *machine, const struct pod *pod, const char *selector);

/* Whether DRA serves this resource of the pod, in place of a device plugin. */
bool pod_resource_is_claimed(const struct pod *pod, int resource);

/* The machine's device that is the claimed one, or else one on the same node. NONE if there is neither. */
int claimed_device_locate(const berth_machine *machine, const struct claimed_device *claimed, bool *is_same);

/* Adds to the layout's `nears`, and to `near`, the claimed devices of one task. */
berth_status pod_add_claimed(const struct pod_rules *rules, struct pod_layout *layout, int task,
                             struct strings *near);

/* Gives those devices their policies, in the compiled tasks of one group. */
void pod_set_claimed_policies(const struct pod_layout *layout, enum task_group group, struct job_spec *spec);

/* Sets the layout's tasks and their needs. False if memory ran out. */
bool pod_group(const struct pod_rules *rules, struct pod_layout *layout);

/* Whether an init container may use this other container's task. */
bool pod_init_borrows(const struct pod_layout *layout, int init, int other);

/*
 * Binds the grant's huge pages to their nodes, and holds all the pages that its containers could take there.
 * Adds to `unsafe` the index of each node where they could take another grant's pages. A failure shows in the
 * placement's arena.
 */
void pod_guard_pages(const struct pod_layout *layout, const struct host_usage *usage,
                     struct placement *placement, struct idset *unsafe);

/* Gives each container its CPUs and memory nodes. A failure shows in the placement's arena. */
void pod_assign_containers(const struct pod_layout *layout, struct placement *placement);

/* The first core of each container, as a list in the placement's arena. */
const char *pod_housekeeping_cpus(struct placement *placement);
