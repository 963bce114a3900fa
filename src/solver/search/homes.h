/* Branch and bound over the homes of one view. */
#pragma once

#include "solver/search/view.h"

enum hunt_mode {
    HUNT_BEST,  /* enough homes to meet the best score, and every tie among homes of one node */
    HUNT_TIES,  /* every home that meets the bar */
    HUNT_EVERY, /* every home that beats the bar */
};

struct hunt {
    enum hunt_mode mode;
    bool has_bar;
    struct score bar;
    /* May move the bar. Returns whether to go on. */
    bool (*visit)(struct hunt *hunt, const struct view *view, const int *home, int width,
                  const struct score *score);
    void *context;
    bool stopped;
};

/* Builds the view of each scope of `goal`, and searches it. */
void homes_search_scopes(struct stock *stock, struct goal *goal, bool aligned, int first_node,
                         struct hunt *hunt);

/* The most nodes that cpu=restricted allows the goal. */
int restricted_width(const struct stock *stock, struct goal *goal);
