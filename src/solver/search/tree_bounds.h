/*
 * Bounds for the search over the distance tree.
 *
 * A table has one row of totals for each count k of home nodes in a subtree. The inside table bounds what
 * those k nodes total. The outside table bounds what the rest of the home adds, its round trips to the k
 * nodes included. Each column is maximised on its own, so different columns may assume different nodes.
 *
 * The invariant: for each home that scores no worse than the cutoff, and each subtree, both rows are live and
 * in no column below the home's totals.
 */
#pragma once

#include "solver/search/tree_model.h"

/* In the first column of a row that no home within the cutoff has. */
#define DEAD_ROW INT64_MIN

struct tree_bounds {
    const struct tree_model *model;
    struct score cutoff; /* homes that score worse are of no interest; it only ever falls */
    int64_t **inside;    /* by subtree */
};

/* The functions that return a table or a bool give NULL or false once the search has to stop. */

/* Fills the inside tables. They have to be built again after the model changes. */
bool tree_bounds_build(struct tree_bounds *bounds);

/* Drops the rows that lose to the cutoff, which lowers the rows that were built from them. */
bool tree_bounds_tighten(const struct tree_bounds *bounds);

/* A table of dead rows. */
int64_t *table_new(const struct tree_model *model, int subtree);

int64_t *table_outside_root(const struct tree_model *model);

/* The outside table of `half`, from that of its parent and the inside table of the other half. */
int64_t *table_outside(const struct tree_model *model, int parent, int half, const int64_t *parent_outside,
                       const int64_t *other_inside);

static inline int table_rows(const struct tree_model *model, int subtree)
{
    return MIN(model->tree.subtrees[subtree].size, model->width) + 1;
}

static inline ptrdiff_t row_at(const struct tree_model *model, int count)
{
    return (ptrdiff_t)count * model->columns;
}

static inline bool row_is_live(const int64_t *row)
{
    return row[CLOSENESS] != DEAD_ROW;
}

/* Raises each column of `row` to at least that of `totals`. */
static inline void row_raise(const struct tree_model *model, int64_t *row, const int64_t *totals)
{
    for (int column = 0, columns = model->columns; column < columns; column++)
        row[column] = MAX(row[column], totals[column]);
}

/* Adds two rows, and what `subtree` itself adds when its halves have so many home nodes. */
static inline void row_join(const struct tree_model *model, int subtree, int in_one, int in_other,
                            const int64_t *one, const int64_t *other, int64_t *sum)
{
    const int64_t *gains = model->gains[subtree];
    bool used = in_one || in_other;

    for (int column = 0, columns = model->columns; column < columns; column++)
        sum[column] = one[column] + other[column] + (used ? gains[column] : 0);
    sum[CLOSENESS] -= (int64_t)model->tree.subtrees[subtree].round_trip * in_one * in_other;
}

/* Whether the sum of two live rows is within the cutoff. If so, `score` is its score. */
static inline bool tree_bounds_admit(const struct tree_bounds *bounds, const int64_t *one,
                                     const int64_t *other, struct score *score)
{
    return tree_model_score(bounds->model, one, other, score) &&
           score_compare(score, &bounds->cutoff, STEPS) <= 0;
}
