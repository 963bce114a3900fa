/*
 * The linear relaxation of the packing, after Gilmore and Gomory: how often each class of node uses each
 * pattern, in fractions. Its optimum, rounded up, is nearly always that of the packing itself.
 *
 * Its rows are, in this order:
 *
 *   - the steps of the score, of which the first counts the tasks that are left out;
 *   - for each kind, that all its tasks are packed;
 *   - for each piece or loose unit, that there are enough, and that loose units lie on few enough nodes;
 *   - for each class, that no more nodes are used than it has.
 */
#pragma once

#include "solver/count/model.h"
#include "solver/count/simplex.h"

/* What a column stands for: the pattern of one node, or else one wide task. */
struct part {
    int class;          /* NONE for a wide task */
    const int *amounts; /* by item */
    int recipe;         /* of a wide task */
};

struct relaxation {
    const struct count_model *model;
    struct simplex simplex;
    int *unit_rows; /* by item; for loose units, the row of their nodes comes next */
    int first_class_row;
    int64_t *needed; /* by row: what is still to be packed, or the negated nodes that are left */
};

struct share {
    struct column column;
    double value;
};

struct fractional {
    struct score bound; /* no packing of what is needed costs less */
    struct share *shares;
    int count;
};

/* Needs the whole job. False if the program would be too large, or if memory ran out. */
bool relaxation_init(struct relaxation *relaxation, const struct count_model *model);

/* Takes so many of a column's part as packed, and adds their cost. A negative number undoes that. */
void relaxation_take(struct relaxation *relaxation, const struct column *column, int times,
                     struct score *cost);

bool relaxation_needs_more(const struct relaxation *relaxation);

/*
 * Minimises the first `steps` steps in turn. False if the budget ran out, and the bound is then of the steps
 * that were finished. If its first step is above 0, there is no packing.
 */
bool relaxation_solve(struct relaxation *relaxation, int steps, struct fractional *solution);
