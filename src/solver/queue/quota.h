/* A user's quota: the caps on what berthd gives one user at a time. Pure, as the queue is. */
#pragma once

#include "solver/queue/backfill.h"

struct quota {
    uid_t uid;
    const struct caps *caps; /* NULL for none */
};

/* The cap on waiters does not count. */
bool quota_limits_anything(struct quota quota, const berth_config *config);

/* As queue_place(), within the quota. Sets `capped` if the quota refuses it, or applies to a `never`. */
berth_status quota_place(struct quota quota, const struct queue *queue, const berth_job *job, unsigned flags,
                         berth_answer **answer, bool *capped, berth_error *error);

/* `answer` becomes a refusal if it goes past a cap. It replaces one of the queue's grants, unless that is
 * NULL. */
berth_status quota_check_answer(struct quota quota, const struct queue *queue, const struct grant *grant,
                                const struct job_spec *spec, berth_answer **answer, berth_error *error);

/* If the user may have no waiter beyond those in the queue, `answer` becomes a refusal that says so. */
berth_status quota_check_waiters(struct quota quota, const struct queue *queue, berth_answer **answer,
                                 bool *may_wait, berth_error *error);
