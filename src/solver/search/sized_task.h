/* One task with its size settled. A range has a goal for each count. */
#pragma once

#include "solver/search/inventory.h"

/* What the search counts, and what a node's share of memory is in proportion to. */
enum measure {
    BY_CORE,   /* whole cores, by number */
    BY_THREAD, /* single CPUs */
    BY_FILL,   /* CPUs out of whole cores of unlike sizes, of which one may be left partly used */
    BY_WEIGHT, /* whole cores of unlike sizes, each weighing its CPUs */
    BY_NODE,   /* any nodes, CPUs or not: for asking how few hold some devices */
};

/* An amount from one pool. */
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
    int cursor; /* where sized_task_next() goes on from */
    int count;  /* as the request counts */
    int rank;   /* step 1 of the order */

    enum measure measure;
    int units;
    int per_socket, per_node; /* units; 0 for any */
    int width_limit;          /* the limit of cpu=restricted, or 0 until it is needed */

    int64_t mem; /* bytes */
    struct mem_req mem_reqs[MAX_POOLS];
    int mem_req_count;

    bool same_gpu_share; /* whether only GPUs with `share` will do */
    struct gpu_share share;
};

/* A position before the task's first goal. */
struct sized_task sized_task_start(const struct inventory *inventory, int task_index);

/* Moves to the next goal, in order of preference. A range skips the counts above `max_count`. */
bool sized_task_next(const struct inventory *inventory, struct sized_task *sized, int max_count);

/* The task's smallest goal, whether or not it could fit. False if its shape cannot be met. */
bool sized_task_smallest(const struct inventory *inventory, int task_index, struct sized_task *sized);

/* Whether a need must be aligned: always if its policy says so, and otherwise if the search is for that. */
static inline bool mem_req_is_aligned(const struct mem_req *mem_req, bool aligned)
{
    return policy_is_on_home(mem_req->policy) || (aligned && mem_req->policy != POLICY_NONE);
}

/* Whether the goal may do without aligned memory, at a cost. */
bool sized_task_may_misalign(const struct sized_task *sized);
