/* One pass of dynamic programming over the distance tree. */
#pragma once

#include "solver/search/tree_bounds.h"

struct tree_pass {
    const struct tree_bounds *bounds;
    const int *ranks; /* by node. Of two homes that tie, the one with the least rank not in both wins. */
    int beam;         /* the most partial homes to keep for one subtree and count */

    bool truncated; /* whether the beam dropped any. If not, no home in the model beats the result. */
    bool found;     /* whether there is a result, which is a home within the cutoff */
    int *home;      /* the caller's array, filled in ascending order */
    struct score score;
    int64_t totals[MAX_COLUMNS];
};

/* Fills in the fields after `beam`. False once the search has to stop. */
bool tree_pass_run(struct tree_pass *pass);
