/*
 * Where a job goes: CPUs, memory and devices for each of its tasks. This is all that the solver produces. It
 * speaks in kernel ids and device names, so that it keeps its meaning if the hardware changes.
 */
#pragma once

#include "model/alloc/score.h"
#include "model/machine/machine.h"
#include "model/request/job.h"

/* What one node gives of one pool. */
struct mem_alloc {
    int node_id;
    int64_t page_size; /* 0 for ordinary memory */
    int64_t amount;    /* bytes of ordinary memory, or huge pages */
};

struct granted_device {
    const char *name, *kind;
    const char *pci; /* may be NULL */
    const char *selector;
    const struct idset *nodes;
    int distance;
    bool local;
    bool locality_known;
};

/* What one task was given. */
struct task_alloc {
    struct idset cpus, held, home;
    struct idset bound;           /* the nodes that memory is bound to; none if it is not bound */
    struct idset exclusive_nodes; /* nodes that give no memory to other jobs */
    enum mem_mode mem_mode;
    struct mem_alloc *mem; /* ordinary memory first, then by page size; each by node */
    int mem_count;
    struct granted_device *devices;
    int device_count;
    int ranks;           /* the processes that an MPI launcher is to start in it; 0 if unstated */
    struct strings near; /* the devices that it was placed beside, by device_key() */
};

/* What a container gets of its pod's placement. Each list is empty where it gets nothing of its own. */
struct container_alloc {
    const char *container;
    int task; /* may be NONE */
    const char *cpus, *nodes;
};

struct placement {
    struct arena arena; /* holds all that the fields point to, but the machines */
    const berth_machine *machine;

    struct task_alloc *tasks; /* one for each task */
    int task_count;
    bool has_tasks; /* whether answers list the tasks */
    bool optimal;   /* whether the search proved that there is no better one */
    bool whole_host;
    struct strings notes; /* one sentence for each preference that is not met */
    struct score score;   /* not stored in a ledger */

    /* Over several hosts, `machine` is the cluster, and `tasks` are copies of the tasks in `hosts`. */
    struct placement *hosts; /* one for each host */
    int host_count;
    const berth_machine **task_hosts;

    /* Of a pod. */
    struct container_alloc *containers;
    int container_count;
    const char *pod; /* its UID, or NULL */
    struct task_alloc
        *held_hugepages; /* huge pages that are held because its tasks could reach them; may be NULL */
};

/* Leaves it empty. */
void placement_free(struct placement *placement);

/* Of a placement on one host. False if memory ran out; the caller frees `copy` either way. */
bool placement_copy(struct placement *copy, const struct placement *placement);

/* Adds the tasks and notes of another placement on the same host. False if memory ran out. */
bool placement_append(struct placement *placement, const struct placement *more);

static inline const berth_machine *placement_host(const struct placement *placement, int task)
{
    return placement->task_hosts ? placement->task_hosts[task] : placement->machine;
}

/* The sum of all tasks: the only one, or else one made in `arena`. NULL on failure. */
const struct task_alloc *placement_total(const struct placement *placement, struct arena *arena);

static inline int placement_unmet_preferences(const struct placement *placement)
{
    return placement->notes.count;
}

/* The CPUs that its tasks may run on, and all that they hold. */
struct idset placement_cpus(const struct placement *placement);
struct idset placement_held_cpus(const struct placement *placement);

/* Whether their tasks have the same CPUs and memory. */
bool placement_equal(const struct placement *one, const struct placement *other);

/* Adds to what that node gives of that pool. A failure shows in the arena. */
void task_alloc_add_memory(struct arena *arena, struct task_alloc *alloc, struct mem_alloc mem);

/* Bytes of one pool from one node, or from all if `node_id` is NONE. */
int64_t task_alloc_bytes(const struct task_alloc *alloc, int node_id, int64_t page_size);

/* In pages. A page of ordinary memory that is only partly used counts as whole. */
int64_t mem_alloc_pages(const struct mem_alloc *mem);

/* The device's index in the machine, or NONE if it has gone. */
int granted_device_find(const berth_machine *machine, const struct granted_device *device);

/* Whether a device is one that `req` asks for. */
bool device_req_matches(const struct device_req *req, const struct device *device);
