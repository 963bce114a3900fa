/* The size of a job that asks for GPUs and states no CPU count. */
#pragma once

#include "solver/search/sized_task.h"

bool task_takes_gpus(const struct task *task);

/*
 * Where GPUs differ in their share, there is a goal for each class of them, and last one that
 * mixes them and gets the smallest shares.
 */
bool gpu_share_next(const struct inventory *inventory, struct sized_task *sized, int *cores, int64_t *mem);

/* Whether the goal's class, if it has one, admits the device. */
bool gpu_share_admits(const berth_machine *machine, const struct sized_task *sized,
                      const struct device *device);
