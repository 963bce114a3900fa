/* Keeps a cgroup from the GPUs and VFIO devices that it was not granted. */
#pragma once

#include "model/alloc/answer.h"

/*
 * Other devices are not affected, nor are files that are already open. The cgroup has to be new, and keeps
 * the filter for life. Needs root.
 */
berth_status device_filter_attach(const char *cgroup, const struct task_alloc *alloc, berth_error *error);
