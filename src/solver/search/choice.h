/* What the search decides for one task. The very cores, pages and devices follow from it. */
#pragma once

#include "solver/search/view.h"

struct draw {
    int bin, units;
};

struct choice {
    const struct goal *goal;
    struct scope scope;
    bool aligned;
    const int *home;
    int width;

    /* Set by a split. */
    const struct draw *draws;
    int draw_count;
    const int *weights; /* by home node: what its share of memory is in proportion to */
    int total_weight;
};

static inline struct choice view_choice(const struct view *view, const int *home, int width)
{
    return (struct choice){
        .goal = view->goal, .scope = view->scope, .aligned = view->aligned, .home = home, .width = width};
}

static inline bool serves_home(const berth_machine *machine, int source, const int *home, int width)
{
    for (int i = 0; i < width; i++)
        if (machine_serves(machine, source, home[i]))
            return true;
    return false;
}

/* From the nearest home node. */
static inline int choice_distance(const berth_machine *machine, const struct choice *choice, int node)
{
    int distance = MAX_DISTANCE;

    for (int slot = 0; slot < choice->width; slot++)
        distance = MIN(distance, machine_distance(machine, choice->home[slot], node));
    return distance;
}

/* Gives the choice its own copies of all that it points to. False on failure. */
static inline bool choice_keep(struct choice *choice, struct arena *arena)
{
    choice->goal = arena_copy(arena, choice->goal, 1, sizeof *choice->goal);
    choice->home = arena_copy(arena, choice->home, (size_t)choice->width, sizeof(int));
    choice->weights = arena_copy(arena, choice->weights, (size_t)choice->width, sizeof(int));
    choice->draws = arena_copy(arena, choice->draws, (size_t)choice->draw_count, sizeof(struct draw));
    return !arena->failed;
}
