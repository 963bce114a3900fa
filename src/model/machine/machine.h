/*
 * One host as flat arrays that never change once loaded.
 *
 * `node`, `socket`, `core` and the like are indexes into these arrays. Kernel numbers, which may be
 * sparse, are called ids and fill every idset.
 */
#pragma once

#include "model/config/config.h"
#include "model/machine/partition.h"
#include "util/lookup.h"
#include "util/numbers.h"

enum { MAX_NODES = 1024, MAX_DEVICES = 16384, MAX_DISTANCE = 4095 };

/* Pool 0 is ordinary memory; the others are huge pages, by rising size. */
enum { ORDINARY = 0 };

enum { VENDOR_AMD = 0x1002, VENDOR_NVIDIA = 0x10de, VENDOR_INTEL = 0x8086 };

struct core {
    const int *cpus; /* ids, ascending */
    int cpu_count;
    int usable; /* those of them that the caller's cpuset allows */
    int slot;   /* its logical number among the usable cores, as hwloc and MPI count */
    int node, socket;
    int l3; /* NONE if it has none */
    enum core_kind kind;
};

struct node {
    int id;
    enum memory_kind kind; /* MEMORY_DRAM exactly if the node has CPUs */
    int first_core, core_count;
    int grantable_cpus;           /* allowed, and not reserved */
    int gpus;                     /* local to it */
    int64_t installed[MAX_POOLS]; /* pages */
    int64_t capacity[MAX_POOLS];  /* less the reserve; 0 if the caller's cpuset leaves the node out */
    bool has_memory;
    int socket;         /* NONE unless the node lies in exactly one */
    int distance_class; /* the first node that is as far as this one from all the others */
};

/* The nodes that some devices are local to. */
struct locality {
    struct idset nodes;
    bool known;
    const bool *local;   /* by node */
    const int *distance; /* from each node to the nearest of them */
};

struct device {
    const char *name;
    const char *pci; /* these three may be NULL */
    const char *uuid;
    const char *parent; /* of a VF */
    const char *parent_pci;
    const char *model; /* NULL if unknown */
    int64_t memory;    /* a GPU's, in bytes; 0 if unknown */
    bool has_mig;      /* whether MIG splits it, so that no job can have it whole */
    bool has_minor;
    int minor; /* the N of /dev/nvidiaN, which need not follow the order of the bus */
    struct strings aliases;
    int kind;
    int vendor; /* NONE if unknown */
    int locality;
    /* Equal for devices under one outermost PCIe switch, or else in one slot. */
    int fabric;
    int inner_switch; /* NONE outside a switch */
    int gpu;          /* its place among the GPUs, whatever the site calls them, or NONE */
};

/* A Kubernetes extended resource, and the devices behind it. */
struct resource {
    const char *name, *selector;
    int kind;
    bool is_steered; /* berth, not the kubelet, picks among its devices */
};

enum machine_origin { ORIGIN_LIVE, ORIGIN_FILE };

struct berth_machine {
    struct arena arena;
    const berth_config *config;
    enum machine_origin origin;
    const char *source; /* a file, or the variable that made hwloc show another machine */
    const char *name;
    const char *arch; /* NULL if unknown */
    struct strings partitions, properties;
    struct strings warnings;

    struct idset cpus;
    struct idset allowed_cpus;
    struct idset reserved_cpus;
    int core_count;
    struct core *cores; /* in order of node, socket, L3 and first CPU */
    int threads;        /* the most usable CPUs in a core */
    bool uneven;        /* whether usable cores differ in size */
    int l3_count;
    int socket_count;
    int *socket_ids;

    int node_count, pool_count;
    struct node *nodes; /* in order of id */
    int64_t page_size[MAX_POOLS];
    struct node_groups groups;

    /* Tables, read through the functions below. */
    int *distances;
    int *neighbours;
    bool *in_socket;
    bool *in_l3;
    bool *serves;

    struct strings kinds;
    int device_count, locality_count;
    struct device *devices; /* the VFs of a parent lie side by side */
    struct locality *localities;
    int fabric_count;
    int gpu_count;
    int resource_count;
    int *gpu_links;
    struct resource *resources;

    /* Only a cluster has these. Each host is a shallow copy of one of the models, and owns no memory. */
    berth_machine **hosts, **models;
    struct lookup host_names;
    int host_count, model_count;
    struct partition_table settings;

    /* Of a host in a cluster. */
    int index;
    int host_class; /* the index of the first host that differs from it only by name */
    int model;      /* an index into the cluster's models */
    int weight;
    bool down;         /* out of service, or only in partitions that are */
    bool counts_cores; /* whether the batch system calls each of its cores one CPU */
};

DEFINE_CLEANUP(berth_machine *, berth_machine_free)

/* Whether the description of a cluster loads, at a site with no config. */
berth_status cluster_check(const char *source, json_t *json, berth_error *error);

/* The live host, as another process's cpuset narrows it. With a `caller` of NONE, all of it. */
berth_status machine_load_for(pid_t caller, const berth_config *config, berth_machine **machine,
                              berth_error *error);

/* From a description. `source` names it in messages, and has to outlive the machine. */
berth_status machine_from_json(const char *source, json_t *json, const berth_config *config,
                               berth_machine **machine, berth_error *error);

/*
 * Without the host's name, and its GPUs' links and UUIDs. `all_vfs` keeps those in no resource. NULL
 * on failure.
 */
json_t *machine_to_description(const berth_machine *machine, bool all_vfs);

static inline int machine_distance(const berth_machine *machine, int from, int to)
{
    return machine->distances[from * machine->node_count + to];
}

static inline int machine_round_trip(const berth_machine *machine, int one, int other)
{
    return machine_distance(machine, one, other) + machine_distance(machine, other, one);
}

/* All nodes, by rising round trip from `node`. */
static inline const int *machine_neighbours(const berth_machine *machine, int node)
{
    return &machine->neighbours[(ptrdiff_t)node * machine->node_count];
}

/* Whether the node has CPUs in the socket or L3. A node with none goes with the nodes that it serves. */
static inline bool machine_in_socket(const berth_machine *machine, int node, int socket)
{
    return machine->in_socket[node * machine->socket_count + socket];
}

static inline bool machine_in_l3(const berth_machine *machine, int node, int l3)
{
    return machine->in_l3[node * machine->l3_count + l3];
}

/* Whether the memory of `source` is local to the CPUs of `node`: its own, or HBM or CXL beside it. */
static inline bool machine_serves(const berth_machine *machine, int source, int node)
{
    return machine->serves[source * machine->node_count + node];
}

static inline const struct locality *machine_locality(const berth_machine *machine, int device)
{
    return &machine->localities[machine->devices[device].locality];
}

/* The bandwidth of the direct link between two devices, in no fixed unit; 0 if there is none. */
int machine_link(const berth_machine *machine, int device, int other);

/* Each gives NONE if there is no such thing. A page size of 0 means ordinary memory. */
int machine_find_node(const berth_machine *machine, int id);
int machine_find_host(const berth_machine *cluster, const char *name);
int machine_find_socket(const berth_machine *machine, int id);
int machine_find_pool(const berth_machine *machine, int64_t page_size);

/* The inverse of machine_find_pool(). */
static inline int64_t machine_huge_page_size(const berth_machine *machine, int pool)
{
    return pool == ORDINARY ? 0 : machine->page_size[pool];
}

void machine_node_cpus(const berth_machine *machine, int node, struct idset *cpus);
void machine_socket_cpus(const berth_machine *machine, int socket, struct idset *cpus);
void core_add_cpus(const struct core *core, struct idset *cpus);

static inline bool core_overlaps(const struct core *core, const struct idset *cpus)
{
    for (int i = 0; i < core->cpu_count; i++)
        if (idset_has(cpus, core->cpus[i]))
            return true;
    return false;
}

/* Whether a job may have it whole, once it is free. */
static inline bool core_is_grantable(const berth_machine *machine, const struct core *core)
{
    return core->usable && !core_overlaps(core, &machine->reserved_cpus);
}

/* In the order of the bus, by which drivers number GPUs; without addresses, in that of the machine. */
bool device_precedes(const struct device *one, const struct device *other);

/* As lspci prints an address whose domain is 0000, and as users may; NULL for any other. */
const char *pci_without_domain(const char *pci);

/* Whether `name` is the device's own name, PCI address or alias. */
bool device_is_called(const struct device *device, const char *name);
bool device_is_child_of(const struct device *device, const char *name);

/* Whether `name` is its model or a word of that, in any letter case, with _ standing for a blank. */
bool device_has_model(const struct device *device, const char *name);

/* Whether KIND:NAME selects it. `name` may be NULL. */
bool device_is_selected(const struct device *device, int kind, const char *name);

/* The first device that is called so, or NONE. */
int machine_find_called(const berth_machine *machine, const char *name);

/* NULL for a resource without locality. */
const struct resource *machine_find_resource(const berth_machine *machine, const char *name);
bool resource_has(const berth_machine *machine, const struct resource *resource, int device);

/*
 * Before the machine is used: takes the kubelet's word for the devices of a resource, unless the site has
 * named some, or the ids are not all devices of one kind. A failure shows in the machine's arena.
 */
void machine_learn_resource(berth_machine *machine, const char *name, const struct strings *ids);

/* Likewise notes that berth picks among the devices of a resource, if it knows them. */
void machine_steer_resource(berth_machine *machine, const char *name);

/* What a ledger knows a device by: its PCI address, which outlasts a renaming, or else its name. */
static inline const char *device_key(const struct device *device)
{
    return device->pci ? device->pci : device->name;
}

/* NONE if no device has this key. */
int machine_find_device(const berth_machine *machine, const char *key);

/* "did you mean ...?" among the devices, or a pointer to the full list. */
struct shortstr machine_device_advice(const berth_machine *machine, const char *typed);
