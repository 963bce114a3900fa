/*
 * The revised simplex method, for the small linear programs of the search over counts: x >= 0 and A x >= b.
 *
 * The first rows each hold a cost, negated. Such a row constrains nothing until it is limited. That way
 * several costs can be minimised in turn, each without making the earlier ones worse. Columns may be added at
 * any time.
 */
#pragma once

#include "solver/search/inventory.h"

/* Less than this is rounding error. */
#define SIMPLEX_EPSILON 1e-7

struct term {
    int row;
    int64_t value;
};

struct column {
    const struct term *terms;
    int term_count;
    const void *meaning; /* the caller's */
};

struct simplex {
    const struct inventory *inventory;
    int rows;
    int limited, cost_rows; /* the rows from `limited` up to `cost_rows` constrain nothing */
    struct column *columns;
    int column_count;

    double *needed;  /* b */
    int *basis;      /* by row: a column, or NONE for the slack of some row */
    double *values;  /* by row: that of its basic variable */
    double *inverse; /* of the basis, row by row */
    double *prices;  /* by row: the dual solution */
    double *entering;
};

/* Allocates in the inventory's arena. False on failure. */
bool simplex_init(struct simplex *simplex, const struct inventory *inventory, int rows, int cost_rows);

/*
 * Starts a program with no columns of the caller's. What a row lacks is made up at a cost of 1 in row 0, so
 * the program is feasible exactly if that cost can be brought down to 0.
 */
void simplex_start(struct simplex *simplex, const int64_t *needed);

/* Copies the terms. A failure shows in the arena. */
void simplex_add(struct simplex *simplex, struct column column);

/* Minimises the first cost that is not limited, and sets the prices. False if the budget ran out. */
bool simplex_minimise(struct simplex *simplex);

/* That cost as it stands, and as the prices give it. The second holds whatever error the pivots have made. */
double simplex_cost(const struct simplex *simplex);
double simplex_dual_cost(const struct simplex *simplex);

/* From now on that cost may be at most `limit`, or what it is now if that is more. */
void simplex_limit(struct simplex *simplex, double limit);
