/* What a pod asks for, apart from any host. */
#pragma once

#include "model/request/job.h"

#define ANNOTATION_PREFIX "berth/"

/*
 * Written by berth itself: the extender's plan, the agent's placement, and the extender's request for a
 * retry.
 */
#define PLAN_ANNOTATION ANNOTATION_PREFIX "plan"
#define PLACEMENT_ANNOTATION ANNOTATION_PREFIX "placement"
#define RETRY_ANNOTATION ANNOTATION_PREFIX "retry"

/* How the keys of CRI-O's annotations end. */
#define CRIO_SUFFIX ".crio.io"

enum { MAX_CONTAINERS = 256, MAX_POD_RESOURCES = 24 };

/* Sizes of huge page and extended resources follow these two. */
enum { POD_CPUS, POD_MEMORY, POD_OTHERS };

struct pod_resource {
    const char *name;
    int64_t page_size; /* 0 unless it is huge pages */
};

/* A device that a DRA driver has allocated to the pod. The pod goes beside it, and berth does not book it. */
struct claimed_device {
    const char *label;      /* DRIVER/POOL/DEVICE */
    const char *container;  /* NULL if it is the whole pod's */
    const char *resource;   /* the extended resource that it serves, or NULL */
    const char *pci, *uuid; /* may be NULL */
    int node_id;            /* may be NONE */
    bool is_unlisted;       /* it is of this host, but no ResourceSlice has it just now */
};

/* An amount for each of the pod's resources: CPUs of its own, bytes, pages or devices. */
struct needs {
    int64_t of[MAX_POD_RESOURCES];
};

/* The annotations of a pod, or of one container. */
struct pod_annotations {
    struct policy_table policies;
    const struct doc *near, *smt; /* may be NULL */
    int smt_choice;               /* the enum smt that `smt` spells */
};

enum role { ROLE_INIT, ROLE_SIDECAR, ROLE_APP };

struct container_spec {
    const char *name;
    enum role role;
    struct needs needs;
    struct pod_annotations annotations;
    /* By resource, the ids of the devices that the kubelet gave it. Only the host's agent knows them. */
    struct strings *given;

    /* In a pod that is sized as a whole. */
    int64_t whole_cpus;   /* what it gets to itself, if the pod gets CPUs */
    bool shares_pod_cpus; /* it runs on those of the pod's CPUs that no container has to itself */

    /* During a resize, what it and its task have had so far. Each may be NULL. */
    const char *previous_cpus;
    const struct idset *previous_task;
};

static inline bool container_has_cpus(const struct container_spec *container)
{
    return container->needs.of[POD_CPUS] || container->shares_pod_cpus;
}

struct pod {
    const char *name, *space, *uid; /* each may be NULL */
    bool guaranteed;
    bool container_scope;
    bool moves_interrupts, keeps_housekeeping, unbalanced;
    struct power power;
    int64_t whole_cpus; /* of a Guaranteed pod that is sized as a whole; it gets them if an annotation asks */
    struct pod_annotations annotations;
    struct pod_resource resources[MAX_POD_RESOURCES];
    int resource_count;
    struct needs pod_level;            /* what the pod asks for as a whole */
    struct container_spec *containers; /* in the order of their start */
    int container_count;
    const struct claimed_device *claimed;
    int claimed_count;
    bool is_placed_anyway; /* also if it needs no grant, for the sake of its devices */

    const struct doc *doc;
    /* Of a workload with several templates: this one's name, and the next smaller one that needs a grant. */
    const char *role;
    const struct pod *next;
};

/* Whether the document is a Kubernetes object rather than berth's own keys. */
bool pod_is_manifest(const struct doc *doc);

/* From the one Pod or workload among `first` and the documents that follow it: its largest template. */
berth_status pod_from_manifests(struct arena *arena, const struct doc *first, struct pod **pod,
                                const struct doc **workload, berth_error *error);

/* From a map with a pod's `metadata` and `spec`. The pod lives in `arena`, and borrows from the document. */
berth_status pod_read(struct arena *arena, const struct doc *doc, struct pod **pod, berth_error *error);

/* Whether the key is one of the annotations that users write. */
bool annotation_is_users(const char *key);

/* Reads berth's annotations into a pod whose containers are known. */
berth_status pod_read_annotations(struct arena *arena, const struct doc *annotations, struct pod *pod,
                                  berth_error *error);

/* Adds what CRI-O's annotations ask, to a pod with CPUs of its own. berth's own annotations win. */
berth_status pod_read_crio_annotations(const struct doc *annotations, struct pod *pod, berth_error *error);

/* Whether any container gets CPUs or huge pages, or has a hard rule. */
bool pod_needs_grant(const struct pod *pod);

/* The most that its containers need at one time. */
struct needs pod_peak(const struct pod *pod);
