/*
 * One sized task in one scope, reduced to a few numbers for each node.
 *
 * The main number is the node's limit: the most units that it can give. A task with C units and P pages needs
 * c * P / C aligned pages from a node that gives c units. With F pages free, that holds exactly when c <= F *
 * C / P, whatever the other nodes give. So aligned memory folds into the limit, and testing a home comes down
 * to adding limits.
 */
#pragma once

#include "solver/search/scope.h"

/* The available devices of one locality that match a request. */
struct device_supply {
    const struct locality *locality;
    int count;
};

/* One device request, and the devices that could meet it. */
struct device_demand {
    int count;
    int step; /* the step of the score that its distances count in, or NONE */
    bool on_home;
    struct device_supply *supplies;
    int supply_count;
};

struct node_limits {
    struct inventory *inventory;
    struct sized_task *sized;
    struct scope scope;
    bool aligned;   /* whether memory with a soft policy has to be aligned */
    int first_node; /* no node before this one may be in a home */

    int *available; /* by core class: the units that the task may take */
    int *max_units; /* by node: its limit; 0 if it cannot be in a home */
    int *min_units; /* by node: the fewest units that it gives if it is in a home */
    bool *required; /* by node: whether the task keeps CPUs there; NULL if it keeps none */
    int required_count;
    int *socket; /* by node, under a socket shape: the one socket that it can give from, or NONE */
    /*
     * By node. Of two nodes in the same class, the one with the higher limit can give any units that the
     * other can. A node that is like no other has a negative class of its own.
     */
    int *node_class;
    int64_t *local_pages[MAX_POOLS]; /* by memory request and node: the free pages local to the node */

    struct device_demand *demands; /* one for each device request */
    int demand_count;
    int max_supplies;

    int min_width, max_width;
    bool sum_suffices;     /* whether every home whose limits add up has a valid split */
    bool shared_sources;   /* whether some memory is local to several nodes */
    bool overlapping_reqs; /* whether two device requests could take the same device */
};

/* Fills in the fields after `first_node`. False if no home can hold the task. */
bool node_limits_build(struct node_limits *limits);

/* The exact score of a home, which lists its nodes in ascending order. False if it breaks a hard rule. */
bool home_score(const struct node_limits *limits, const int *home, int width, struct score *score);

/* Steps 1, 2 and 4, which do not depend on which nodes are home. */
struct score size_score(const struct sized_task *sized, bool aligned, int width);

static inline struct score home_base_score(const struct node_limits *limits, int width)
{
    return size_score(limits->sized, limits->aligned, width);
}

/* Step 7. */
int64_t home_distance_sum(const berth_machine *machine, const int *home, int width);

static inline bool node_is_required(const struct node_limits *limits, int node)
{
    return limits->required && limits->required[node];
}

/* The fewest units that a core class has to give. Under BY_FILL, one of its cores may be used in part. */
static inline int units_kept(const struct node_limits *limits, int index)
{
    const struct core_class *core_class = &limits->inventory->core_classes[index];
    int units = core_class_units(core_class, limits->sized->measure);

    if (!limits->required || core_class->owner != limits->sized->task_index || !units)
        return 0;
    return limits->sized->measure == BY_FILL ? units - core_class->size + 1 : units;
}

/* Whether this request's pages count in step 5 when they lie off the home. */
static inline bool counts_off_home(const struct node_limits *limits, const struct mem_req *mem_req)
{
    return mem_req->policy != POLICY_NONE && !mem_req_is_aligned(mem_req, limits->aligned);
}

/* Some devices at one distance. */
struct distance_count {
    int distance, count;
};

enum { UNREACHABLE = INT32_MAX };

/* The sum of the distances of the `wanted` nearest devices, or NONE if there are too few. */
int64_t sum_nearest(const struct distance_count *distances, int count, int wanted);

/* The distance from the nearest home node. UNREACHABLE if the locality must be local and is not. */
int locality_distance(const struct locality *locality, const int *home, int width, bool must_be_local);

/* The least distance between any of the devices and any node that can be in a home. */
int demand_nearest(const struct node_limits *limits, const struct device_demand *demand);
