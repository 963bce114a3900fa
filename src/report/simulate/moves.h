/* berth rebalance, for the movable jobs of a simulation. */
#pragma once

#include "model/alloc/state.h"
#include "report/simulate/simulation.h"
#include "solver/compile.h"

struct running_job {
    double end;
    berth_answer *grant;
    int cores;
    const berth_job *job;
};

/* What a move changes. */
struct running_jobs {
    berth_state *state;
    struct running_job *item;
    int count;
    struct run_stats *stats;
};

/* Moves jobs on the first host where that lets `job` start. Sets `grant` to its place, unbooked, or to NULL.
 */
berth_status moves_make_room(struct running_jobs running, const berth_job *job, berth_answer **grant,
                             berth_error *error);

/* Moves the jobs of one host for which a better place is free. */
berth_status moves_improve(struct running_jobs running, const berth_machine *host, berth_error *error);
