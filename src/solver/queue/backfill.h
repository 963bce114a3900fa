/*
 * The queue's policy: first come, first served, with backfill. Pure: the caller gives the state and the time.
 *
 * A job that has to wait gets a reservation: the places where it could start once the grants in its way have
 * ended. A later job may start before it only
 *
 *   - on resources that are not reserved, or
 *   - on reserved ones, if its time limit ends before the shadow time: the moment at which time limits will
 *     have made room for the first job that waits.
 *
 * The invariant: no later job delays an earlier one that has a reservation. What the earlier one needs can
 * only become free.
 */
#pragma once

#include "solver/compile.h"

/*
 * Only each user's first waiters have reservations, so that the work of a decision does not grow with the
 * queue. The depth is by user, so that no user can crowd the others out.
 */
enum { RESERVATION_DEPTH = 8 };

struct reservation {
    struct placement *places; /* from malloc(); none if only lifting a drain would help */
    int count;
    int64_t start; /* when the grants in its way have all expired; 0 if that is not known */
};

void reservation_free(struct reservation *reservation);

/* Takes the placement over, and leaves it empty. False if memory ran out. */
bool reservation_add(struct reservation *reservation, struct placement *placement);

/* Moments are in milliseconds since 1970. */
struct deadlines {
    int64_t prefer_until; /* before this, it waits for a placement that meets its preferences */
    int64_t give_up_at;
};

struct queued_job {
    const char *name;
    uid_t uid;
    struct deadlines deadlines;
    bool passive;         /* held back by its owner's caps, or stopped; it holds up no one */
    const berth_job *job; /* NULL if only the waiter itself can tell where it fits */
    struct reservation reservation;
};

/* One host at one moment, as a job sees it from its place in the queue. */
struct queue {
    int64_t now;
    const struct host_usage *usage; /* with all the grants booked */
    const struct grant *grants;
    int grant_count;
    const struct queued_job *ahead; /* oldest first */
    int ahead_count;
    bool *cut_short; /* unless this is NULL, searches are quick, and set it if that may have mattered */
};

/* As place(), but quickly if the queue says so. */
berth_status queue_search(const struct queue *queue, const struct host_usage *usage, const berth_job *job,
                          unsigned flags, berth_answer **answer, berth_error *error);

/* ---- The order ---- */

struct schedule_hooks {
    /* Starts the job at this position if it fits. */
    berth_status (*start)(void *context, int position, bool *started, berth_error *error);
    /* Sets resources aside for a job that does not fit. If this is NULL there is no backfill. */
    berth_status (*reserve)(void *context, int position, berth_error *error);
    void *context;
};

/*
 * One scheduling pass over `length` jobs in order of arrival. Without backfill nothing protects a job that
 * waits, so the pass ends at the first that does not fit. `started` counts those that did.
 */
berth_status queue_schedule(int length, const struct schedule_hooks *hooks, int *started, berth_error *error);

/* How many of the user's jobs among the first `count` are not passive. */
int queue_position(const struct queue *queue, uid_t uid, int count);

/* Whether resources are kept for the job at this position. Only then are its `job` and `reservation` read. */
bool queue_protects(const struct queue *queue, int position);

/* What the jobs ahead leave. */
struct queue_view {
    struct host_usage usage;
    const char *first_waiter; /* for which something is kept; NULL if nothing is */
};

/* For a job that has ended by the moment `end`. The view lives in `arena`. */
berth_status queue_view(const struct queue *queue, int64_t end, struct arena *arena, struct queue_view *view,
                        berth_error *error);

/* Makes a `busy` say for whom something is kept. A failure shows in the refusal's arena. */
void queue_explain(const struct queue_view *view, berth_answer *answer);

/*
 * The first waiter that would start later if one of the queue's grants lasted until `expires`, or NULL. A
 * failure shows in the arena.
 */
const struct queued_job *queue_find_delayed(const struct queue *queue, const struct grant *grant,
                                            int64_t expires, struct arena *arena);

/* As place(), in what the jobs ahead leave. */
berth_status queue_place(const struct queue *queue, const berth_job *job, unsigned flags,
                         berth_answer **answer, berth_error *error);

/* ---- A job that does not start at once ---- */

/* How many unmet preferences it accepts now: while it still prefers, only those of the idle machine. */
berth_status queue_tolerance(const struct queue *queue, const berth_job *job, struct deadlines deadlines,
                             int *max_unmet, berth_error *error);

/* Whether it goes on waiting, rather than taking this answer. */
bool queue_keeps_waiting(const struct queue *queue, const berth_answer *answer, struct deadlines deadlines,
                         int max_unmet);

/* The next moment at which its answer may change though nobody has touched the ledger. */
int64_t queue_next_deadline(const struct queue *queue, struct deadlines deadlines);

/*
 * Finds its reservation, for the least of its ranges. A user with a quota gets one place at most, and could
 * otherwise keep from others what the quota keeps from the user. The caller frees it either way.
 */
berth_status queue_reserve(const struct queue *queue, const berth_job *job, int max_unmet, bool has_quota,
                           struct reservation *reservation, berth_error *error);

/* Whether a job with this many of its user's jobs ahead of it gets a reservation at all. */
static inline bool queue_reserves_at(int position, bool has_quota)
{
    return position < (has_quota ? 1 : RESERVATION_DEPTH);
}
