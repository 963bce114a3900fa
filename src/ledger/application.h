/* One request for a grant, from its first try to its last. */
#pragma once

#include "ledger/liveness.h"
#include "ledger/queue.h"

struct application {
    berth_ledger *ledger;
    const char *name;
    const berth_request *request;
    unsigned flags;
    const char *const *command; /* NULL for a named grant */
    const char *enforcement;

    struct arena arena;
    struct job job;
    json_t *meaning;          /* of the request */
    const char *meaning_text; /* these two as they are stored */
    const char *command_text;

    struct snapshot snapshot;
    berth_answer *answer;
    int lease;

    /* Moments. */
    int64_t prefer_until, give_up_at, look_again_at;
    struct token place_in_line;
    int position;
    int line_lease; /* -1 until it has queued */
    bool waits;     /* on, after the last try */
    bool claim_moved;
};

/* Inside a transaction: fails if the application has queued and was cancelled since. */
berth_status waiting_check(const struct application *application, berth_error *error);

/* Inside a transaction, with an answer: sets `waits`, and joins, updates or leaves the queue to match. */
berth_status waiting_decide(struct application *application, berth_error *error);

/* Tries until the application no longer waits. */
berth_status waiting_run(struct application *application,
                         berth_status (*try_once)(struct application *, berth_error *), berth_error *error);
