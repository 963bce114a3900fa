/* Decides which nodes give the pages of each pool. */
#pragma once

#include "solver/search/choice.h"

/* Where the pages go when choices are assigned rather than only tried. */
struct memory_output {
    struct task_alloc **allocs; /* by choice */
    struct arena *arena;
};

/* A home node's share of a memory request, rounded up. */
static inline int64_t choice_share_up(const struct choice *choice, const struct mem_req *mem_req, int slot)
{
    return divide_up(mem_req->pages * choice->weights[slot], choice->total_weight);
}

/* Takes the home nodes' aligned shares from the inventory, rounded up. A `sign` of -1 returns them. */
void memory_reserve(struct inventory *inventory, const struct choice *choice, int sign);

/*
 * Grants those shares, rounded so that they add up. The inventory still loses them rounded up, so that tasks
 * that are placed greedily are held to the same rule as in the backtracking.
 */
void memory_take_aligned(struct inventory *inventory, const struct choice *choice, struct task_alloc *alloc,
                         struct arena *arena);

/*
 * Finds nodes for all other memory requests of the choices together, with the fewest bytes off their homes,
 * and sets step 5 of `score`. With an `output`, also takes the pages. False if they do not fit.
 */
bool memory_route(struct inventory *inventory, const struct choice *choices, int count,
                  const struct memory_output *output, struct score *score);
