/*
 * Builds homes from the leaves of the distance tree up. A partial home is a set of nodes of one subtree. The
 * rest of the home sees only its count and its totals. So of two partial homes with one count, the second is
 * dominated if the first gains as much towards every need, and has a lower step 7, or the same step 7 and
 * wins the tie. The partial homes that are not dominated are the subtree's frontier.
 *
 * The invariant: unless the beam has dropped a partial home, each frontier has its part of the best home
 * within the cutoff.
 */
#include "solver/search/tree_pass.h"

#include <string.h>

/*
 * A partial home is a row of totals, followed by its nodes as bits in order of rank. Disjoint sets unite by
 * addition, and the set that wins a tie is the greater number.
 */
enum { WORD_BITS = 63, MAX_ROW = MAX_COLUMNS + MAX_NODES / WORD_BITS + 1 };

struct partial_homes {
    int64_t *rows;
    int count;
};

struct frontier {
    struct partial_homes *by_count;
    int64_t *inside; /* the table of the greatest totals among them */
};

struct entry {
    struct score bound;
    int64_t row[MAX_ROW];
};

struct builder {
    struct tree_pass *pass;
    const struct tree_model *model;
    const struct inventory *inventory;
    int stride; /* the length of a partial home */

    /* The partial homes of the count that is being built, best bound first. The spare entries follow. */
    struct entry **kept;
    int kept_count;
    int64_t steps; /* not yet charged */
};

/* An entry comes before each one that it dominates. */
static bool comes_before(const struct builder *builder, const struct entry *one, const struct entry *other)
{
    int order = score_compare(&one->bound, &other->bound, STEPS);

    for (int i = builder->model->columns; !order && i < builder->stride; i++)
        order = compare(other->row[i], one->row[i]);
    return order < 0;
}

static bool dominates(const struct builder *builder, const int64_t *one, const int64_t *other)
{
    int columns = builder->model->columns;

    for (int column = 0; column < columns; column++)
        if (one[column] < other[column])
            return false;
    for (int i = columns; one[CLOSENESS] == other[CLOSENESS] && i < builder->stride; i++)
        if (one[i] != other[i])
            return one[i] > other[i];
    return true;
}

/* Keeps the first spare entry, unless it is dominated or falls outside the beam. */
static void offer(struct builder *builder)
{
    struct entry **kept = builder->kept;
    struct entry *entry = kept[builder->kept_count];
    int count = builder->kept_count;
    int position = count;

    for (int i = 0; i < count; i++) {
        if (dominates(builder, kept[i]->row, entry->row)) {
            builder->steps += i / 2;
            return;
        }
    }
    builder->steps += 2 * (int64_t)count;
    for (; position && comes_before(builder, entry, kept[position - 1]); position--)
        kept[position] = kept[position - 1];
    kept[position] = entry;
    builder->kept_count = position + 1;
    for (int i = position + 1; i <= count; i++) {
        struct entry *later = kept[i];

        if (!dominates(builder, entry->row, later->row)) {
            kept[i] = kept[builder->kept_count];
            kept[builder->kept_count++] = later;
        }
    }
    builder->pass->truncated |= builder->kept_count > builder->pass->beam;
    builder->kept_count = MIN(builder->kept_count, builder->pass->beam);
}

/* Offers the union of two partial homes. `joint` is what their subtree adds, and `rest` its outside row. */
static void offer_union(struct builder *builder, const int64_t *one, const int64_t *other,
                        const int64_t *joint, const int64_t *rest)
{
    const struct tree_model *model = builder->model;
    struct entry *entry = builder->kept[builder->kept_count];
    int columns = model->columns;

    /* Gains beyond a need are worth nothing, and would keep a partial home from being dominated. */
    entry->row[CLOSENESS] = one[CLOSENESS] + other[CLOSENESS] + joint[CLOSENESS];
    for (int column = FIRST_NEED; column < columns; column++)
        entry->row[column] = MIN(one[column] + other[column] + joint[column], model->needs[column].amount);
    builder->steps += 2;
    if (!tree_bounds_admit(builder->pass->bounds, entry->row, rest, &entry->bound))
        return;
    for (int i = columns; i < builder->stride; i++)
        entry->row[i] = one[i] + other[i];
    offer(builder);
}

/* Offers the partial homes that have so many nodes in each half of the subtree. */
static void offer_split(struct builder *builder, int subtree, const struct frontier *halves, int in_left,
                        int in_right, const int64_t *rest)
{
    static const int64_t nothing[MAX_COLUMNS];
    const struct tree_model *model = builder->model;
    const struct tree_bounds *bounds = builder->pass->bounds;
    struct partial_homes left = halves[0].by_count[in_left];
    struct partial_homes right = halves[1].by_count[in_right];
    int64_t beside_left[MAX_COLUMNS];
    int64_t joint[MAX_COLUMNS];
    struct score score;

    if (!left.count || !right.count)
        return;
    builder->steps += 2;
    row_join(model, subtree, in_left, in_right, halves[1].inside + row_at(model, in_right), rest,
             beside_left);
    if (!tree_bounds_admit(bounds, halves[0].inside + row_at(model, in_left), beside_left, &score))
        return;
    row_join(model, subtree, in_left, in_right, nothing, nothing, joint);
    for (int i = 0; i < left.count && inventory_spend(builder->inventory, builder->steps + 1); i++) {
        const int64_t *row = left.rows + (ptrdiff_t)i * builder->stride;

        builder->steps = 0;
        if (tree_bounds_admit(bounds, row, beside_left, &score))
            for (int j = 0; j < right.count; j++)
                offer_union(builder, row, right.rows + (ptrdiff_t)j * builder->stride, joint, rest);
    }
}

/* Moves the kept entries into the frontier. */
static bool store(struct builder *builder, const struct frontier *frontier, int count)
{
    int64_t length = (int64_t)builder->kept_count * builder->stride;
    int64_t *rows = arena_array(builder->inventory->arena, int64_t, length);

    if (!inventory_spend(builder->inventory, length))
        return false;
    for (int i = 0; i < builder->kept_count; i++) {
        memcpy(rows + (ptrdiff_t)i * builder->stride, builder->kept[i]->row,
               (size_t)builder->stride * sizeof *rows);
        row_raise(builder->model, frontier->inside + row_at(builder->model, count), builder->kept[i]->row);
    }
    frontier->by_count[count] = (struct partial_homes){rows, builder->kept_count};
    builder->kept_count = 0;
    return true;
}

static int64_t bit_of_rank(int rank)
{
    return INT64_C(1) << (WORD_BITS - 1 - rank % WORD_BITS);
}

static void offer_leaf(struct builder *builder, int leaf, int count, const int64_t *rest)
{
    static const int64_t nothing[MAX_ROW];
    const struct tree_model *model = builder->model;
    int rank = builder->pass->ranks[model->tree.nodes[model->tree.subtrees[leaf].first]];
    int64_t nodes[MAX_ROW] = {0};

    nodes[model->columns + rank / WORD_BITS] = count * bit_of_rank(rank);
    offer_union(builder, nodes, nothing, builder->pass->bounds->inside[leaf] + row_at(model, count), rest);
}

static bool build_frontier(struct builder *builder, int index, const int64_t *outside,
                           struct frontier *frontier)
{
    const struct tree_model *model = builder->model;
    const struct subtree *subtree = &model->tree.subtrees[index];
    int64_t *const *inside = builder->pass->bounds->inside;
    bool is_leaf = subtree->size == 1;
    struct frontier halves[2];

    frontier->by_count =
        arena_array(builder->inventory->arena, struct partial_homes, table_rows(model, index));
    frontier->inside = table_new(model, index);
    if (!outside || !frontier->by_count || !frontier->inside)
        return false;
    /* The left half's frontier bounds the right half more tightly than its inside table would. */
    if (!is_leaf &&
        (!build_frontier(builder, subtree->left,
                         table_outside(model, index, subtree->left, outside, inside[subtree->right]),
                         halves) ||
         !build_frontier(builder, subtree->right,
                         table_outside(model, index, subtree->right, outside, halves[0].inside), halves + 1)))
        return false;
    for (int count = 0; count < table_rows(model, index); count++) {
        const int64_t *rest = outside + row_at(model, count);

        if (!row_is_live(rest) || !row_is_live(inside[index] + row_at(model, count)))
            continue;
        if (is_leaf)
            offer_leaf(builder, index, count, rest);
        else
            for (int in_left = MAX(count - table_rows(model, subtree->right) + 1, 0);
                 in_left <= count && in_left < table_rows(model, subtree->left); in_left++)
                offer_split(builder, index, halves, in_left, count - in_left, rest);
        if (builder->kept_count && !store(builder, frontier, count))
            return false;
    }
    return inventory_spend(builder->inventory, 1);
}

static void take_result(struct tree_pass *pass, const int64_t *row)
{
    static const int64_t nothing[MAX_COLUMNS];
    const struct tree_model *model = pass->bounds->model;
    int width = 0;

    for (int i = 0; i < model->tree.node_count; i++) {
        int rank = pass->ranks[model->tree.nodes[i]];

        if (row[model->columns + rank / WORD_BITS] & bit_of_rank(rank))
            pass->home[width++] = model->tree.nodes[i];
    }
    sort_ascending(pass->home, width);
    memcpy(pass->totals, row, (size_t)model->columns * sizeof *row);
    pass->found = tree_model_score(model, row, nothing, &pass->score);
}

bool tree_pass_run(struct tree_pass *pass)
{
    const struct tree_model *model = pass->bounds->model;
    struct arena *arena = model->limits->inventory->arena;
    SCRATCH_SCOPE(arena);
    struct entry *entries = arena_array(arena, struct entry, pass->beam + 1);
    struct builder builder = {.pass = pass,
                              .model = model,
                              .inventory = model->limits->inventory,
                              .stride = model->columns + (int)divide_up(model->tree.node_count, WORD_BITS),
                              .kept = arena_array(arena, struct entry *, pass->beam + 1)};
    struct frontier root;

    pass->truncated = pass->found = false;
    if (!entries || !builder.kept)
        return false;
    for (int i = 0; i <= pass->beam; i++)
        builder.kept[i] = &entries[i];
    if (!build_frontier(&builder, 0, table_outside_root(model), &root))
        return false;
    if (root.by_count[model->width].count)
        take_result(pass, root.by_count[model->width].rows);
    return true;
}
