/* Finds the pattern that is worth most at given prices. A pattern says how many of each item one node takes.
 */
#pragma once

#include "solver/count/model.h"

/* What one item is worth. */
struct item_price {
    double each;
    double per_piece; /* is taken off for each wide task that the units have to be cut into */
    int most;         /* that are of any use */
};

struct knapsack_result {
    double worth;
    bool is_best; /* or else only better than the threshold */
};

/*
 * Writes the pattern to `amounts`, by item, if one is worth more than `threshold`. Otherwise the result's
 * worth is the threshold.
 */
struct knapsack_result knapsack_solve(const struct count_model *model, const struct node_class *class,
                                      const struct item_price *prices, double threshold, int *amounts);
