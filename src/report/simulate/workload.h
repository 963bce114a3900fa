/* The jobs of a simulation, from a trace or drawn from a mix. */
#pragma once

#include "model/alloc/state.h"
#include "model/request/request.h"

enum { MAX_ARRIVALS = 10 * 1000 * 1000 };

struct job_arrival {
    double time, length; /* seconds */
    int kind;
    int line; /* of a trace, which orders the jobs of one second */
};

struct workload {
    struct arena arena;
    json_t *kinds;                /* an array of request documents */
    struct job_arrival *arrivals; /* in order of time */
    int count;
    int skipped; /* lines of a trace that tell of no run */
};

struct workload_source {
    const char *path, *label;
    const berth_request *flags; /* over each job's own keys */
    int jobs;                   /* 0 for the usual number, or a whole trace */
    double load;                /* of all cores; 0 for the usual, or a trace's own */
    uint64_t seed;
};

/* The caller frees the workload either way. */
berth_status workload_from_trace(const struct workload_source *source, const berth_state *idle,
                                 struct workload *workload, berth_error *error);
berth_status workload_from_mix(const struct workload_source *source, const berth_state *idle,
                               struct workload *workload, berth_error *error);
void workload_free(struct workload *workload);

/* NULL on failure. */
struct job_arrival *workload_add(struct workload *workload);

/*
 * Fills a request that must not outlive `flags`, and whose arena the caller frees either way. `policies`,
 * unless NULL, replace all of the kind's own.
 */
berth_status workload_request(json_t *kind, const berth_request *flags, const char *policies,
                              berth_request *request, berth_error *error);

/* The number of cores that jobs can get. */
int state_cores(const berth_state *state);
int placement_cores(const struct placement *placement, bool with_idle);

/* The cores that a job would hold; 0 if it can never fit, and then `reason`, unless NULL, says why. */
berth_status plan_cores(const berth_state *idle, const berth_request *request, int *cores,
                        struct shortstr *reason, berth_error *error);
