/*
 * Step 8 of the order: among homes with equal scores, prefers what suits the job and leaves most room for
 * others.
 */
#pragma once

#include "solver/search/choice.h"

enum { TIEBREAK_COSTS = 6 };

/* Lower is better, and an earlier entry decides. */
struct tiebreak {
    int64_t cost[TIEBREAK_COSTS];
};

/* What a node has left for other jobs. */
struct node_state {
    int free_cpus;
    bool unused;
    int devices; /* the value of its free devices of kinds that the task has no use for */
};

/* By node, in the inventory's arena. NULL on failure. */
struct node_state *tiebreak_node_states(const struct inventory *inventory, const struct task *task);

struct tiebreak tiebreak_of(const struct node_limits *limits, const struct node_state *states,
                            const int *home, int width);
int tiebreak_compare(const struct tiebreak *left, const struct tiebreak *right);

/* The units that each home node should give, in the inventory's arena. NULL on failure. */
int *tiebreak_split_targets(const struct node_limits *limits, const int *home, int width);
