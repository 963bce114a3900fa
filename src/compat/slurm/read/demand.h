/* What one component of a job asks of Slurm, as numbers. A count or a size of 0 is one that was not stated.
 */
#pragma once

#include "compat/slurm/read/options.h"

enum { MAX_GRES_KINDS = 8 };

/* One kind of generic resource. */
struct gres_demand {
    const char *kind;
    const char *type; /* may be NULL */
    int per_host, per_task, total;
};

struct demand {
    int least_hosts, most_hosts;
    int tasks;
    int tasks_per_host, tasks_per_socket, tasks_per_core;
    int cpus_per_task, cpus_per_gpu, least_cpus;
    int sockets, cores, threads; /* minimums for a host; `threads` also limits those in use on a core */
    bool exclusive;

    bool mem_stated, whole_memory;
    int64_t mem_per_host, mem_per_cpu, mem_per_gpu;

    struct gres_demand gres[MAX_GRES_KINDS];
    int gres_count;

    struct strings partitions, required, excluded;
    const char *constraint; /* may be NULL */
};

berth_status demand_read(const struct batch_reader *reader, const struct settings *options,
                         struct demand *demand);

/* Fills in the `gres`. */
berth_status demand_read_gres(const struct batch_reader *reader, const struct settings *options,
                              struct demand *demand);

static inline bool gres_is_gpu(const struct gres_demand *gres)
{
    return word_is(gres->kind, "gpu");
}
