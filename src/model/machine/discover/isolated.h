/* The CPUs that isolated jobs have taken from all other processes. */
#pragma once

#include "util/idset.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* How the name of a cgroup starts that berth has made for one job. */
#define JOB_PREFIX "berth-"
#define JOB_SUBTREE CGROUP_ROOT "/" JOB_PREFIX

/* Adds them, as the kernel has them now, whatever ledger the jobs are in. */
void isolated_cpus_find(struct idset *cpus);

/* Adds those of one cgroup. False unless it is a valid cpuset partition. */
bool isolated_cpus_of(const char *cgroup, struct idset *cpus);
