/* cgroup v2: its files, and finding a subtree that berth may write in. */
#pragma once

#include "enforce/enforcer.h"

berth_status cgroup_write(const char *cgroup, const char *file, const char *value, berth_error *error);
berth_status cgroup_make(const char *cgroup, berth_error *error);
bool cgroup_has_controller(const char *cgroup, const char *controller);

/* Turns on for its children those of cpuset, memory and hugetlb that it has. */
berth_status cgroup_pass_controllers(const char *cgroup, berth_error *error);

/* Sets `subtree`, with the controllers passed on. The calling process may be moved to another cgroup. */
berth_status cgroup_find_subtree(berth_enforcer *enforcer, berth_error *error);
