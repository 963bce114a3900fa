/* The order of placements. */
#pragma once

#include "util/numbers.h"

/* Steps 1 to 7 of the order in docs/concepts.md. Lower is better, and an earlier step decides. */
enum step {
    STEP_COUNT,
    STEP_SPREAD, /* between steps 1 and 2, and 0 without spread-tasks */
    STEP_UNALIGNED,
    STEP_FIRST_DEVICES,
    STEP_WIDTH,    /* negative under cpu=spread */
    STEP_OFF_HOME, /* in base pages */
    STEP_DEVICES,
    STEP_DISTANCE_SUM,
    STEPS,
};

struct score {
    int64_t step[STEPS];
};

/* Compares the first `steps` steps. */
static inline int score_compare(const struct score *left, const struct score *right, int steps)
{
    for (int i = 0; i < steps; i++)
        if (left->step[i] != right->step[i])
            return compare(left->step[i], right->step[i]);
    return 0;
}

static inline void score_add(struct score *sum, const struct score *score, int64_t times)
{
    for (int i = 0; i < STEPS; i++)
        sum->step[i] += score->step[i] * times;
}
