#include "solver/search/lone.h"

#include <string.h>

#include "solver/search/habit.h"
#include "solver/search/homes.h"
#include "solver/search/split.h"

/* Ties among wide homes can be countless, and step 8 promises no optimum. */
enum { TIE_STEPS = 4000, SPLIT_STEPS = 10 * 1000 * 1000 };

struct keeper {
    enum ambition ambition;
    struct lone_result *best;
    const struct node_worth *worth;
    struct habit habit;
};

static bool keep_if_better(struct hunt *hunt, const struct view *view, const int *home, int width,
                           const struct score *score)
{
    struct keeper *keeper = hunt->context;
    struct lone_result *best = keeper->best;
    struct habit habit = keeper->worth ? habit_of(view, keeper->worth, home, width) : (struct habit){0};

    if (hunt->has_bar && score_compare(score, &hunt->bar, STEPS) == 0 &&
        habit_compare(&habit, &keeper->habit) >= 0)
        return true;
    *best = (struct lone_result){*score, *view->goal, view->scope, view->aligned, best->home, width};
    memcpy(best->home, home, (size_t)width * sizeof *home);
    keeper->habit = habit;
    hunt->bar = *score;
    hunt->has_bar = true;
    return keeper->ambition != ANY_PLACEMENT;
}

static void search_goal(struct stock *stock, struct goal *goal, const struct lone_query *query,
                        struct hunt *hunt)
{
    bool may_misalign = goal_may_misalign(goal);

    if (!may_misalign || query->ambition != ANY_PLACEMENT)
        homes_search_scopes(stock, goal, true, query->first_node, hunt);
    if (may_misalign && (!hunt->has_bar || hunt->bar.step[STEP_UNALIGNED]))
        homes_search_scopes(stock, goal, false, query->first_node, hunt);
}

static void look_at_ties(struct stock *stock, const struct lone_result *best, int first_node,
                         struct hunt *hunt)
{
    struct effort *effort = stock->effort;
    struct effort spare = {.steps_left = TIE_STEPS};
    struct goal goal = best->goal;

    stock->effort = &spare;
    hunt->mode = HUNT_TIES;
    homes_search_scopes(stock, &goal, best->aligned, first_node, hunt);
    stock->effort = effort;
}

bool lone_search(struct stock *stock, struct lone_query query, struct lone_result *best)
{
    struct goal goal = goal_start(stock, query.task_index);
    struct keeper keeper = {.ambition = query.ambition, .best = best};
    struct hunt hunt = {.mode = HUNT_BEST, .visit = keep_if_better, .context = &keeper};

    best->home = arena_array(stock->arena, int, stock->machine->node_count);
    if (query.ambition == BEST_PLACEMENT)
        keeper.worth = habit_survey(stock, goal.task);
    while (!hunt.stopped && stock_spend(stock, 1) && goal_next(stock, &goal, query.most)) {
        if (hunt.has_bar && goal.rank > hunt.bar.step[STEP_COUNT])
            break;
        search_goal(stock, &goal, &query, &hunt);
    }
    if (hunt.has_bar && keeper.worth && best->width > 1 && !stock->effort->cut_short)
        look_at_ties(stock, best, query.first_node, &hunt);
    return hunt.has_bar;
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

bool lone_choose(struct stock *stock, struct lone_result *result, struct arena *arena, struct choice *choice)
{
    struct effort *effort = stock->effort;
    struct effort spare = {.steps_left = SPLIT_STEPS};
    struct first_split first = {choice, arena, false};
    struct view view = {
        .stock = stock, .goal = &result->goal, .scope = result->scope, .aligned = result->aligned};

    /* The search may have used up its steps, and its result still has to be carried out. */
    stock->effort = &spare;
    if (view_build(&view)) {
        split_search(&view, result->home, result->width, habit_targets(&view, result->home, result->width),
                     keep_split, &first);
        /* The search found a split without targets, so that way is known to end. */
        spare = (struct effort){.steps_left = INT64_MAX};
        if (!first.found)
            split_search(&view, result->home, result->width, NULL, keep_split, &first);
    }
    stock->effort = effort;
    stock->arena->failed |= arena->failed;
    return first.found;
}
