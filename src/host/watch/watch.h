/*
 * Holds a job to its CPUs and its amount of memory where no cgroup does. The job's keeper calls these at
 * intervals.
 */
#pragma once

#include "host/watch/tree.h"
#include "model/alloc/grant.h"

enum { WATCH_INTERVAL_MS = 1000 };

/* Start it zeroed, but for the grant. */
struct watch {
    const struct grant *grant;
    /* The last exact measurement: its processes by pid, and the bytes that they used together. */
    struct process_tree measured;
    int64_t used;
    bool over_limit; /* stays set */
};

static inline void watch_free(struct watch *watch)
{
    process_tree_free(&watch->measured);
}

static inline bool watch_is_needed(const struct grant *grant)
{
    return !grant->cgroup;
}

/* In bytes, for all tasks together. 0 if some task has no limit. */
int64_t watch_memory_limit(const struct grant *grant);

/* Whether some thread has left the grant. With `moves`, brings those back. */
bool watch_threads(const struct grant *grant, const struct process_tree *tree, bool moves);

/* Sets `over_limit`. */
void watch_memory(struct watch *watch, struct process_tree *tree);
