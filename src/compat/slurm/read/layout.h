/*
 * A model of what Slurm's select/cons_tres gives a job on an idle cluster: which hosts, and how much of each.
 * It decides amounts alone. berth's own search then picks the cores, nodes and devices.
 */
#pragma once

#include "compat/slurm/read/demand.h"

/* What a component gets of one host. */
struct share {
    const berth_machine *host; /* NULL in a layout that fits nowhere */
    int tasks;
    int cpus;    /* as Slurm charges them */
    int cores;   /* that those lie on */
    int sockets; /* over which the cores lie evenly; 0 if any will do */
    int64_t mem;
    int devices[MAX_GRES_KINDS]; /* as the demand lists them */
};

struct layout {
    const struct demand *demand;
    const struct partition_settings *partition;
    const char *partition_name; /* may be NULL */
    struct share *shares;
    int count;
    bool *eligible;      /* by host: whether the job's options let it run there */
    const char *refusal; /* NULL if it fits */
    berth_status status;
};

static inline int cluster_size(const berth_machine *machine)
{
    return MAX(machine->host_count, 1);
}

static inline const berth_machine *cluster_host(const berth_machine *machine, int index)
{
    return machine->host_count ? machine->hosts[index] : machine;
}

/*
 * Lays a component out on hosts that pass `filter`, which may be NULL, and that are not `taken`, and marks
 * them as taken. A refused component, or one with no machine, gets even shares of the fewest hosts that it
 * asks for.
 */
void layout_find(const struct batch_reader *reader, const struct demand *demand,
                 const struct host_filter *filter, bool *taken, struct layout *layout);

/* ---- One host: share.c ---- */

/* Whether it has the sockets, cores and threads that the job sets as minimums. */
bool share_is_possible(const struct layout *layout, const berth_machine *host);

/* The devices of the host that would serve. */
int share_devices(const struct gres_demand *gres, const berth_machine *host);

/* Whether its GPUs have models. Otherwise a type is a property of the host. */
bool host_has_gpu_models(const berth_machine *host);

/* How many threads of each core the job uses. */
int share_threads(const struct layout *layout, const berth_machine *host);

/*
 * Works out the rest of a share from its host, its tasks and its part of each total of devices. Returns what
 * the host has too little of, or NULL.
 */
const char *share_complete(const struct layout *layout, struct share *share);

/* Whether the partition's limit on memory for each CPU gives the share more CPUs than its tasks ask for. */
bool share_is_raised(const struct layout *layout, const struct share *share);
