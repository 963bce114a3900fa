/*
 * A request is compiled once, where it enters the library: its layers are merged, its values checked and its
 * policies settled for one machine. All code below that takes the job, and reads no strings.
 */
#pragma once

#include "model/alloc/answer.h"
#include "model/alloc/mask.h"
#include "model/request/request.h"

struct berth_job {
    struct arena arena;
    const berth_request *request; /* for suggestions, which are tried as the flags that they print */
    const berth_machine *machine;
    struct job_spec spec;         /* in a cluster, as compiled for the last model that accepts the request */
    const void *detail;           /* whatever the request's `ops` keep */
    struct resolution resolution; /* zeroed unless the request has a resolver */

    /* In a cluster, by model; NULL for one that lacks hardware which the request names. */
    const berth_job **by_model;
};

DEFINE_CLEANUP(berth_job *, berth_job_free)

/* Hooks for a request that is more than a list of tasks, such as a pod. They keep pods out of the solver. */
struct request_ops {
    /* Sets the job's `spec` and `detail`, in `arena`. */
    berth_status (*compile)(berth_job *job, struct arena *arena, berth_error *error);
    /* Adds what tells two such requests apart, beyond their `spec`. */
    void (*extend_canonical)(const berth_job *job, json_t **canonical);
    /* As place(). */
    berth_status (*place)(const struct host_usage *usage, const berth_job *job, const berth_mask *within,
                          unsigned flags, berth_answer **answer, berth_error *error);
    /* The key by which the user sets the policy for the devices of a selector. */
    const char *(*policy_key)(const berth_job *job, const char *selector);
};

/* As berth_job_compile(), for a job that lives in `arena` and needs no freeing. */
berth_status job_compile(const berth_request *request, const berth_machine *machine, struct arena *arena,
                         berth_job *job, berth_error *error);

/* The same, for a caller that reads the tasks and does not place them. */
berth_status spec_compile(const berth_request *request, const berth_machine *machine, struct arena *arena,
                          struct job_spec *spec, berth_error *error);

/* The job as compiled for one host of its machine; NULL if the host lacks hardware that the request names. */
static inline const berth_job *job_on_host(const berth_job *job, const berth_machine *host)
{
    return job->by_model ? job->by_model[host->model] : job;
}

/* A copy of a job for one host, whose tasks may be changed. It borrows from `job`. NULL on failure. */
berth_job *job_variant(const berth_job *job, struct arena *arena);

/* The variant that takes the least of each range. NULL on failure. */
const berth_job *job_at_least(const berth_job *job, struct arena *arena);

/* Two requests are the same request if these are equal. Ledgers store it. NULL on failure. */
json_t *job_canonical(const berth_job *job);
