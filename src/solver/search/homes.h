/* Branch and bound over the homes of one view. */
#pragma once

#include "solver/search/node_limits.h"

enum visit_mode {
    VISIT_BEST,   /* enough homes to meet the best score, and every tie among homes of one node */
    VISIT_TIES,   /* every home that meets the bar */
    VISIT_BETTER, /* every home that beats the bar */
};

struct home_search {
    enum visit_mode mode;
    bool has_incumbent;
    struct score incumbent;
    /* May move the bar. Returns whether to go on. */
    bool (*visit)(struct home_search *search, const struct node_limits *limits, const int *home, int width,
                  const struct score *score);
    void *context;
    bool stopped;
};

/* Builds the view of each scope of `sized`, and searches it. */
void homes_search_scopes(struct inventory *inventory, struct sized_task *sized, bool aligned, int first_node,
                         struct home_search *search);

/* The most nodes that cpu=restricted allows the goal. */
int restricted_width(const struct inventory *inventory, struct sized_task *sized);
