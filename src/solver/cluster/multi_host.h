/* A job's tasks, and how many of them each host can take. */
#pragma once

#include "solver/cluster/cluster.h"

struct multi_host {
    struct arena arena;
    const berth_state *state;
    const berth_job *job;
    struct job_spec spec; /* as some host reads it */
    bool divides;         /* its one task, whose count then stands as copies in `job` */
    int64_t trials_left;
    bool exhausted;

    int host_count;
    int *hosts;    /* those that can take any task, best first */
    int *capacity; /* by one of those and by task: the most copies that it can take of that task alone */
};

/* The caller frees it either way. */
berth_status multi_host_init(struct multi_host *multi, const berth_state *state, const berth_job *job,
                             berth_error *error);

static inline void multi_host_free(struct multi_host *multi)
{
    arena_free(&multi->arena);
}

/* The job that is `counts` copies of each task, as the host of this index reads it. False if it cannot. */
bool multi_host_spec(struct multi_host *multi, int host, const int *counts, struct arena *arena,
                     struct job_spec *host_spec);
bool multi_host_fits(struct multi_host *multi, int host, const int *counts);

static inline int *multi_host_capacity(const struct multi_host *multi, int position)
{
    return &multi->capacity[(ptrdiff_t)position * multi->spec.task_count];
}
