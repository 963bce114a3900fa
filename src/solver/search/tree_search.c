/*
 * Repeats the dynamic programming of tree_pass.c with a growing beam. A narrow beam finds a good home at
 * little cost. That home's score becomes the cutoff, which keeps the frontiers of the next pass small. The
 * first pass from which the beam drops nothing is exact.
 *
 * The invariant: the cutoff is the true score of a valid home, or there is none yet. Since the model scores
 * no home too high, the best home is always within the cutoff.
 */
#include "solver/search/tree_search.h"

#include "solver/search/tree_pass.h"

/* The steps also limit the memory, since each number that is stored costs one. */
enum { TREE_STEPS = 10 * 1000 * 1000, BEAM_GROWTH = 8, MAX_BEAM = 4096 };

/* Lowers the cutoff to the pass's home. False if the model is wrong about that home. */
static bool confirm(struct tree_bounds *bounds, const struct tree_pass *pass)
{
    struct score score;

    if (!home_score(bounds->model->limits, pass->home, bounds->model->width, &score))
        return false;
    if (score_compare(&score, &bounds->cutoff, STEPS) < 0)
        bounds->cutoff = score;
    return score_compare(&score, &pass->score, STEPS) == 0;
}

static enum tree_verdict run_passes(struct tree_model *model, struct tree_bounds *bounds,
                                    struct tree_pass *pass)
{
    while (pass->beam <= MAX_BEAM && tree_bounds_tighten(bounds) && tree_pass_run(pass)) {
        if (pass->found && !confirm(bounds, pass)) {
            if (!tree_model_refine(model, pass->totals) || !tree_bounds_build(bounds))
                break;
        } else if (pass->truncated) {
            pass->beam *= BEAM_GROWTH;
        } else {
            return pass->found ? TREE_BEST_HOME : TREE_NO_HOME;
        }
    }
    return TREE_UNDECIDED;
}

enum tree_verdict tree_search(const struct branch *branch, const int *order, int *home)
{
    struct inventory *inventory = branch->limits->inventory;
    SCRATCH_SCOPE(inventory->arena);
    BUDGET_SCOPE(inventory, TREE_STEPS);
    int *ranks = arena_array(inventory->arena, int, branch->machine->node_count);
    struct tree_model model;
    struct tree_bounds bounds = {.model = &model, .cutoff.step[0] = INT64_MAX};
    struct tree_pass pass = {.bounds = &bounds, .ranks = ranks, .beam = 1};

    if (!ranks || !tree_model_build(&model, branch) || !tree_bounds_build(&bounds))
        return TREE_UNDECIDED;
    for (int i = 0; i < branch->candidates; i++)
        ranks[order[i]] = i;
    if (branch->search->has_incumbent)
        bounds.cutoff = branch->search->incumbent;
    pass.home = home;
    return run_passes(&model, &bounds, &pass);
}
