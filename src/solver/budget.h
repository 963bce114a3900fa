/*
 * Limits the work of a search. It counts steps rather than time, so that equal input gives an equal answer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A step is about the work of looking at one node once. */
struct budget {
    int64_t steps_left;
    int64_t spent;
    bool exhausted;
};

/* False once the budget is exhausted. */
static inline bool budget_spend(struct budget *budget, int64_t steps)
{
    budget->steps_left -= steps;
    budget->spent += steps;
    budget->exhausted |= budget->steps_left < 0;
    return !budget->exhausted;
}

/* A budget of at most `steps`, for one part of the work. */
static inline struct budget budget_part(const struct budget *whole, int64_t steps)
{
    return (struct budget){steps < whole->steps_left ? steps : whole->steps_left, 0, whole->exhausted};
}
