/*
 * A dive: take the whole part of each share, solve the relaxation for what is left, and so on. That mostly
 * ends at the bound. If it does not, later dives depart from it in more and more places, by rounding one
 * share up.
 */
#include "solver/count/packing.h"

#include <stdlib.h>
#include <string.h>

#include "solver/count/relaxation.h"

enum { MAX_DEPARTURES = 12, MAX_DEPTH = 256 };

/* For improving on a packing. */
enum { IMPROVING_STEPS = 1000 * 1000 };

/* A share this near to a whole number is whole. */
#define NEARLY 1e-4

/* One column that the dive has taken. The list runs from the latest back. */
struct taken {
    const struct column *column;
    int times;
    const struct taken *before;
};

struct dive {
    struct relaxation relaxation;
    int steps;
    struct node_packing *packing;
    struct score bound, best;
    struct score cost; /* of what is taken */
    int depth;
};

static void keep(struct dive *dive, const struct taken *taken)
{
    const struct count_model *model = dive->relaxation.model;
    struct inventory *inventory = model->inventory;
    struct node_packing *packing = dive->packing;
    size_t row = (size_t)model->item_count * sizeof(int);
    int *used = arena_array(inventory->arena, int, model->class_count);

    if (!used)
        return;
    memset(packing->amounts, 0, (size_t)inventory->machine->node_count * row);
    memset(packing->wide_tasks, 0, (size_t)model->recipe_count * sizeof(int));
    for (; taken; taken = taken->before) {
        const struct part *part = taken->column->meaning;

        for (int i = 0; i < taken->times; i++) {
            if (part->class == NONE) {
                packing->wide_tasks[part->recipe]++;
                continue;
            }
            ptrdiff_t node = model->classes[part->class].nodes[used[part->class]++];
            memcpy(&packing->amounts[node * model->item_count], part->amounts, row);
        }
    }
    packing->found = true;
    dive->best = dive->cost;
    inventory->budget->steps_left = MIN(inventory->budget->steps_left, IMPROVING_STEPS);
}

static bool is_done(const struct dive *dive)
{
    return dive->relaxation.model->inventory->budget->exhausted ||
           (dive->packing->found && score_compare(&dive->best, &dive->bound, dive->steps) <= 0);
}

static bool can_improve(const struct dive *dive, struct score rest)
{
    score_add(&rest, &dive->cost, 1);
    return !rest.step[0] && (!dive->packing->found || score_compare(&rest, &dive->best, dive->steps) < 0);
}

static int whole_part(const struct share *share)
{
    return (int)(share->value + NEARLY);
}

static int by_falling_fraction(const void *one, const void *other)
{
    const struct share *left = one;
    const struct share *right = other;
    double difference = (right->value - whole_part(right)) - (left->value - whole_part(left));

    return difference == 0 ? compare(left->column.terms->row, right->column.terms->row)
                           : (difference > 0) - (difference < 0);
}

static void branch(struct dive *dive, const struct fractional *solution, const struct taken *before,
                   int departures);

/* Takes the columns from `latest` back to `before`, and goes on with what is left. */
static void descend(struct dive *dive, const struct taken *latest, const struct taken *before, int departures)
{
    struct relaxation *relaxation = &dive->relaxation;
    SCRATCH_SCOPE(relaxation->model->inventory->arena);
    struct fractional solution = {0};
    bool has_nodes = true;

    for (const struct taken *one = latest; one != before; one = one->before)
        relaxation_take(relaxation, one->column, one->times, &dive->cost);
    for (int i = 0; i < relaxation->model->class_count; i++)
        has_nodes &= relaxation->needed[relaxation->first_class_row + i] <= 0;
    if (has_nodes && can_improve(dive, solution.bound)) {
        if (!relaxation_needs_more(relaxation))
            keep(dive, latest);
        else if (dive->depth < MAX_DEPTH && relaxation_solve(relaxation, dive->steps, &solution))
            branch(dive, &solution, latest, departures);
    }
    for (const struct taken *one = latest; one != before; one = one->before)
        relaxation_take(relaxation, one->column, -one->times, &dive->cost);
}

static void branch(struct dive *dive, const struct fractional *solution, const struct taken *before,
                   int departures)
{
    struct taken *wholes =
        arena_array(dive->relaxation.model->inventory->arena, struct taken, solution->count);
    const struct taken *latest = before;

    if (!wholes || !can_improve(dive, solution->bound))
        return;
    dive->depth++;
    qsort(solution->shares, (size_t)solution->count, sizeof *solution->shares, by_falling_fraction);
    for (int i = 0; i < solution->count; i++) {
        wholes[i] = (struct taken){&solution->shares[i].column, whole_part(&solution->shares[i]), latest};
        latest = wholes[i].times > 0 ? &wholes[i] : latest;
    }
    if (latest != before)
        descend(dive, latest, before, departures--);
    for (int i = 0; i < solution->count && departures >= 0 && !is_done(dive); i++) {
        const struct share *share = &solution->shares[i];

        if (share->value - whole_part(share) > NEARLY && can_improve(dive, solution->bound))
            descend(dive, &(struct taken){&share->column, whole_part(share) + 1, before}, before,
                    departures--);
    }
    dive->depth--;
}

void packing_search(const struct count_model *model, int steps, struct node_packing *packing)
{
    struct arena *arena = model->inventory->arena;
    struct dive dive = {.steps = steps, .packing = packing};
    struct fractional root;

    *packing = (struct node_packing){
        .bound = model->base,
        .amounts = arena_array(arena, int, model->inventory->machine->node_count * model->item_count),
        .wide_tasks = arena_array(arena, int, model->recipe_count)};
    if (!relaxation_init(&dive.relaxation, model))
        return;
    bool solved = relaxation_solve(&dive.relaxation, steps, &root);
    packing->is_impossible = root.bound.step[0] > 0;
    dive.bound = root.bound;
    score_add(&packing->bound, &root.bound, 1);
    for (int departures = 0; departures <= MAX_DEPARTURES && solved && !is_done(&dive); departures++)
        branch(&dive, &root, NULL, departures);
}
