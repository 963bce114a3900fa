/* The variables that tell a job its grant. */
#pragma once

#include "model/alloc/answer.h"

/* Lists the defaults that berth has set, as NAME=VALUE with spaces between. */
#define DEFAULTS_VARIABLE "BERTH_DEFAULTS"

/* Adds berth's own variables as NAME=VALUE, for `alloc`, which is task `rank` or, if that is NONE, the total.
 */
void environment_describe(const struct grant *grant, const struct task_alloc *alloc, int rank,
                          struct arena *arena, struct strings *variables);

/* Adds those, and the ones for OpenMP, MPI and GPUs. Reads the caller's environment for its own settings. */
void environment_of(const struct grant *grant, const struct task_alloc *alloc, int rank, struct arena *arena,
                    struct strings *variables);

/* Adds the variables for GPUs again, so that a task sees those of `shown`. */
void environment_show_gpus(const struct grant *grant, const struct task_alloc *shown, struct arena *arena,
                           struct strings *variables);
