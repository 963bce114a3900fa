/* Runs the search for a whole job on one host, within a budget of steps. */
#pragma once

#include "solver/search/single_task.h"

/* About a second's work. */
enum { SEARCH_STEPS = 100 * 1000 * 1000 };

/* For one of many tries at a variant of a request. */
enum { TRIAL_STEPS = SEARCH_STEPS / 200 };

/* For a search that others have to wait for. */
enum { QUICK_STEPS = SEARCH_STEPS / 500 };

struct search_result {
    bool found;
    bool proven;   /* that the placement is the best, or that there is none */
    bool ran_out;  /* whether more steps might have changed the result */
    int count;     /* the count that a single task got from its range */
    int64_t steps; /* that it took */
};

/*
 * If a placement is found, fills in the tasks, notes and score of `placement`. Fails only if memory runs out.
 */
berth_status decide(const struct host_usage *usage, const struct job_spec *spec, enum search_mode mode,
                    int64_t steps, struct placement *placement, struct search_result *result,
                    berth_error *error);

/* Only tells whether some placement exists. */
berth_status decide_if_fits(const struct host_usage *usage, const struct job_spec *spec, int64_t steps,
                            struct search_result *result, berth_error *error);
