/* Which nodes give the pages of each pool. */
#pragma once

#include "solver/search/choice.h"

/* Where the results go when a choice is carried out rather than only tried. */
struct memory_output {
    struct task_alloc **allocs; /* by choice */
    struct arena *arena;
};

/* A home node's share of a need, rounded up. */
static inline int64_t choice_share_up(const struct choice *choice, const struct mem_req *mem_req, int slot)
{
    return divide_up(mem_req->pages * choice->weights[slot], choice->total_weight);
}

/* Takes the aligned shares of home nodes from the stock, rounded up; a `sign` of -1 puts them back. */
void memory_reserve(struct inventory *inventory, const struct choice *choice, int sign);

/*
 * Grants those shares, rounded so that they add up. The stock still loses them rounded up, so that
 * tasks placed one after another are held to the same rule as in the backtracking.
 */
void memory_take_aligned(struct inventory *inventory, const struct choice *choice, struct task_alloc *alloc,
                         struct arena *arena);

/*
 * Finds nodes for all other needs of the choices together, with the fewest bytes off their homes,
 * and sets that step of `score`. With a `output`, takes them. False if they do not fit.
 */
bool memory_route(struct inventory *inventory, const struct choice *choices, int count,
                  const struct memory_output *output, struct score *score);
