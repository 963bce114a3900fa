/*
 * Sizes a task that asks for GPUs and states no CPU count: it gets its GPUs' share of the cores and memory.
 */
#pragma once

#include "solver/search/sized_task.h"

bool task_takes_gpus(const struct task *task);

/*
 * Moves to the task's next size, and gives its cores and bytes. GPUs with equal shares form a group, and each
 * group gives one size. If there are several groups, a last size mixes them and gets the smallest shares.
 */
bool gpu_share_next(const struct inventory *inventory, struct sized_task *sized, int *cores, int64_t *mem);

/* Whether the task may take the device. A size that comes from one group admits only that group's GPUs. */
bool gpu_share_admits(const berth_machine *machine, const struct sized_task *sized,
                      const struct device *device);
