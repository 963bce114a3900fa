/* The best placement of one task, on its own. */
#pragma once

#include "solver/search/choice.h"

enum ambition {
    ANY_PLACEMENT,  /* the first that meets the hard rules */
    BEST_SCORE,     /* steps 1 to 7 */
    BEST_PLACEMENT, /* and step 8 */
};

struct lone_query {
    int task_index;
    enum ambition ambition;
    int most;       /* of a range */
    int first_node; /* that may be home */
};

struct lone_result {
    struct score score;
    struct goal goal;
    struct scope scope;
    bool aligned;
    int *home; /* in the stock's arena */
    int width;
};

/* False if there is no placement, or none was found before the effort ran out. */
bool lone_search(struct stock *stock, struct lone_query query, struct lone_result *best);

/* Splits the result over its home. The choice lives in `arena`, which is not the stock's. */
bool lone_choose(struct stock *stock, struct lone_result *result, struct arena *arena, struct choice *choice);
