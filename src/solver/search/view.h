/*
 * One goal in one scope, reduced to a few numbers for each node. Aligned memory folds into the
 * most units that a node can give, which is what makes the bounds on homes strong.
 */
#pragma once

#include "solver/search/scope.h"

/* Free devices of one locality that would meet a want. */
struct offer {
    const struct locality *locality;
    int count;
};

struct demand {
    int count;
    int step; /* that its distances count in; NONE if they steer nothing */
    bool on_home;
    struct offer *offers;
    int offer_count;
};

struct view {
    struct stock *stock;
    struct goal *goal;
    struct scope scope;
    bool aligned;   /* whether memory with a soft policy has to be aligned */
    int first_node; /* no node before it may be home */

    int *room;   /* by bin */
    int *limit;  /* by node: the most units that it can give; 0 if it cannot be home */
    int *least;  /* by node: the fewest, if it is home */
    int *socket; /* by node, under a socket shape: the one socket that it can give from, or NONE */
    /* By node. Of two with the same texture, the one with the higher limit can stand in for the other. */
    int *texture;
    int64_t *beside[MAX_POOLS]; /* by need and node: the free pages that are local to it */

    struct demand *demands; /* one for each want */
    int demand_count;
    int most_offers;

    int min_width, max_width;
    bool plain;          /* whether limits that add up are all that a split takes */
    bool shared_sources; /* whether some memory is local to several nodes */
    bool rival_wants;    /* whether two wants could take the same device */
};

/* Fills in the fields after `first_node`. False if no home can do. */
bool view_build(struct view *view);

/* A home is a list of nodes in ascending order. False if it breaks a hard rule. */
bool view_score(const struct view *view, const int *home, int width, struct score *score);

/* Steps 1, 2 and 4, which do not depend on which nodes are home. */
struct score view_base_score(const struct view *view, int width);

/* Whether the bytes of this need that lie off the home count in step 5. */
static inline bool view_counts_off_home(const struct view *view, const struct need *need)
{
    return need->policy != POLICY_NONE && !need_is_aligned(need, view->aligned);
}

/* Some devices at one distance. */
struct reach {
    int distance, count;
};

enum { UNREACHABLE = INT32_MAX };

/* The sum over the `wanted` nearest devices, or NONE if there are too few. */
int64_t sum_nearest(const struct reach *reaches, int count, int wanted);

/* From the nearest home node; UNREACHABLE if it has to be local and is not. */
int locality_reach(const struct locality *locality, const int *home, int width, bool must_be_local);
