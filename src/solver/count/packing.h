/* Turns the relaxation's fractions into a packing in whole numbers. */
#pragma once

#include "solver/count/model.h"

struct node_packing {
    bool is_impossible;
    struct score bound; /* on the score of any placement, if the model is complete */

    bool found;
    int *amounts;    /* by node, then item */
    int *wide_tasks; /* by recipe */
};

/* Minimises the first `steps` steps, as far as the budget allows. */
void packing_search(const struct count_model *model, int steps, struct node_packing *packing);
