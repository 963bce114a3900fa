/*
 * A task at one size: a fixed count of cores or CPUs, and fixed amounts of memory. A task with a range has
 * one size for each count, and the search tries the sizes in order of preference.
 */
#pragma once

#include "solver/search/inventory.h"

/* The unit in which the search counts. A home node's share of memory is in proportion to its units. */
enum measure {
    BY_CORE,   /* whole cores, by number */
    BY_THREAD, /* single CPUs */
    BY_FILL,   /* CPUs out of whole cores of unlike sizes, of which one may be left partly used */
    BY_WEIGHT, /* whole cores of unlike sizes, each weighing its CPUs */
    BY_NODE,   /* nodes, with or without CPUs: to find how few reach some devices */
};

/* A request for pages from one pool. */
struct mem_req {
    int pool; /* NONE if the machine has no pages of the size */
    int64_t page_size;
    int64_t pages;
    enum policy policy;
};

/* The cores and MiB that go with one GPU, in fixed point. */
struct gpu_share {
    int64_t cores, mebibytes;
};

struct sized_task {
    const struct task *task;
    int task_index;
    int cursor; /* where sized_task_next() continues */
    int count;  /* in cores or CPUs, as the request counts */
    int rank;   /* step 1 of the score */

    enum measure measure;
    int units;                /* the count, in the unit of `measure` */
    int per_socket, per_node; /* units; 0 for any */
    int width_limit;          /* the limit of cpu=restricted, or 0 until it is needed */

    int64_t mem; /* bytes */
    struct mem_req mem_reqs[MAX_POOLS];
    int mem_req_count;

    bool same_gpu_share; /* whether only GPUs whose share equals `share` may be taken */
    struct gpu_share share;
};

/* Lower scores are better, so step 1 is the negated count unless the task prefers the least of its range. */
static inline int64_t count_rank(const struct task *task, int64_t count)
{
    return task->least ? count : -count;
}

/* The inverse of count_rank(). */
static inline int64_t count_of_rank(const struct task *task, int64_t rank)
{
    return task->least ? rank : -rank;
}

/* Likewise, step 4 is the negated width under cpu=spread, which prefers the most nodes. */
static inline int64_t width_rank(const struct task *task, int64_t width)
{
    return task->cpu_policy == POLICY_SPREAD ? -width : width;
}

/* A position before the task's first size, for sized_task_next(). */
struct sized_task sized_task_start(const struct inventory *inventory, int task_index);

/*
 * Moves to the next size, in order of preference. A range skips the counts above `max_count`. False if there
 * are no more.
 */
bool sized_task_next(const struct inventory *inventory, struct sized_task *sized, int max_count);

/* The task's smallest size, whether or not it could fit. False if its shape cannot be met. */
bool sized_task_smallest(const struct inventory *inventory, int task_index, struct sized_task *sized);

/*
 * Whether the pages must be aligned. A policy that keeps them on the home always demands it. Any other policy
 * but `none` demands it only in the `aligned` pass of the search.
 */
static inline bool mem_req_is_aligned(const struct mem_req *mem_req, bool aligned)
{
    return policy_is_on_home(mem_req->policy) || (aligned && mem_req->policy != POLICY_NONE);
}

/* Whether the task may do without aligned memory, at a cost in step 2. */
bool sized_task_may_misalign(const struct sized_task *sized);
