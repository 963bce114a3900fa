/* A machine as a reader finds it, in any order and by kernel id, before it is indexed. */
#pragma once

#include "model/machine/machine.h"
#include "util/lookup.h"

struct draft_node {
    int id;
    int socket_id;         /* NONE unless stated */
    enum memory_kind kind; /* counts only if the node has no CPUs */
    int64_t bytes;         /* of ordinary memory */
    struct huge_pages huge[MAX_POOLS - 1];
    int huge_count;
    const struct idset *near; /* the nodes that a node with no CPUs serves; NULL for the nearest */
};

struct draft_core {
    const int *cpus;
    int cpu_count;
    int node_id, socket_id;
    int l3; /* numbered from 0, or NONE */
    enum core_kind kind;
};

struct draft_device {
    struct device device;      /* of kind NONE, it is dropped unless a site's rule claims it */
    const struct idset *nodes; /* NULL if unknown */
    int product, class_code;   /* NONE if unknown */
    bool renamed_gpu;          /* a GPU to which the site gives a kind of its own */
};

struct draft_link {
    int one, other; /* draft devices */
    int bandwidth;
};

struct draft {
    struct arena arena; /* ends with the draft; what must last goes into the machine's */
    berth_machine *machine;
    struct draft_node *nodes;
    struct draft_core *cores;
    struct draft_device *devices;
    struct draft_link *links;
    int node_count, core_count, device_count, link_count;
    struct lookup device_names; /* of the first `named_count` devices */
    int named_count;
    pid_t caller; /* whose cpuset narrows the live host; 0 for this process, NONE for no one */
    const struct doc *resources;
    bool is_member; /* of a cluster, and so not one itself */
    struct idset allowed_nodes;
    struct reserve reserve;
    int *distances; /* in the order of `nodes`; NULL, or 0 in an entry, for the default */
};

/* Each returns a new entry with its defaults, valid until the next of its kind; NULL on failure. */
struct draft_node *draft_add_node(struct draft *draft, int id);
struct draft_core *draft_add_core(struct draft *draft, const struct idset *cpus);
struct draft_core *draft_add_numbered_core(struct draft *draft, int first_cpu, int count);
struct draft_device *draft_add_device(struct draft *draft);
void draft_add_link(struct draft *draft, int one, int other, int bandwidth);

/* Takes a node's huge pages out of its bytes. */
void draft_set_huge_pages_apart(struct draft_node *node);

/* Forgets all that a reader has found. */
void draft_clear(struct draft *draft);

/* Each gives an index into the draft, or NONE. */
int draft_find_node(const struct draft *draft, int id);

/* The first that device_is_called() so. A device may not get further names once it has its own. */
int draft_find_device(struct draft *draft, const char *name);

/* The readers. */
berth_status draft_from_description(struct draft *draft, const struct doc *doc, berth_error *error);
berth_status draft_described_devices(struct draft *draft, const struct doc *doc, berth_error *error);
berth_status draft_from_hwloc(struct draft *draft, const struct strbuf *xml, const char *sysfs,
                              berth_error *error);

berth_status draft_from_cluster(struct draft *draft, const struct doc *doc, berth_error *error);

/* A cluster's machine, from its file, or with no `path` from `description`. */
berth_status machine_load_member(const char *path, const struct doc *description, const berth_config *config,
                                 berth_machine **machine, berth_error *error);

/* The steps from a draft to a machine, in their order. */
berth_status draft_apply_site(struct draft *draft, berth_error *error);
berth_status draft_index_nodes(struct draft *draft, berth_error *error);
berth_status draft_index_distances(struct draft *draft, berth_error *error);
berth_status draft_index_devices(struct draft *draft, berth_error *error);
berth_status draft_index_resources(struct draft *draft, berth_error *error);
