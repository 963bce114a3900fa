/* What the search decides for one task. The individual cores, pages and devices are assigned from it. */
#pragma once

#include "solver/search/node_limits.h"

/* The units that one core class gives. */
struct split_entry {
    int core_class, units;
};

struct choice {
    const struct sized_task *sized;
    struct scope scope;
    bool aligned;
    const int *home;
    int width;

    /* Set by split_search(). */
    const struct split_entry *split;
    int split_length;
    const int *weights; /* by home node: its share of memory is in proportion to this */
    int total_weight;
};

static inline struct choice choice_for_home(const struct node_limits *limits, const int *home, int width)
{
    return (struct choice){.sized = limits->sized,
                           .scope = limits->scope,
                           .aligned = limits->aligned,
                           .home = home,
                           .width = width};
}

/* Whether the memory of `source` is local to some home node. */
static inline bool serves_home(const berth_machine *machine, int source, const int *home, int width)
{
    for (int i = 0; i < width; i++)
        if (machine_serves(machine, source, home[i]))
            return true;
    return false;
}

/* The distance to `node` from the nearest home node. */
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
    choice->sized = arena_copy(arena, choice->sized, 1, sizeof *choice->sized);
    choice->home = arena_copy(arena, choice->home, (size_t)choice->width, sizeof(int));
    choice->weights = arena_copy(arena, choice->weights, (size_t)choice->width, sizeof(int));
    choice->split =
        arena_copy(arena, choice->split, (size_t)choice->split_length, sizeof(struct split_entry));
    return !arena->failed;
}
