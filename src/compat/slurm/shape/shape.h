/*
 * What to ask Slurm for, so that a job's hard rules hold on whichever cores Slurm then chooses.
 *
 * Slurm can wait for so many free cores on so many sockets, but counts memory only by host, and huge pages
 * not at all. So each core stands for an equal share of its node's pages, and a job that needs more pages
 * gets more cores.
 */
#pragma once

#include "compat/slurm/shape/needs.h"
#include "model/alloc/state.h"

struct slurm_shape {
    bool whole_host;
    int sockets; /* 0 if any will do */
    int cores;   /* on each socket, or in all if `sockets` is 0 */
    int threads; /* per core if Slurm is asked for CPUs; 0 if it is asked for cores */
    int tasks;   /* Slurm tasks on each socket, or in all if `sockets` is 0 */
    bool with_devices;
    int64_t mem; /* bytes */
};

static inline int slurm_shape_cores(const struct slurm_shape *shape)
{
    return MAX(shape->sockets, 1) * shape->cores;
}

/* The input and the output of slurm_shape_find(). */
struct shape_query {
    const berth_state *state;
    const berth_request *request; /* for one host */
    int ranks;                    /* Slurm's tasks */
    bool keeps_tasks;             /* whether the shape may have no more tasks than that */
    bool in_cpus;

    bool *hosts; /* by host: those to consider; afterwards, those for which the shape suffices */
    struct slurm_shape shape;
    bool steered;    /* whether Slurm has to choose sockets by their devices */
    bool open_hosts; /* whether the number of hosts is left open; see slurm_would_spread() */
    int fitting;     /* how many hosts the job would fit, were berth to choose its cores */
    int served;      /* how many are left in `hosts` */
};

/* Of the shapes that some host needs, takes the one that suffices for most of the cluster. */
berth_status slurm_shape_find(struct shape_query *shaping, berth_error *error);

/* The fewest CPUs per task with which the tasks take all the shape's cores. */
int slurm_shape_cpus_per_task(const struct slurm_shape *shape);

/*
 * Slurm spreads a job with a mere count of devices over all sockets, once it knows the job's tasks on a host.
 * Such a job either leaves its number of hosts open, which takes two tasks or more, or leaves its devices for
 * berth to count.
 */
bool slurm_would_spread(const struct shape_query *shaping, const struct job_spec *spec);

/*
 * Adds the job's devices as Slurm counts them, such as "vf:1,local_vf:1", each after `prefix`. Returns
 * whether Slurm has to enforce their binding.
 */
bool strbuf_add_gres(struct strbuf *text, const char *prefix, const struct shape_query *shaping,
                     const struct job_spec *spec, bool with_gpus);
