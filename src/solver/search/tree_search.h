/* Finds the best home of one width directly, where the distances are hierarchical. */
#pragma once

#include "solver/search/branch.h"

enum tree_verdict {
    TREE_UNDECIDED,
    TREE_NO_HOME, /* none is valid and as good as the incumbent */
    TREE_BEST_HOME,
};

/*
 * Searches all homes of the branch's candidates, whatever the branch has decided. Of the best homes, `home`
 * gets the one that branch and bound would reach first if it decided the candidates in `order`.
 */
enum tree_verdict tree_search(const struct branch *branch, const int *order, int *home);
