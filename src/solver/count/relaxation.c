/*
 * There are too many patterns to list, so they are generated: the prices of the program so far tell which
 * pattern would lower its cost most. The same prices give a lower bound at any time, by taking off what each
 * node could still gain. The bound rests on those prices alone, so errors of the simplex method can only
 * weaken it.
 */
#include "solver/count/relaxation.h"

#include "solver/count/knapsack.h"

enum { FIRST_KIND_ROW = STEPS, MAX_ROWS = 512 };

/* More than all that is ignored as rounding error could add up to. */
#define MARGIN 2e-3

static int64_t round_up(double value)
{
    int64_t whole = (int64_t)value;

    return whole + (value - (double)whole > MARGIN);
}

bool relaxation_init(struct relaxation *relaxation, const struct count_model *model)
{
    struct arena *arena = model->inventory->arena;
    int rows = FIRST_KIND_ROW + model->kind_count;

    *relaxation =
        (struct relaxation){.model = model, .unit_rows = arena_array(arena, int, model->item_count)};
    for (int i = 0; i < model->item_count && relaxation->unit_rows; i++) {
        relaxation->unit_rows[i] = rows;
        rows += (model->items[i].type != ITEM_TASK) + (model->items[i].type == ITEM_UNIT);
    }
    relaxation->first_class_row = rows;
    rows += model->class_count;
    relaxation->needed = arena_array(arena, int64_t, rows);
    if (rows > MAX_ROWS || !simplex_init(&relaxation->simplex, model->inventory, rows, STEPS))
        return false;
    for (int i = 0; i < model->kind_count; i++)
        relaxation->needed[FIRST_KIND_ROW + i] = model->kinds[i].copies;
    for (int i = 0; i < model->class_count; i++)
        relaxation->needed[relaxation->first_class_row + i] = -model->classes[i].count;
    return true;
}

void relaxation_take(struct relaxation *relaxation, const struct column *column, int times,
                     struct score *cost)
{
    for (const struct term *term = column->terms; term < column->terms + column->term_count; term++) {
        if (term->row < STEPS)
            cost->step[term->row] -= term->value * times;
        else
            relaxation->needed[term->row] -= term->value * times;
    }
}

bool relaxation_needs_more(const struct relaxation *relaxation)
{
    const struct count_model *model = relaxation->model;

    for (int i = 0; i < model->kind_count; i++)
        if (relaxation->needed[FIRST_KIND_ROW + i] > 0)
            return true;
    for (int i = 0; i < model->item_count; i++)
        if (model->items[i].type != ITEM_TASK && relaxation->needed[relaxation->unit_rows[i]] > 0)
            return true;
    return false;
}

/* A column in the making. */
struct terms {
    struct term term[MAX_ROWS];
    int count;
};

static void add_term(struct terms *terms, int row, int64_t value)
{
    int i = 0;

    while (i < terms->count && terms->term[i].row != row)
        i++;
    if (i < terms->count)
        terms->term[i].value += value;
    else if (value)
        terms->term[terms->count++] = (struct term){row, value};
}

static void add_column(struct relaxation *relaxation, struct terms *terms, const struct score *cost,
                       struct part part)
{
    for (int step = 0; step < STEPS; step++)
        add_term(terms, step, -cost->step[step]);
    simplex_add(&relaxation->simplex,
                (struct column){terms->term, terms->count,
                                arena_copy(relaxation->model->inventory->arena, &part, 1, sizeof part)});
}

static void add_recipe(struct relaxation *relaxation, int index)
{
    const struct recipe *recipe = &relaxation->model->recipes[index];
    const struct item *item = &relaxation->model->items[recipe->item];
    struct terms terms;

    terms.count = 0;
    add_term(&terms, FIRST_KIND_ROW + item->kind, 1);
    for (int i = 0; recipe->pieces && i < recipe->width; i++)
        add_term(&terms, relaxation->unit_rows[recipe->pieces[i]], -1);
    if (!recipe->pieces) {
        add_term(&terms, relaxation->unit_rows[recipe->item], -item->per);
        add_term(&terms, relaxation->unit_rows[recipe->item] + 1, recipe->width);
    }
    add_column(relaxation, &terms, &recipe->cost, (struct part){NONE, NULL, index});
}

static void add_pattern(struct relaxation *relaxation, int class, const int *amounts)
{
    const struct count_model *model = relaxation->model;
    const struct offer *offers = model->classes[class].offers;
    struct score cost = {0};
    struct terms terms;

    terms.count = 0;
    add_term(&terms, relaxation->first_class_row + class, -1);
    for (int i = 0; i < model->item_count; i++) {
        if (model->items[i].type == ITEM_UNIT && amounts[i])
            add_term(&terms, relaxation->unit_rows[i] + 1, -divide_up(amounts[i], offers[i].piece));
        if (model->items[i].type != ITEM_TASK) {
            add_term(&terms, relaxation->unit_rows[i], amounts[i]);
        } else {
            add_term(&terms, FIRST_KIND_ROW + model->items[i].kind, amounts[i]);
            score_add(&cost, &offers[i].cost, amounts[i]);
        }
    }
    amounts = arena_copy(model->inventory->arena, amounts, (size_t)model->item_count, sizeof *amounts);
    add_column(relaxation, &terms, &cost, (struct part){class, amounts, NONE});
}

static struct item_price price_of(const struct relaxation *relaxation, const struct node_class *class,
                                  int index)
{
    const struct item *item = &relaxation->model->items[index];
    const double *prices = relaxation->simplex.prices;
    int64_t tasks = MAX(relaxation->needed[FIRST_KIND_ROW + item->kind], 0);
    int row = relaxation->unit_rows[index];

    if (item->type == ITEM_PIECE)
        return (struct item_price){
            prices[row], 0,
            (int)(tasks * (relaxation->model->kinds[item->kind].sized.units / item->size) +
                  relaxation->needed[row])};
    if (item->type == ITEM_UNIT)
        return (struct item_price){prices[row], prices[row + 1],
                                   (int)MIN(tasks * item->per + relaxation->needed[row], MAX_IDS)};
    double each = prices[FIRST_KIND_ROW + item->kind];
    for (int step = 0; step <= relaxation->simplex.limited; step++)
        each -= prices[step] * (double)class->offers[index].cost.step[step];
    return (struct item_price){each, 0, (int)tasks};
}

/* Adds each class's best pattern if that gains anything, and raises `lower`. False if none does. */
static bool generate(struct relaxation *relaxation, double *lower)
{
    const struct count_model *model = relaxation->model;
    struct item_price *prices = arena_array(model->inventory->arena, struct item_price, model->item_count);
    int *amounts = arena_array(model->inventory->arena, int, model->item_count);
    double bound = simplex_dual_cost(&relaxation->simplex);
    bool is_bound = true;
    bool added = false;

    for (int class = 0; class < model->class_count; class ++) {
        int row = relaxation->first_class_row + class;
        double threshold = MAX(relaxation->simplex.prices[row], 0);

        if (!inventory_spend(model->inventory, 1))
            return false;
        if (!relaxation->needed[row])
            continue;
        for (int i = 0; i < model->item_count; i++)
            prices[i] = price_of(relaxation, &model->classes[class], i);
        /* Twice, so that the simplex method agrees that the pattern gains. */
        threshold += 2 * SIMPLEX_EPSILON;
        struct knapsack_result best =
            knapsack_solve(model, &model->classes[class], prices, threshold, amounts);
        is_bound &= best.is_best;
        bound += (best.worth - threshold) * (double)relaxation->needed[row];
        if (best.worth > threshold)
            add_pattern(relaxation, class, amounts);
        added |= best.worth > threshold;
    }
    if (is_bound)
        *lower = MAX(*lower, bound);
    return added;
}

/* Costs are whole, so a step is done as soon as the cost is down to the bound, rounded up. */
static bool minimise_step(struct relaxation *relaxation, int64_t *bound)
{
    struct simplex *simplex = &relaxation->simplex;
    double lower = 0;

    for (bool more = true; more && simplex_cost(simplex) > (double)round_up(lower) + SIMPLEX_EPSILON;) {
        if (!simplex_minimise(simplex))
            return false;
        more =
            simplex_cost(simplex) > (double)round_up(lower) + SIMPLEX_EPSILON && generate(relaxation, &lower);
    }
    *bound = round_up(lower);
    simplex_limit(simplex, (double)*bound);
    return inventory_spend(simplex->inventory, 1);
}

static bool list_shares(const struct simplex *simplex, struct fractional *solution)
{
    solution->shares = arena_array(simplex->inventory->arena, struct share, simplex->rows);
    for (int row = 0; row < simplex->rows && solution->shares; row++)
        if (simplex->basis[row] != NONE && simplex->columns[simplex->basis[row]].meaning)
            solution->shares[solution->count++] =
                (struct share){simplex->columns[simplex->basis[row]], simplex->values[row]};
    return solution->shares != NULL;
}

bool relaxation_solve(struct relaxation *relaxation, int steps, struct fractional *solution)
{
    const struct count_model *model = relaxation->model;
    int64_t *needed = arena_copy(model->inventory->arena, relaxation->needed,
                                 (size_t)relaxation->simplex.rows, sizeof *needed);

    *solution = (struct fractional){0};
    if (!needed)
        return false;
    /* Units that were packed for nothing do not call for more wide tasks. */
    for (int i = 0; i < model->item_count; i++)
        if (model->items[i].type == ITEM_UNIT)
            needed[relaxation->unit_rows[i] + 1] = MIN(needed[relaxation->unit_rows[i] + 1], 0);
    simplex_start(&relaxation->simplex, needed);
    for (int i = 0; i < model->recipe_count; i++)
        add_recipe(relaxation, i);
    for (int step = 0; step < steps && !solution->bound.step[0]; step++)
        if (!minimise_step(relaxation, &solution->bound.step[step]))
            return false;
    return list_shares(&relaxation->simplex, solution);
}
