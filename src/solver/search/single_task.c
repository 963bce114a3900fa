#include "solver/search/single_task.h"

#include <string.h>

#include "solver/search/homes.h"
#include "solver/search/split.h"
#include "solver/search/tiebreak.h"

/*
 * Breaking ties has a small budget of its own, since wide homes can tie in very many ways. So has the final
 * split.
 */
enum { TIE_STEPS = 4000, SPLIT_STEPS = 10 * 1000 * 1000 };

struct best_so_far {
    enum search_mode mode;
    struct single_task_result *best;
    const struct node_state *states;
    struct tiebreak tiebreak;
};

static bool keep_if_better(struct home_search *search, const struct node_limits *limits, const int *home,
                           int width, const struct score *score)
{
    struct best_so_far *so_far = search->context;
    struct single_task_result *best = so_far->best;
    struct tiebreak tiebreak =
        so_far->states ? tiebreak_of(limits, so_far->states, home, width) : (struct tiebreak){0};

    if (search->has_incumbent && score_compare(score, &search->incumbent, STEPS) == 0 &&
        tiebreak_compare(&tiebreak, &so_far->tiebreak) >= 0)
        return true;
    *best = (struct single_task_result){*score,          *limits->sized, limits->scope,
                                        limits->aligned, best->home,     width};
    memcpy(best->home, home, (size_t)width * sizeof *home);
    so_far->tiebreak = tiebreak;
    search->incumbent = *score;
    search->has_incumbent = true;
    return so_far->mode != ANY_PLACEMENT;
}

/*
 * Searches with aligned memory, and without only if that finds nothing. Any aligned placement also fits
 * without alignment, so ANY_PLACEMENT skips the aligned pass where it may.
 */
static void search_size(struct inventory *inventory, struct sized_task *sized,
                        const struct single_task_query *query, struct home_search *search)
{
    bool may_misalign = sized_task_may_misalign(sized);

    if (!may_misalign || (query->mode != ANY_PLACEMENT && !query->unaligned))
        homes_search_scopes(inventory, sized, true, query->first_node, search);
    if (may_misalign && (!search->has_incumbent || search->incumbent.step[STEP_UNALIGNED]))
        homes_search_scopes(inventory, sized, false, query->first_node, search);
}

static void search_ties(struct inventory *inventory, const struct single_task_result *best, int first_node,
                        struct home_search *search)
{
    struct budget *main_budget = inventory->budget;
    struct budget own_budget = {.steps_left = TIE_STEPS};
    struct sized_task sized = best->sized;

    inventory->budget = &own_budget;
    search->mode = VISIT_TIES;
    homes_search_scopes(inventory, &sized, best->aligned, first_node, search);
    inventory->budget = main_budget;
}

bool single_task_search(struct inventory *inventory, struct single_task_query query,
                        struct single_task_result *best)
{
    struct sized_task sized = sized_task_start(inventory, query.task_index);
    struct best_so_far so_far = {.mode = query.mode, .best = best};
    struct home_search search = {.mode = VISIT_BEST, .visit = keep_if_better, .context = &so_far};

    best->home = arena_array(inventory->arena, int, inventory->machine->node_count);
    if (query.mode == BEST_PLACEMENT)
        so_far.states = tiebreak_node_states(inventory, sized.task);
    while (!search.stopped && inventory_spend(inventory, 1) &&
           sized_task_next(inventory, &sized, query.max_count)) {
        if (search.has_incumbent && sized.rank > search.incumbent.step[STEP_COUNT])
            break;
        search_size(inventory, &sized, &query, &search);
    }
    if (search.has_incumbent && so_far.states && best->width > 1 && !inventory->budget->exhausted)
        search_ties(inventory, best, query.first_node, &search);
    return search.has_incumbent;
}

struct first_split {
    struct choice *choice;
    struct arena *arena;
    bool found;
};

static bool keep_split(void *context, const struct choice *choice)
{
    struct first_split *first = context;

    *first->choice = *choice;
    first->found = choice_keep(first->choice, first->arena);
    return false;
}

bool single_task_choose(struct inventory *inventory, struct single_task_result *result, struct arena *arena,
                        struct choice *choice)
{
    struct budget *main_budget = inventory->budget;
    struct budget own_budget = {.steps_left = SPLIT_STEPS};
    struct first_split first = {choice, arena, false};
    struct node_limits limits = {
        .inventory = inventory, .sized = &result->sized, .scope = result->scope, .aligned = result->aligned};

    /* The search may have exhausted its budget, and its result still has to be split. */
    inventory->budget = &own_budget;
    if (node_limits_build(&limits)) {
        split_search(&limits, result->home, result->width,
                     tiebreak_split_targets(&limits, result->home, result->width), keep_split, &first);
        /* The search found a split without targets, so this is known to end. */
        own_budget = (struct budget){.steps_left = INT64_MAX};
        if (!first.found)
            split_search(&limits, result->home, result->width, NULL, keep_split, &first);
    }
    inventory->budget = main_budget;
    inventory->arena->failed |= arena->failed;
    return first.found;
}
