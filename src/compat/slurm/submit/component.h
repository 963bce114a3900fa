/*
 * Turns a whole job, or one component of a heterogeneous job, into options of sbatch. component_hosts.c
 * chooses where it may run, and component_resources.c says what it takes on each host.
 */
#pragma once

#include "compat/batch/submit/submission.h"
#include "compat/slurm/read/demand.h"
#include "compat/slurm/shape/shape.h"

/* What a job in Slurm's terms says already. */
struct written_job {
    const berth_request *request;
    struct sbatch_options options;
    struct demand demand; /* of its first component */
};

struct component {
    berth_submission *submission;
    struct conversion *conversion;
    struct arena *arena;
    struct job_spec *spec; /* the conversion's */
    struct host_filter filter;
    struct strings partitions; /* in which it fits */
    int host_count;            /* 0 if Slurm chooses */
    bool *hosts;               /* those that it may use */
    int least_cores;           /* of a host that Slurm would choose */
};

/* Fills a zeroed request, which the caller frees either way with request_clear(). */
berth_status request_from_spec(const struct job_spec *spec, berth_request *request, berth_error *error);

/* Whether only berth's own plan can size it, or find a host for it. */
bool job_needs_a_plan(const struct job_spec *spec);

/* Chooses its partitions, its number of hosts and the hosts that it may use, or leaves a refusal. */
berth_status component_find_hosts(struct component *component, berth_answer **refusal, berth_error *error);

/* Adds those choices as --partition and --exclude. */
void component_add_hosts(const struct component *component);

/* Whether berth's own flags change how much a job in Slurm's terms takes. */
bool written_is_resized(const struct written_job *written);

/* Adds what the options of such a job lack of the shape. */
void written_add_shape(const struct component *component, const struct shape_query *shaping,
                       const struct job_spec *host_spec);
