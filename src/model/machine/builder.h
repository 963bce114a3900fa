/*
 * A machine under construction. load.c makes every machine in three steps:
 *
 *   1. A reader adds nodes, cores and devices to the builder, in any order and by kernel id. The readers are
 *      described*.c for a description, and discover/ for hwloc's XML and the live host.
 *   2. site.c applies the site's config.
 *   3. index_*.c and resources.c sort and number it all into the flat arrays of machine.h.
 *
 * A cluster has no hardware of its own, so cluster.c only loads each of its machines in this way.
 */
#pragma once

#include "model/machine/machine.h"
#include "util/lookup.h"

struct builder_node {
    int id;
    int socket_id;         /* NONE unless stated */
    enum memory_kind kind; /* counts only if the node has no CPUs */
    int64_t bytes;         /* of ordinary memory */
    struct huge_pages huge[MAX_POOLS - 1];
    int huge_count;
    const struct idset *near; /* the nodes that a node with no CPUs serves; NULL for the nearest */
};

struct builder_core {
    const int *cpus;
    int cpu_count;
    int node_id, socket_id;
    int l3; /* numbered from 0, or NONE */
    enum core_kind kind;
};

struct builder_device {
    struct device device;      /* of kind NONE, it is dropped unless a site's rule claims it */
    const struct idset *nodes; /* NULL if unknown */
    int product, class_code;   /* NONE if unknown */
    bool renamed_gpu;          /* a GPU to which the site gives a kind of its own */
};

struct builder_link {
    int one, other; /* builder devices */
    int bandwidth;
};

struct machine_builder {
    struct arena arena; /* ends with the builder; what must last goes into the machine's */
    berth_machine *machine;
    struct builder_node *nodes;
    struct builder_core *cores;
    struct builder_device *devices;
    struct builder_link *links;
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
struct builder_node *builder_add_node(struct machine_builder *builder, int id);
struct builder_core *builder_add_core(struct machine_builder *builder, const struct idset *cpus);
struct builder_core *builder_add_numbered_core(struct machine_builder *builder, int first_cpu, int count);
struct builder_device *builder_add_device(struct machine_builder *builder);
void builder_add_link(struct machine_builder *builder, int one, int other, int bandwidth);

/* Takes a node's huge pages out of its bytes. */
void builder_subtract_huge_pages(struct builder_node *node);

/* Forgets all that a reader has found. */
void builder_clear(struct machine_builder *builder);

/* Each gives an index into the builder, or NONE. */
int builder_find_node(const struct machine_builder *builder, int id);

/*
 * The first device for which device_is_called() holds. Names are indexed as they are first searched, so a
 * device must have all its aliases by the time that it has its `name`.
 */
int builder_find_device(struct machine_builder *builder, const char *name);

/* The readers. */
berth_status builder_from_description(struct machine_builder *builder, const struct doc *doc,
                                      berth_error *error);
berth_status builder_read_devices(struct machine_builder *builder, const struct doc *doc, berth_error *error);
berth_status builder_from_hwloc(struct machine_builder *builder, const struct strbuf *xml, const char *sysfs,
                                berth_error *error);

berth_status builder_from_cluster(struct machine_builder *builder, const struct doc *doc, berth_error *error);

/* A cluster's machine, from its file, or with no `path` from `description`. */
berth_status machine_load_member(const char *path, const struct doc *description, const berth_config *config,
                                 berth_machine **machine, berth_error *error);

/* The steps from a builder to a machine, in their order. */
berth_status builder_apply_site(struct machine_builder *builder, berth_error *error);
berth_status builder_index_nodes(struct machine_builder *builder, berth_error *error);
berth_status builder_index_distances(struct machine_builder *builder, berth_error *error);
berth_status builder_index_devices(struct machine_builder *builder, berth_error *error);
berth_status builder_index_resources(struct machine_builder *builder, berth_error *error);
