/* One allocation, from its first try to its last. Every grant in a ledger is made by one. */
#pragma once

#include "host/track/liveness.h"
#include "solver/queue/backfill.h"

/* What has to be remembered between tries. Through berthd, the caller remembers it. */
struct wait_state {
    struct token token; /* of the waiter, and then of the grant; empty before the first try */
    struct deadlines deadlines;
    int64_t look_again_at;
    int position; /* among its user's waiters */
    bool queued;  /* whether it has a row in the queue */
    bool waits;   /* whether it goes on waiting after the last try */
};

struct alloc_op {
    berth_ledger *ledger;
    struct arena arena;
    berth_allocation asked; /* its name lives in the arena, and is given at the first try if there is none */
    const char *command;    /* a job's, as one line for the record */

    berth_answer *answer; /* of the last try; NULL if a chooser declined */
    int lease;            /* or -1 */
    struct wait_state wait;

    /* The local back end sets these at the first try. */
    const char *canonical; /* the request */
    struct enforce_opts opts;

    const struct grant *parent; /* during a try of a step: the grant that the caller runs in; else NULL */
};

/* Checks the allocation, and copies it. The caller frees `op` either way. */
berth_status alloc_op_init(struct alloc_op *op, berth_ledger *ledger, const berth_allocation *allocation,
                           berth_error *error);
void alloc_op_free(struct alloc_op *op);
