/* cgroup v2: its files, and the subtrees that berth may write in. */
#pragma once

#include <limits.h>

#include "host/enforcement.h"
#include "model/machine/discover/isolated.h"

struct cgroup_path {
    char text[PATH_MAX];
};

struct cgroup_path cgroup_parent(const char *cgroup);

struct cgroup_path cgroup_of(pid_t pid);
bool cgroup_is_populated(const char *cgroup);

/* One line of a file such as memory.stat; 0 if there is none. */
int64_t cgroup_statistic(const char *cgroup, const char *file, const char *key);

/* The bytes of one size that the kernel cannot drop. Huge pages count once they are reserved. */
int64_t cgroup_memory_in_use(const char *cgroup, int64_t page_size);

/* Lets its cpuset have all the nodes that its parent has. */
berth_status cgroup_inherit_nodes(const char *cgroup, berth_error *error);

/* Leaves errno set on failure. */
berth_status cgroup_write(const char *cgroup, const char *file, const char *value, berth_error *error);
berth_status cgroup_make(const char *cgroup, berth_error *error);

/* A process that has ended is no failure. */
berth_status cgroup_admit(const char *cgroup, pid_t pid, berth_error *error);

/* `file` is cgroup.controllers or cgroup.subtree_control. */
bool cgroup_lists(const char *cgroup, const char *file, const char *controller);
berth_status cgroup_check_controllers(const char *cgroup, berth_error *error);

/* Turns on for its children those of cpuset, memory and hugetlb that it has. */
berth_status cgroup_pass_controllers(const char *cgroup, berth_error *error);

struct subtree {
    struct cgroup_path path;
    bool limits_huge_pages;
};

/* Changes nothing. `token` and `caller` name a subtree that is made for one job. */
berth_status subtree_choose(bool isolate, const char *token, pid_t caller, struct subtree *subtree,
                            berth_error *error);

/*
 * Whether the caller may have a cgroup without asking for one. That is not so if it would take a job out of a
 * service, a container or a job of Slurm's, and so out of their limits.
 */
bool subtree_is_at_hand(void);

/* Makes the subtree that was chosen for a job's cgroup, with the controllers passed on. */
berth_status subtree_make(const char *job, const struct attach_args *attach, berth_error *error);

/* If berth made it for one job, removes it, or lets systemd do so. */
void subtree_remove(const char *subtree);

/* The name of its systemd scope, if berth asked for one; else NULL. */
const char *subtree_scope(const char *subtree);

/* The name of the process with which berthd keeps a job's systemd scope in existence. */
#define SENTINEL_NAME "(sentinel)"
