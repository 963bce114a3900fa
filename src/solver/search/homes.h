/*
 * Searches the homes of one sized task, and hands the good ones to a visitor. A home is the set of nodes that
 * give the task its CPUs, and its width is the number of those nodes.
 */
#pragma once

#include "solver/search/node_limits.h"

enum visit_mode {
    VISIT_BEST,   /* enough homes to find the best score, and all ties among homes of one node */
    VISIT_TIES,   /* every home that equals or beats the incumbent */
    VISIT_BETTER, /* every home that beats the incumbent */
};

struct home_search {
    enum visit_mode mode;
    bool has_incumbent;
    struct score incumbent; /* the score to beat */
    /* Called for each such home. It may change the incumbent. Returns whether to continue. */
    bool (*visit)(struct home_search *search, const struct node_limits *limits, const int *home, int width,
                  const struct score *score);
    void *context;
    bool stopped;
};

/* Searches each scope of the task in turn. No node before `first_node` is part of a home. */
void homes_search_scopes(struct inventory *inventory, struct sized_task *sized, bool aligned, int first_node,
                         struct home_search *search);

/* The widest home that cpu=restricted allows the task. It is cached in `sized`. */
int restricted_width(const struct inventory *inventory, struct sized_task *sized);
