#include "solver/search/tree_bounds.h"

#include <string.h>

static void kill_row(const struct tree_model *model, int64_t *row)
{
    memset(row, 0, (size_t)model->columns * sizeof *row);
    row[CLOSENESS] = DEAD_ROW;
}

int64_t *table_new(const struct tree_model *model, int subtree)
{
    const struct inventory *inventory = model->limits->inventory;
    int rows = table_rows(model, subtree);
    int64_t *table = arena_array(inventory->arena, int64_t, row_at(model, rows));

    if (!inventory_spend(inventory, row_at(model, rows)))
        return NULL;
    for (int count = 0; count < rows; count++)
        table[row_at(model, count) + CLOSENESS] = DEAD_ROW;
    return table;
}

int64_t *table_outside_root(const struct tree_model *model)
{
    int64_t *table = table_new(model, 0);

    if (table)
        table[row_at(model, model->width) + CLOSENESS] = 0;
    return table;
}

int64_t *table_outside(const struct tree_model *model, int parent, int half, const int64_t *parent_outside,
                       const int64_t *other_inside)
{
    const struct subtree *subtree = &model->tree.subtrees[parent];
    int other_rows = table_rows(model, half == subtree->left ? subtree->right : subtree->left);
    int half_rows = table_rows(model, half);
    int64_t *table = table_new(model, half);
    int64_t sum[MAX_COLUMNS] = {0};
    int64_t steps = 0;

    for (int count = 0; table && count < table_rows(model, parent); count++) {
        const int64_t *rest = parent_outside + row_at(model, count);

        for (int own = MAX(count - other_rows + 1, 0); row_is_live(rest) && own < MIN(half_rows, count + 1);
             own++) {
            const int64_t *other = other_inside + row_at(model, count - own);

            if (!row_is_live(other))
                continue;
            row_join(model, parent, own, count - own, rest, other, sum);
            row_raise(model, table + row_at(model, own), sum);
            steps++;
        }
    }
    return inventory_spend(model->limits->inventory, steps) ? table : NULL;
}

static void fill_leaf(const struct tree_model *model, int leaf, int64_t *table)
{
    if (!node_is_required(model->limits, model->tree.nodes[model->tree.subtrees[leaf].first]))
        table[CLOSENESS] = 0;
    memcpy(table + row_at(model, 1), model->gains[leaf], (size_t)model->columns * sizeof *table);
}

/* Builds one row of an inside table from the halves. With `rest`, only from splits within the cutoff. */
static void fill_row(const struct tree_bounds *bounds, int index, int count, const int64_t *rest)
{
    const struct tree_model *model = bounds->model;
    const struct subtree *subtree = &model->tree.subtrees[index];
    int64_t *row = bounds->inside[index] + row_at(model, count);
    int least = MAX(count - table_rows(model, subtree->right) + 1, 0);
    int most = MIN(count, table_rows(model, subtree->left) - 1);
    int64_t sum[MAX_COLUMNS] = {0};
    struct score score;

    kill_row(model, row);
    if (rest && !row_is_live(rest))
        return;
    for (int in_left = least; in_left <= most; in_left++) {
        const int64_t *left = bounds->inside[subtree->left] + row_at(model, in_left);
        const int64_t *right = bounds->inside[subtree->right] + row_at(model, count - in_left);

        if (!row_is_live(left) || !row_is_live(right))
            continue;
        row_join(model, index, in_left, count - in_left, left, right, sum);
        if (!rest || tree_bounds_admit(bounds, sum, rest, &score))
            row_raise(model, row, sum);
    }
    inventory_spend(model->limits->inventory, most - least + 1);
}

bool tree_bounds_build(struct tree_bounds *bounds)
{
    const struct tree_model *model = bounds->model;

    bounds->inside = arena_array(model->limits->inventory->arena, int64_t *, model->tree.subtree_count);
    for (int i = model->tree.subtree_count - 1; i >= 0; i--) {
        if (!bounds->inside || !(bounds->inside[i] = table_new(model, i)))
            return false;
        if (model->tree.subtrees[i].size == 1)
            fill_leaf(model, i, bounds->inside[i]);
        else
            for (int count = 0; count < table_rows(model, i); count++)
                fill_row(bounds, i, count, NULL);
    }
    return true;
}

static bool tighten(const struct tree_bounds *bounds, int index, const int64_t *outside)
{
    const struct tree_model *model = bounds->model;
    const struct subtree *subtree = &model->tree.subtrees[index];
    int halves[] = {subtree->left, subtree->right};
    struct score score;

    for (int i = 0; outside && i < 2 && subtree->size > 1; i++) {
        SCRATCH_SCOPE(model->limits->inventory->arena);

        if (!tighten(bounds, halves[i],
                     table_outside(model, index, halves[i], outside, bounds->inside[halves[1 - i]])))
            return false;
    }
    for (int count = 0; outside && count < table_rows(model, index); count++) {
        int64_t *row = bounds->inside[index] + row_at(model, count);
        const int64_t *rest = outside + row_at(model, count);

        if (!row_is_live(row))
            continue;
        if (subtree->size > 1)
            fill_row(bounds, index, count, rest);
        else if (!row_is_live(rest) || !tree_bounds_admit(bounds, row, rest, &score))
            kill_row(model, row);
    }
    return outside != NULL;
}

bool tree_bounds_tighten(const struct tree_bounds *bounds)
{
    SCRATCH_SCOPE(bounds->model->limits->inventory->arena);

    return tighten(bounds, 0, table_outside_root(bounds->model));
}
