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

    /* The second of its last long search, or 0, and a hash of what stood in its way then. */
    int64_t searched_at, obstacles;
};

/* What a try finds out. */
struct queue_verdict {
    berth_answer *answer;
    bool capped, waits;
    struct reservation reservation;
    bool is_reserved; /* whether its place in the queue entitles it to a reservation */
    bool is_stale;    /* whether something has come free since the search */
};

void queue_verdict_free(struct queue_verdict *verdict);

/* A search that is too long to make under the ledger's lock. */
struct long_search {
    bool is_due;
    int count; /* in this try */
    struct queue_verdict verdict;
    int64_t made_at, obstacles;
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
    struct long_search search;
};

/* Checks the allocation, and copies it. The caller frees `op` either way. */
berth_status alloc_op_init(struct alloc_op *op, berth_ledger *ledger, const berth_allocation *allocation,
                           berth_error *error);
void alloc_op_free(struct alloc_op *op);
