/* The end of a job, as it is reported to a ledger and as the history has it. */
#pragma once

#include "model/alloc/grant.h"

/* Who reports the end, and so what it means for the grant. */
enum reporter {
    REPORTER_OWNER,   /* has waited for all the job's processes, so the grant goes */
    REPORTER_JOINER,  /* has only run a further command in the grant */
    REPORTER_WITNESS, /* knows how the job ended, but not whether all its processes have */
};

struct job_end {
    const char *name, *token;
    enum reporter reporter;
    enum outcome outcome; /* OUTCOME_UNKNOWN leaves it to the exit status */
    int exit_status;      /* these two are negative if unknown */
    int64_t peak_memory;
    int64_t cpu_time; /* in microseconds; 0 if unknown */
};

/* An end of which only the outcome is known. */
static inline struct job_end job_end_of(const char *name, const char *token, enum reporter reporter,
                                        enum outcome outcome)
{
    return (struct job_end){name, token, reporter, outcome, NONE, NONE, 0};
}

/* One of several jobs that have run in one grant, one after another. */
struct earlier_job {
    const char *name;
    int64_t started, ended, exit_status, peak_memory, cpu_time;
};

enum { MAX_EARLIER_JOBS = 255 };

/* Such jobs, and the name of the one after them, to which the grant has passed. */
struct succession {
    const char *token, *name;
    struct earlier_job *jobs;
    int count;
};

struct past_job {
    struct grant
        grant; /* its `created` is the job's start; it has no tasks if the job never left the queue */
    const char *reason; /* why such a job waited; may be NULL */
    int64_t ended;
    enum outcome outcome;
    int64_t exit_status, peak_memory; /* NONE if unknown */
    int64_t cpu_time;                 /* as in job_end */
};

static inline void past_job_free(struct past_job *job)
{
    grant_free(&job->grant);
}

static inline bool past_job_has_run(const struct past_job *job)
{
    return job->grant.placement.task_count > 0;
}

/* Its CPUs times the seconds that it had them. */
int64_t past_job_cpu_seconds(const struct past_job *job);

/* Its answer, without the rest. NULL on failure. */
json_t *past_job_to_json(const struct past_job *job);
berth_status past_job_from_json(const berth_machine *machine, const json_t *json, struct past_job *job,
                                berth_error *error);

typedef berth_status history_visitor(void *context, const struct past_job *job, berth_error *error);
