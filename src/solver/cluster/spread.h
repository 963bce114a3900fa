/* A job's tasks, and how many of them each host can take. */
#pragma once

#include "solver/cluster/cluster.h"

struct spread {
    struct arena arena;
    const berth_state *state;
    const berth_job *whole;
    struct job_spec job; /* as some host reads it */
    bool divides;        /* its one task, whose count then stands as copies in `job` */
    int64_t trials_left;
    bool cut_short;

    int host_count;
    int *hosts; /* those that can take any task, best first */
    int *room;  /* by one of those and by task: the most copies that it can take of that task alone */
};

/* The caller frees it either way. */
berth_status spread_init(struct spread *spread, const berth_state *state, const berth_job *job,
                         berth_error *error);

static inline void spread_free(struct spread *spread)
{
    arena_free(&spread->arena);
}

/* The job that is `counts` copies of each task, as the host of this index reads it. False if it cannot. */
bool spread_piece(struct spread *spread, int host, const int *counts, struct arena *arena,
                  struct job_spec *piece);
bool spread_fits(struct spread *spread, int host, const int *counts);

static inline int *spread_room(const struct spread *spread, int position)
{
    return &spread->room[(ptrdiff_t)position * spread->job.task_count];
}
