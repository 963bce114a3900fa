/*
 * One goal in one scope, reduced to a few numbers for each node. Aligned memory folds into the
 * most units that a node can give, which is what makes the bounds on homes strong.
 */
#pragma once

#include "solver/search/scope.h"

/* Free devices of one locality that would meet a want. */
struct device_supply {
    const struct locality *locality;
    int count;
};

struct device_demand {
    int count;
    int step; /* that its distances count in; NONE if they steer nothing */
    bool on_home;
    struct device_supply *supplies;
    int supply_count;
};

struct node_limits {
    struct inventory *inventory;
    struct sized_task *sized;
    struct scope scope;
    bool aligned;   /* whether memory with a soft policy has to be aligned */
    int first_node; /* no node before it may be home */

    int *available; /* by bin */
    int *max_units; /* by node: the most units that it can give; 0 if it cannot be home */
    int *min_units; /* by node: the fewest, if it is home */
    int *socket;    /* by node, under a socket shape: the one socket that it can give from, or NONE */
    /* By node. Of two with the same texture, the one with the higher limit can stand in for the other. */
    int *node_class;
    int64_t *local_pages[MAX_POOLS]; /* by need and node: the free pages that are local to it */

    struct device_demand *demands; /* one for each want */
    int demand_count;
    int max_supplies;

    int min_width, max_width;
    bool sum_suffices;     /* whether limits that add up are all that a split takes */
    bool shared_sources;   /* whether some memory is local to several nodes */
    bool overlapping_reqs; /* whether two wants could take the same device */
};

/* Fills in the fields after `first_node`. False if no home can do. */
bool node_limits_build(struct node_limits *limits);

/* A home is a list of nodes in ascending order. False if it breaks a hard rule. */
bool home_score(const struct node_limits *limits, const int *home, int width, struct score *score);

/* Steps 1, 2 and 4, which do not depend on which nodes are home. */
struct score home_base_score(const struct node_limits *limits, int width);

/* Whether the bytes of this need that lie off the home count in step 5. */
static inline bool counts_off_home(const struct node_limits *limits, const struct mem_req *mem_req)
{
    return mem_req->policy != POLICY_NONE && !mem_req_is_aligned(mem_req, limits->aligned);
}

/* Some devices at one distance. */
struct distance_count {
    int distance, count;
};

enum { UNREACHABLE = INT32_MAX };

/* The sum over the `wanted` nearest devices, or NONE if there are too few. */
int64_t sum_nearest(const struct distance_count *distances, int count, int wanted);

/* From the nearest home node; UNREACHABLE if it has to be local and is not. */
int locality_distance(const struct locality *locality, const int *home, int width, bool must_be_local);
