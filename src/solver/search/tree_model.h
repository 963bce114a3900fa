/*
 * The score of a home of one width, restated as sums over the distance tree.
 *
 * A need is an amount that the home should reach: of units, of local pages, or of devices within some
 * distance. A subtree adds its gain towards a need if it has any home node. Falling short either rules the
 * home out, or costs a fixed weight for each one missing, in one step of the score.
 *
 * The invariant: the model admits every valid home, and in no step scores it above its true score. It leaves
 * out what is no such sum, such as socket shapes and requests that compete for a device. So a home that is
 * best in the model is truly best if its true score is the same.
 */
#pragma once

#include "solver/search/branch.h"
#include "solver/search/distance_tree.h"

/*
 * A row of totals describes some home nodes. Its first column is their step 7, negated so that more is better
 * in every column. Each later column is what they gain towards one need.
 */
enum { CLOSENESS, FIRST_NEED, MAX_COLUMNS = 24 };

struct need {
    int64_t amount;
    int step; /* NONE for a hard rule */
    int64_t weight;
};

/* How far the model follows the devices of one request. */
struct device_reach {
    int column;   /* its last need, or NONE */
    int distance; /* a device that is beyond the last need counts as only so far away */
};

struct tree_model {
    const struct node_limits *limits;
    struct distance_tree tree;
    int width;
    struct score base; /* of a home that meets every need, without step 7 */
    int columns;
    struct need needs[MAX_COLUMNS];
    int64_t (*gains)[MAX_COLUMNS]; /* by subtree */
    struct device_reach reaches[MAX_DEVICE_REQS];
};

/* Models all homes of the branch's candidates, whatever the branch has decided. False if it cannot. */
bool tree_model_build(struct tree_model *model, const struct branch *branch);

/* Follows further the devices of which a home with these totals has too few. False if that adds no need. */
bool tree_model_refine(struct tree_model *model, const int64_t *totals);

/* The score of a home with the sum of two rows of totals. False if it breaks a hard rule. */
static inline bool tree_model_score(const struct tree_model *model, const int64_t *one, const int64_t *other,
                                    struct score *score)
{
    *score = model->base;
    score->step[STEP_DISTANCE_SUM] = -one[CLOSENESS] - other[CLOSENESS];
    for (int column = FIRST_NEED; column < model->columns; column++) {
        const struct need *need = &model->needs[column];
        int64_t missing = need->amount - one[column] - other[column];

        if (missing <= 0)
            continue;
        if (need->step == NONE)
            return false;
        score->step[need->step] += missing * need->weight;
    }
    return true;
}
