/* Finds the best placement of one task, as if the job had no others. */
#pragma once

#include "solver/search/choice.h"

enum search_mode {
    ANY_PLACEMENT,  /* the first placement that meets the hard rules */
    BEST_SCORE,     /* the best in steps 1 to 7 */
    BEST_PLACEMENT, /* the best in steps 1 to 8 */
};

struct single_task_query {
    int task_index;
    enum search_mode mode;
    int max_count;  /* the most that a range may take */
    int first_node; /* no node before this one may be in the home */
    bool unaligned; /* whether to leave memory with a soft policy unaligned */
};

struct single_task_result {
    struct score score;
    struct sized_task sized;
    struct scope scope;
    bool aligned;
    int *home; /* in the inventory's arena */
    int width;
};

/* False if there is no placement, or none was found before the budget ran out. */
bool single_task_search(struct inventory *inventory, struct single_task_query query,
                        struct single_task_result *best);

/* Splits the result's units over its home. The choice lives in `arena`, which must not be the inventory's. */
bool single_task_choose(struct inventory *inventory, struct single_task_result *result, struct arena *arena,
                        struct choice *choice);
