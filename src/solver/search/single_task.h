/* The best placement of one task, on its own. */
#pragma once

#include "solver/search/choice.h"

enum search_mode {
    ANY_PLACEMENT,  /* the first that meets the hard rules */
    BEST_SCORE,     /* steps 1 to 7 */
    BEST_PLACEMENT, /* and step 8 */
};

struct single_task_query {
    int task_index;
    enum search_mode mode;
    int max_count;  /* of a range */
    int first_node; /* that may be home */
};

struct single_task_result {
    struct score score;
    struct sized_task sized;
    struct scope scope;
    bool aligned;
    int *home; /* in the stock's arena */
    int width;
};

/* False if there is no placement, or none was found before the effort ran out. */
bool single_task_search(struct inventory *inventory, struct single_task_query query,
                        struct single_task_result *best);

/* Splits the result over its home. The choice lives in `arena`, which is not the stock's. */
bool single_task_choose(struct inventory *inventory, struct single_task_result *result, struct arena *arena,
                        struct choice *choice);
