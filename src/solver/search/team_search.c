/*
 * Backtracking over tasks. Only CPUs and aligned memory are fixed as a task is placed. Devices and
 * other memory are shared out afresh over all tasks so far, so no early task can take a later one's.
 */
#include <limits.h>

#include "solver/assign/devices.h"
#include "solver/assign/memory.h"
#include "solver/search/homes.h"
#include "solver/search/split.h"
#include "solver/search/team.h"

/* Each task takes a few stack frames. */
enum { DEEPEST = 512 };

struct run {
    struct team *team;
    const struct score *floor;
    struct choice *choices;
    bool done;
};

/* The state of one member's turn. */
struct turn {
    struct run *run;
    int index;
    struct score placed; /* of the members before it */
    struct score later;  /* a bound on those after it */
    struct score own;    /* of its present home, alone */
};

static void take_turn(struct run *run, int index, const struct score *placed);

static void reserve(struct stock *stock, const struct choice *choice, int sign)
{
    for (int i = 0; i < choice->draw_count; i++) {
        struct bin *bin = &stock->bins[choice->draws[i].bin];
        int units = choice->draws[i].units;

        /* Tasks that take threads come last, so they need not say which cores they break. */
        int cores = choice->goal->measure == BY_THREAD ? 0
                    : choice->goal->measure == BY_FILL ? (int)divide_up(units, bin->size)
                                                       : units;
        bin->cores -= sign * cores;
        bin->cpus -= sign * (cores ? cores * bin->size : units);
    }
    memory_reserve(stock, choice, sign);
}

static bool can_win(const struct team *team, const struct score *placed, const struct score *rest)
{
    struct score total = *placed;

    score_add(&total, rest, 1);
    return !team->found || score_compare(&total, &team->best, STEPS) < 0;
}

static void keep_best(struct run *run, const struct score *score)
{
    struct team *team = run->team;

    arena_free(&team->kept);
    team->choices = arena_copy(&team->kept, run->choices, (size_t)team->count, sizeof *team->choices);
    for (int i = 0; i < team->count && team->choices; i++)
        choice_keep(&team->choices[i], &team->kept);
    team->stock->arena->failed |= team->kept.failed;
    team->found = true;
    team->best = *score;
    run->done = team->ambition == ANY_PLACEMENT || score_compare(score, run->floor, STEPS) <= 0;
}

static bool try_split(void *context, const struct choice *choice)
{
    struct turn *turn = context;
    struct run *run = turn->run;
    struct stock *stock = run->team->stock;
    struct score placed = turn->placed;

    score_add(&placed, &turn->own, 1);
    if (!can_win(run->team, &placed, &turn->later))
        return false;
    run->choices[turn->index] = *choice;
    reserve(stock, choice, 1);
    if (stock_spend(stock, 1 + turn->index / 4) &&
        memory_route(stock, run->choices, turn->index + 1, NULL, &placed) &&
        devices_share_out(stock, run->choices, turn->index + 1, NULL, &placed) &&
        can_win(run->team, &placed, &turn->later))
        take_turn(run, turn->index + 1, &placed);
    reserve(stock, choice, -1);
    return !run->done;
}

/* The copy before this member, or NULL. Copies are interchangeable, so their homes are kept in order. */
static const struct choice *previous_copy(const struct run *run, int index)
{
    return index && run->team->members[index - 1].copies_left > 1 ? &run->choices[index - 1] : NULL;
}

static bool comes_before(const int *home, int width, const struct choice *other)
{
    for (int i = 0; i < MIN(width, other->width); i++)
        if (home[i] != other->home[i])
            return home[i] < other->home[i];
    return width < other->width;
}

static void set_bar(const struct turn *turn, struct hunt *hunt)
{
    hunt->has_bar = turn->run->team->found;
    hunt->bar = turn->run->team->best;
    score_add(&hunt->bar, &turn->placed, -1);
    score_add(&hunt->bar, &turn->later, -1);
}

static bool try_home(struct hunt *hunt, const struct view *view, const int *home, int width,
                     const struct score *score)
{
    struct turn *turn = hunt->context;
    const struct choice *previous = previous_copy(turn->run, turn->index);

    if (previous && comes_before(home, width, previous))
        return true;
    if (width == 1 &&
        mirrors_earlier_node(view->stock, turn->run->choices, turn->index, view->first_node, home[0]))
        return true;
    turn->own = *score;
    split_search(view, home, width, NULL, try_split, turn);
    set_bar(turn, hunt);
    return !turn->run->done;
}

static void take_turn(struct run *run, int index, const struct score *placed)
{
    struct team *team = run->team;
    const struct choice *previous = index < team->count ? previous_copy(run, index) : NULL;
    int first_node = previous ? previous->home[0] : 0;
    struct outlook outlook;

    if (index == team->count) {
        keep_best(run, placed);
        return;
    }
    if (!team_outlook(team, index, first_node, &outlook) || !can_win(team, placed, &outlook.all))
        return;
    struct turn turn = {.run = run, .index = index, .placed = *placed, .later = outlook.later};
    struct hunt hunt = {.mode = HUNT_EVERY, .visit = try_home, .context = &turn};
    struct goal goal = goal_start(team->stock, team->members[index].task_index);
    set_bar(&turn, &hunt);
    while (!hunt.stopped && stock_spend(team->stock, 1) && goal_next(team->stock, &goal, INT_MAX)) {
        if (hunt.has_bar && goal.rank > hunt.bar.step[STEP_COUNT])
            break;
        homes_search_scopes(team->stock, &goal, true, first_node, &hunt);
        if (goal_may_misalign(&goal))
            homes_search_scopes(team->stock, &goal, false, first_node, &hunt);
    }
}

void team_search(struct team *team, const struct score *floor)
{
    struct run run = {team, floor, arena_array(team->stock->arena, struct choice, team->count), false};

    team->stock->effort->cut_short |= team->count > DEEPEST;
    if (stock_spend(team->stock, 1))
        take_turn(&run, 0, &(struct score){0});
}
