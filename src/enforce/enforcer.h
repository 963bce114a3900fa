/* The ways to hold a job to its grant. Each driver adds to affinity and a memory policy, which every job
 * gets. */
#pragma once

#include "grant/answer.h"

struct berth_enforcer {
    struct arena arena;
    const struct driver *driver;
    struct strings caveats;

    /* The cgroup driver's. */
    const char *subtree; /* where berth may write */
    const char *job;     /* the job's cgroup, once it is made */
    int job_lock;        /* a descriptor of it, whose lock tells other jobs that it is not litter; or -1 */
};

/* A step that a driver does not need is NULL. */
struct driver {
    const char *name;
    berth_status (*open)(berth_enforcer *enforcer, berth_error *error);
    berth_status (*prepare)(berth_enforcer *enforcer, const berth_answer *grant, berth_error *error);
    berth_status (*enter)(const berth_enforcer *enforcer, size_t task, berth_error *error);
    bool (*peak_memory)(const berth_enforcer *enforcer, int64_t *bytes);
    void (*finish)(berth_enforcer *enforcer);
};

extern const struct driver cgroup_driver;
