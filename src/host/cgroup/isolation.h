/*
 * Keeping other processes and interrupts off a job's cores. The job's subtree becomes a cpuset partition,
 * whose CPUs the kernel takes from every other cgroup and gives back when the subtree goes.
 */
#pragma once

#include "host/cgroup/cgroup.h"
#include "model/alloc/answer.h"

/* Whether the host would have a CPU left for everything else, and no other cgroup names the job's.
 * `released`, unless NULL, are isolated now and will not be. */
berth_status isolation_check(const struct grant *grant, const struct idset *released, berth_error *error);

/* For a grant whose cgroup exists. Repeating it is harmless. */
berth_status isolation_start(const struct grant *grant, berth_error *error);
void isolation_end(const struct grant *grant);

/* The job's subtree, or the job's own cgroup within it where another cgroup names all CPUs. */
struct cgroup_path isolation_partition(const struct grant *grant);

bool isolation_holds(const struct grant *grant);

/* Whether it is a valid partition without load balancing. */
bool cgroup_is_unbalanced(const char *cgroup);
