/* The variables that tell a job its grant. */
#pragma once

#include "model/alloc/answer.h"

/* Adds berth's own variables as NAME=VALUE, for `alloc`, which is task `rank` or, if that is NONE, the total.
 */
void environment_describe(const struct grant *grant, const struct task_alloc *alloc, int rank,
                          struct arena *arena, struct strings *variables);

/* Adds those, and the ones for OpenMP, MPI and GPUs. Reads the caller's environment for its own settings. */
void environment_of(const struct grant *grant, const struct task_alloc *alloc, int rank, struct arena *arena,
                    struct strings *variables);

/* NULL unless the device is one of that vendor's GPUs. */
const struct device *granted_gpu(const berth_machine *machine, const struct granted_device *granted,
                                 int vendor);

/*
 * Adds the task's GPUs of one vendor as that vendor's tools name them, and returns how many there are.
 * They number only the GPUs that they can open, so under a device filter the numbers start from 0.
 */
int strbuf_add_gpus(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc,
                    int vendor, bool filtered);
