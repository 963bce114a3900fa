/* A job that may span hosts, and how many copies of each of its tasks each host can take. */
#pragma once

#include "solver/cluster/cluster.h"

struct multi_host {
    struct arena arena;
    const berth_state *state;
    const berth_job *job;
    struct job_spec spec; /* a copy of the job's */
    bool divides;         /* whether the one task's count is divided; `spec` then has a copy per unit */
    int64_t trials_left;
    bool exhausted;
    int *counts; /* by task: what its range is fixed at on all hosts, or 0; may be NULL */

    int host_count;
    int *hosts;    /* the indexes of the hosts that can take some task, best first */
    int *capacity; /* by position in `hosts` and by task: the most copies of that task alone */
};

/* The caller frees it either way. */
berth_status multi_host_init(struct multi_host *multi, const berth_state *state, const berth_job *job,
                             berth_error *error);

static inline void multi_host_free(struct multi_host *multi)
{
    arena_free(&multi->arena);
}

/*
 * The spec of `counts` copies of each task, for the host with this index. False if that host cannot run them.
 */
bool multi_host_spec(struct multi_host *multi, int host, const int *counts, struct arena *arena,
                     struct job_spec *host_spec);
bool multi_host_fits(struct multi_host *multi, int host, const int *counts);

static inline int *multi_host_capacity(const struct multi_host *multi, int position)
{
    return &multi->capacity[(ptrdiff_t)position * multi->spec.task_count];
}
