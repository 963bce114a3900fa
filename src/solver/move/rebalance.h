/*
 * Plans the moves of movable jobs. Pure: the caller gives the state, and carries the plan out.
 *
 * The invariant: a move either makes a job's placement strictly better in steps 2 to 6 of the order, or lets
 * a waiter start. Each can happen only so often, so while no job comes or goes, the moves come to an end.
 *
 * A job that makes room gets no worse in steps 2 to 5. Its best-effort devices may get further away, but only
 * if nothing else helps.
 */
#pragma once

#include "solver/move/resident.h"

struct mover {
    struct resident resident;
    berth_answer *target;   /* NULL if it stays */
    const char *makes_room; /* the name of the waiter that it moves for; NULL if it moves for its own sake */

    struct score score; /* of the place that it has, once `is_scored` */
    bool is_scored, is_stuck;
};

/* Set the first three, in `arena`. Each job moves once at most. */
struct rebalance {
    struct host_usage usage; /* with all grants booked; each move updates it */
    struct mover *movers;
    int count;
    struct arena arena;

    /* A relation holds only while its other end stays, so one such job moves at a time. */
    bool has_moved_related;
    const struct placement **reserved;
    int reserved_count;
};

void rebalance_free(struct rebalance *plan);

/*
 * Books a waiter, after the fewest moves that let it start. Sets `placed` to its place, or to NULL if no
 * moves were found to help.
 */
berth_status rebalance_make_room(struct rebalance *plan, const char *name, const struct job_spec *waiter,
                                 berth_answer **placed, berth_error *error);

/* Keeps later moves off a waiter's place, which has to outlive the plan. False if memory ran out. */
bool rebalance_reserve(struct rebalance *plan, const struct placement *place);

/* Moves each job for which a better place is free. */
berth_status rebalance_improve(struct rebalance *plan, berth_error *error);

/* Whether targets that were planned on an earlier state can all be taken still. If so, they are booked. */
berth_status rebalance_check(struct rebalance *plan, bool *holds, berth_error *error);
