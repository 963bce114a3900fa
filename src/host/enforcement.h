/*
 * The ways to hold a job to its grant: affinity.c, and cgroup/cgroup.c, which writes the cpuset. Each driver
 * adds to the affinity and memory policy that every task sets for itself. All that a driver knows is in the
 * grant, so any process can undo what another has done.
 */
#pragma once

#include "model/alloc/grant.h"

struct enforce_opts {
    unsigned flags;         /* the caller's, which have to hold */
    enum enforcement usual; /* these two give way, with a caveat */
    bool isolate_if_possible;
    bool cgroup_if_at_hand; /* gives way in silence */
    pid_t caller;
};

/* A process, and the task that it runs. */
struct task_pid {
    pid_t pid;
    size_t task;
    int64_t start; /* as it was when the caller's right to it was checked */
};

typedef pid_t scope_holder_starter(const char *cgroup);

struct attach_args {
    struct task_pid *task_pids;
    size_t count;
    /*
     * systemd removes a scope that has no process. The scope holder is one that may be moved to a cgroup
     * beside the job's, to keep the scope there. If `start_scope_holder` is not NULL, that starts one
     * instead.
     */
    pid_t scope_holder;
    scope_holder_starter *start_scope_holder;
};

/* Whether the flags can be had at all, so that a request need not wait to be told. */
berth_status enforcement_check(const struct enforce_opts *opts, berth_error *error);

/* Sets the grant's `enforcement`, `cgroup`, `isolated` and `caveats`. Changes nothing in the kernel. */
berth_status enforcement_choose(struct grant *grant, const struct enforce_opts *opts, berth_error *error);

berth_status enforcement_apply(const struct grant *grant, const struct attach_args *attach,
                               berth_error *error);

/* After the grant's placement has changed: changes what enforcement_apply() has set. */
berth_status enforcement_update(const struct grant *grant, berth_error *error);

/* The task that a process of the grant belongs to; NONE if the driver cannot tell. */
int enforcement_task_of(const struct grant *grant, int64_t pid);

/* The bytes of one size that a task uses and cannot drop; NONE if the driver cannot tell. */
int64_t enforcement_memory_in_use(const struct grant *grant, int task, int64_t page_size);

/* Of all its processes so far, in microseconds; 0 if the driver cannot tell. */
int64_t enforcement_cpu_time(const struct grant *grant);

/* False if the driver cannot tell. */
bool enforcement_is_occupied(const struct grant *grant);

/* In bytes; NONE if the driver cannot tell. */
int64_t enforcement_peak_memory(const struct grant *grant);

/* How many of its processes the kernel has killed for lack of memory; 0 if the driver cannot tell. */
int64_t enforcement_oom_kills(const struct grant *grant);

/* Kills the processes that the driver knows of. */
void enforcement_kill(const struct grant *grant);

/* Undoes what the caller is allowed to. Processes that remain stay confined, but are no longer isolated. */
void enforcement_undo(const struct grant *grant);

/* A step that a driver does not need is NULL. */
struct driver {
    const char *name;
    berth_status (*check)(bool isolate, pid_t caller, berth_error *error);
    /* Fails wherever `check` would. */
    berth_status (*choose)(struct grant *grant, bool isolate, pid_t caller, berth_error *error);
    berth_status (*apply)(const struct grant *grant, const struct attach_args *attach, berth_error *error);
    bool (*is_occupied)(const struct grant *grant);
    int64_t (*peak_memory)(const struct grant *grant);
    int64_t (*oom_kills)(const struct grant *grant);
    void (*kill)(const struct grant *grant);
    void (*undo)(const struct grant *grant);
    berth_status (*update)(const struct grant *grant, berth_error *error);
    int (*task_of)(const struct grant *grant, int64_t pid);
    int64_t (*memory_in_use)(const struct grant *grant, int task, int64_t page_size);
    int64_t (*cpu_time)(const struct grant *grant);
};

extern const struct driver cgroup_driver;
