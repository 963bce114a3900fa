/* The bound on the work of a search. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A step is about the work of looking at one node once. */
struct effort {
    int64_t steps_left;
    bool cut_short;
};

static inline bool effort_spend(struct effort *effort, int64_t steps)
{
    effort->steps_left -= steps;
    effort->cut_short |= effort->steps_left < 0;
    return !effort->cut_short;
}
