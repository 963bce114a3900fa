/* Moves the spool's jobs from one state to the next. The numbers are those of `enum job_state`. */
#include "ledger/store/spool_sql.h"
#include "util/duration.h"

#define END_UNSTARTED "UPDATE jobs SET state = 3, ended = " NOW

static berth_status cancel_submission(struct spool *spool, struct spool_target target, int64_t *count,
                                      berth_error *error)
{
    const char *const values[] = {sql_decimal(target.submission), sql_decimal(target.index),
                                  sql_decimal(target.index == NO_INDEX ? MAX_INDEX : target.index)};

    TRY(spool_run(
        spool,
        END_UNSTARTED
        ", outcome = 'cancelled', reason = NULL WHERE submission = ? AND idx BETWEEN ? AND ? AND state < 2",
        values, error));
    *count += sqlite3_changes(spool->file.db);
    TRY(spool_run(spool,
                  "UPDATE jobs SET cancelled = 1 WHERE submission = ? AND idx BETWEEN ? AND ? AND state = 2",
                  values, error));
    *count += sqlite3_changes(spool->file.db);
    return spool_settle(spool, target.submission, error);
}

berth_status spool_cancel(struct spool *spool, struct spool_target target, int64_t *count, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    *count = 0;
    if (!spool->file.db)
        return BERTH_OK;
    TRY(spool_begin(spool, true, &transaction, error));
    if (target.submission)
        TRY(cancel_submission(spool, target, count, error));
    /* From the latest back, so that each is cancelled for its own sake and not for a dependency's. */
    for (int64_t id = INT64_MAX; !target.submission && id;) {
        TRY(spool_number(spool,
                         "SELECT id FROM submissions INDEXED BY unfinished WHERE queued + active > 0 AND id "
                         "< ? ORDER BY id DESC LIMIT 1",
                         VALUES(sql_decimal(id)), &id, error));
        TRY(cancel_submission(spool, (struct spool_target){id, NO_INDEX}, count, error));
    }
    return spool_commit(&transaction, error);
}

berth_status spool_hold(struct spool *spool, int64_t submission, bool held, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    TRY(spool_begin(spool, true, &transaction, error));
    TRY(spool_run(spool, "UPDATE submissions SET held = ? WHERE id = ?",
                  VALUES(sql_decimal(held), sql_decimal(submission)), error));
    return spool_commit(&transaction, error);
}

static berth_status find_next_time(struct spool *spool, int64_t *next, berth_error *error)
{
    TRY(spool_number(
        spool,
        "SELECT min(moment) FROM (SELECT min(not_before) AS moment FROM submissions WHERE not_before > 0"
        " UNION ALL SELECT min(give_up_at) FROM submissions WHERE give_up_at > 0)",
        NULL, next, error));
    *next = *next ? *next : FOREVER;
    return BERTH_OK;
}

berth_status spool_apply_times(struct spool *spool, int64_t *next, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};
    int64_t now = milliseconds_now();
    const char *const values[] = {sql_decimal(now)};

    TRY(spool_connect(spool, false, error));
    *next = FOREVER;
    if (spool->file.db)
        TRY(find_next_time(spool, next, error));
    if (*next > now)
        return BERTH_OK;
    TRY(spool_begin(spool, false, &transaction, error));
    TRY(spool_run(spool, "UPDATE submissions SET not_before = 0 WHERE not_before > 0 AND not_before <= ?",
                  values, error));
    for (int64_t id;;) {
        TRY(spool_number(spool, "SELECT id FROM submissions WHERE give_up_at > 0 AND give_up_at <= ? LIMIT 1",
                         values, &id, error));
        if (!id)
            break;
        TRY(spool_run(spool, "UPDATE submissions SET give_up_at = 0 WHERE id = ?", VALUES(sql_decimal(id)),
                      error));
        TRY(spool_run(spool,
                      END_UNSTARTED ", outcome = 'timeout', reason = 'it waited for as long as --wait allows'"
                                    " WHERE submission = ? AND state < 2 AND tries = 0",
                      VALUES(sql_decimal(id)), error));
        TRY(spool_settle(spool, id, error));
    }
    TRY(find_next_time(spool, next, error));
    return spool_commit(&transaction, error);
}

static berth_status change(struct spool *spool, const char *sql, const char *const *values, bool *changed,
                           berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    TRY(spool_begin(spool, false, &transaction, error));
    TRY(spool_run(spool, sql, values, error));
    *changed = sqlite3_changes(spool->file.db) > 0;
    return spool_commit(&transaction, error);
}

berth_status spool_move(struct spool *spool, int64_t job, enum job_state to, bool *moved, berth_error *error)
{
    return change(
        spool,
        "UPDATE jobs SET state = ?2, reason = NULL, grant_name = NULL WHERE id = ?1 AND state = 1 - ?2",
        VALUES(sql_decimal(job), sql_decimal(to)), moved, error);
}

#define IS_WANTED " WHERE id = ?1 AND state = 1 AND NOT (SELECT held FROM submissions WHERE id = submission)"

berth_status spool_note_waiting(struct spool *spool, int64_t job, const char *grant_name, const char *reason,
                                bool *is_wanted, berth_error *error)
{
    return change(spool, "UPDATE jobs SET grant_name = ?2, reason = ?3" IS_WANTED,
                  VALUES(sql_decimal(job), grant_name, reason), is_wanted, error);
}

berth_status spool_start(struct spool *spool, const struct spool_job *job, bool *is_wanted,
                         berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    TRY(spool_begin(spool, true, &transaction, error));
    /* The log of a retry goes on from that of the first try. */
    TRY(spool_run(spool,
                  "UPDATE jobs SET state = 2, tries = tries + 1, reason = NULL, grant_name = ?2, started = "
                  "?3, output = ?4, errors = ?5,"
                  " output_from = ifnull(output_from, ?6), errors_from = ifnull(errors_from, ?7), output_to "
                  "= NULL, errors_to = NULL" IS_WANTED,
                  VALUES(sql_decimal(job->id), job->grant_name, sql_decimal(job->started), job->logs[0],
                         job->logs[1], sql_decimal(job->log_from[0]), sql_decimal(job->log_from[1])),
                  error));
    *is_wanted = sqlite3_changes(spool->file.db) > 0;
    TRY(spool_settle(spool, job->target.submission, error));
    return spool_commit(&transaction, error);
}

berth_status spool_end(struct spool *spool, const struct spool_job *job, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    TRY(spool_begin(spool, false, &transaction, error));
    TRY(spool_run(spool,
                  "UPDATE jobs SET state = CASE WHEN state = 2 AND ?3 NOT IN ('completed', 'cancelled') AND "
                  "NOT cancelled"
                  " AND tries <= (SELECT retries FROM submissions WHERE id = submission) THEN 0 ELSE 3 END,"
                  " outcome = CASE WHEN cancelled AND ?3 != 'completed' THEN 'cancelled' ELSE ?3 END, "
                  "exit_status = nullif(?4, '-1'),"
                  " reason = ?5, ended = " NOW ", output_to = nullif(?6, '-1'), errors_to = nullif(?7, '-1')"
                  " WHERE id = ?1 AND state = ?2",
                  VALUES(sql_decimal(job->id), sql_decimal(job->state), outcome_name(job->outcome),
                         sql_decimal(job->exit_status), job->reason, sql_decimal(job->log_to[0]),
                         sql_decimal(job->log_to[1])),
                  error));
    TRY(spool_settle(spool, job->target.submission, error));
    return spool_commit(&transaction, error);
}
