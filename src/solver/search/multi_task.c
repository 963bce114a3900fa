/*
 * Backtracks over the task instances. Placing an instance fixes only its CPUs and its aligned memory. Devices
 * and other memory are distributed afresh over all instances so far, as a minimum-cost flow, so an early
 * instance never takes what only a later one needs.
 */
#include <limits.h>

#include "solver/assign/devices.h"
#include "solver/assign/memory.h"
#include "solver/search/homes.h"
#include "solver/search/split.h"
#include "solver/search/spread.h"

/* Limits the stack: each instance takes a few frames. */
enum { MAX_DEPTH = 512 };

struct backtrack {
    struct multi_task *multi;
    const struct score *lower_bound;
    struct choice *choices;
    bool done;
};

/* One level of the recursion, which places one instance. */
struct level {
    struct backtrack *backtrack;
    int index;
    struct score placed; /* the score of the instances before it */
    struct score later;  /* a lower bound for the instances after it */
    struct score own;    /* the score of its present home, before distribution */
};

static void place_instance(struct backtrack *backtrack, int index, const struct score *placed);

/* The whole cores that so many units use up. */
static int whole_cores(enum measure measure, const struct core_class *core_class, int units)
{
    if (measure == BY_THREAD)
        return 0;
    return measure == BY_FILL ? (int)divide_up(units, core_class->size) : units;
}

int64_t choice_reserve(struct inventory *inventory, const struct choice *choice, int sign)
{
    for (int i = 0; i < choice->split_length; i++) {
        struct core_class *core_class = &inventory->core_classes[choice->split[i].core_class];
        int units = choice->split[i].units;
        int cores = whole_cores(choice->sized->measure, core_class, units);

        core_class->cores -= sign * cores;
        core_class->cpus -= sign * (cores ? cores * core_class->size : units);
    }
    memory_reserve(inventory, choice, sign);
    return spread_count(inventory, choice, sign);
}

static bool can_improve(const struct multi_task *multi, const struct score *placed, const struct score *rest)
{
    struct score total = *placed;

    score_add(&total, rest, 1);
    return !multi->found || score_compare(&total, &multi->best, STEPS) < 0;
}

static void keep_best(struct multi_task *multi, const struct choice *choices, const struct score *score)
{
    arena_free(&multi->arena);
    multi->choices = arena_copy(&multi->arena, choices, (size_t)multi->count, sizeof *multi->choices);
    for (int i = 0; i < multi->count && multi->choices; i++)
        choice_keep(&multi->choices[i], &multi->arena);
    multi->inventory->arena->failed |= multi->arena.failed;
    multi->found = true;
    multi->best = *score;
}

void multi_task_offer(struct multi_task *multi, const struct choice *choices, int64_t spread)
{
    struct score score = {.step[STEP_SPREAD] = spread};

    for (const struct choice *choice = choices; choice < choices + multi->count; choice++) {
        struct score own = size_score(choice->sized, choice->aligned, choice->width);

        own.step[STEP_DISTANCE_SUM] =
            home_distance_sum(multi->inventory->machine, choice->home, choice->width);
        score_add(&score, &own, 1);
    }
    if (memory_route(multi->inventory, choices, multi->count, NULL, &score) &&
        devices_distribute(multi->inventory, choices, multi->count, NULL, &score) &&
        can_improve(multi, &score, &(struct score){0}))
        keep_best(multi, choices, &score);
}

static bool try_split(void *context, const struct choice *choice)
{
    struct level *level = context;
    struct backtrack *backtrack = level->backtrack;
    struct inventory *inventory = backtrack->multi->inventory;
    struct score placed = level->placed;

    score_add(&placed, &level->own, 1);
    if (!can_improve(backtrack->multi, &placed, &level->later))
        return false;
    backtrack->choices[level->index] = *choice;
    placed.step[STEP_SPREAD] += choice_reserve(inventory, choice, 1);
    if (inventory_spend(inventory, 1 + level->index / 4) &&
        memory_route(inventory, backtrack->choices, level->index + 1, NULL, &placed) &&
        devices_distribute(inventory, backtrack->choices, level->index + 1, NULL, &placed) &&
        can_improve(backtrack->multi, &placed, &level->later))
        place_instance(backtrack, level->index + 1, &placed);
    choice_reserve(inventory, choice, -1);
    return !backtrack->done;
}

/*
 * The choice of the previous copy of the same task, or NULL. Copies are interchangeable, so their homes are
 * tried in ascending order only.
 */
static const struct choice *previous_copy(const struct backtrack *backtrack, int index)
{
    return index && backtrack->multi->instances[index - 1].copies_left > 1 ? &backtrack->choices[index - 1]
                                                                           : NULL;
}

static bool comes_before(const int *home, int width, const struct choice *other)
{
    for (int i = 0; i < MIN(width, other->width); i++)
        if (home[i] != other->home[i])
            return home[i] < other->home[i];
    return width < other->width;
}

/*
 * What this instance has to beat: the best total, less the earlier instances' score and the later ones'
 * bound.
 */
static void set_incumbent(const struct level *level, struct home_search *search)
{
    search->has_incumbent = level->backtrack->multi->found;
    search->incumbent = level->backtrack->multi->best;
    score_add(&search->incumbent, &level->placed, -1);
    score_add(&search->incumbent, &level->later, -1);
}

static bool try_home(struct home_search *search, const struct node_limits *limits, const int *home, int width,
                     const struct score *score)
{
    struct level *level = search->context;
    const struct choice *previous = previous_copy(level->backtrack, level->index);

    if (previous && comes_before(home, width, previous))
        return true;
    if (width == 1 && is_symmetric_to_earlier_node(limits->inventory, level->backtrack->choices, level->index,
                                                   limits->first_node, home[0]))
        return true;
    level->own = *score;
    split_search(limits, home, width, NULL, try_split, level);
    set_incumbent(level, search);
    return !level->backtrack->done;
}

static void place_instance(struct backtrack *backtrack, int index, const struct score *placed)
{
    struct multi_task *multi = backtrack->multi;
    const struct choice *previous = index < multi->count ? previous_copy(backtrack, index) : NULL;
    int first_node = previous ? previous->home[0] : 0;
    struct lower_bound bounds;

    if (index == multi->count) {
        keep_best(multi, backtrack->choices, placed);
        backtrack->done =
            multi->mode == ANY_PLACEMENT || score_compare(placed, backtrack->lower_bound, STEPS) <= 0;
        return;
    }
    if (!multi_task_bound(multi, index, first_node, &bounds) || !can_improve(multi, placed, &bounds.all))
        return;
    struct level level = {.backtrack = backtrack, .index = index, .placed = *placed, .later = bounds.later};
    struct home_search search = {.mode = VISIT_BETTER, .visit = try_home, .context = &level};
    struct sized_task sized = sized_task_start(multi->inventory, multi->instances[index].task_index);
    set_incumbent(&level, &search);
    while (!search.stopped && inventory_spend(multi->inventory, 1) &&
           sized_task_next(multi->inventory, &sized, INT_MAX)) {
        if (search.has_incumbent && sized.rank > search.incumbent.step[STEP_COUNT])
            break;
        homes_search_scopes(multi->inventory, &sized, true, first_node, &search);
        if (sized_task_may_misalign(&sized))
            homes_search_scopes(multi->inventory, &sized, false, first_node, &search);
    }
}

void multi_task_search(struct multi_task *multi, const struct score *lower_bound)
{
    struct backtrack backtrack = {multi, lower_bound,
                                  arena_array(multi->inventory->arena, struct choice, multi->count), false};

    multi->inventory->budget->exhausted |= multi->count > MAX_DEPTH;
    if (inventory_spend(multi->inventory, 1))
        place_instance(&backtrack, 0, &(struct score){0});
}
