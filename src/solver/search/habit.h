/* Step 8 of the order: among equal placements, what serves the job and leaves most room for later ones. */
#pragma once

#include "solver/search/choice.h"

enum { HABITS = 6 };

/* Lower is better, and an earlier entry decides. */
struct habit {
    int64_t cost[HABITS];
};

/* What each node is worth keeping, for one task. */
struct node_worth {
    int free_cpus;
    bool unused;
    int devices; /* free ones of kinds that the task has no use for */
};

/* By node, in the stock's arena. NULL on failure. */
struct node_worth *habit_survey(const struct stock *stock, const struct task *task);

struct habit habit_of(const struct view *view, const struct node_worth *worth, const int *home, int width);
int habit_compare(const struct habit *left, const struct habit *right);

/* The units that each home node should give, in the stock's arena. NULL on failure. */
int *habit_targets(const struct view *view, const int *home, int width);
