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

berth_status spool_batch_size(struct spool *spool, int64_t submission, int64_t *size, berth_error *error)
{
    TRY(spool_connect(spool, false, error));
    *size = 0;
    /* Towards the end it leaves work for the other batches. */
    return spool->file.db ? spool_number(spool,
                                         "SELECT min(batch_size, 1 + queued / max(active - batched, 1))"
                                         " FROM submissions WHERE id = ?",
                                         VALUES(sql_decimal(submission)), size, error)
                          : BERTH_OK;
}

static berth_status add_to_batch(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct spool_batch *batch = context;

    (void)error;
    batch->job[batch->count].id = sqlite3_column_int64(row, 0);
    batch->job[batch->count++].index = sqlite3_column_int64(row, 1);
    return BERTH_OK;
}

#define NEXT_QUEUED                                                                                          \
    "FROM jobs INDEXED BY queued WHERE submission = ?1 AND state = 0 ORDER BY idx LIMIT ?2 - 1"

static berth_status claim(struct spool *spool, const struct spool_job *first, struct spool_batch *batch,
                          berth_error *error)
{
    const char *const values[] = {sql_decimal(first->target.submission), sql_decimal(batch->count),
                                  sql_decimal(first->id), first->grant_name, sql_decimal(first->started)};

    batch->count = 1;
    batch->job[0].id = first->id;
    batch->job[0].index = first->target.index;
    TRY(sql_run(&spool->file, "SELECT id, idx " NEXT_QUEUED, values, add_to_batch, batch, error));
    return spool_run(spool,
                     "UPDATE jobs SET state = 2, batch = ?3, grant_name = ?4, started = ?5"
                     " WHERE id IN (SELECT id " NEXT_QUEUED ")",
                     values, error);
}

/* The log of a retry goes on from that of the first try. */
#define SET_LOGS                                                                                             \
    " output = ?4, errors = ?5, output_from = ifnull(output_from, ?6), errors_from = ifnull(errors_from, "   \
    "?7)"

#define START_VALUES(job)                                                                                    \
    sql_decimal((job)->id), (job)->grant_name, sql_decimal((job)->started), (job)->logs[0], (job)->logs[1],  \
        sql_decimal((job)->log_from[0]), sql_decimal((job)->log_from[1])

berth_status spool_start(struct spool *spool, const struct spool_job *job, struct spool_batch *batch,
                         bool *is_wanted, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};

    TRY(spool_begin(spool, true, &transaction, error));
    TRY(spool_run(
        spool,
        "UPDATE jobs SET state = 2, tries = tries + 1, reason = NULL, grant_name = ?2, started = ?3,"
        " output_to = NULL, errors_to = NULL," SET_LOGS IS_WANTED,
        VALUES(START_VALUES(job)), error));
    *is_wanted = sqlite3_changes(spool->file.db) > 0;
    if (*is_wanted && batch)
        TRY(claim(spool, job, batch, error));
    TRY(spool_settle(spool, job->target.submission, error));
    return spool_commit(&transaction, error);
}

static const char end_job[] =
    "UPDATE jobs SET state = CASE WHEN state = 2 AND ?3 NOT IN ('completed', 'cancelled') AND NOT cancelled"
    " AND tries <= (SELECT retries FROM submissions WHERE id = submission) THEN 0 ELSE 3 END,"
    " outcome = CASE WHEN cancelled AND ?3 != 'completed' THEN 'cancelled' ELSE ?3 END,"
    " exit_status = nullif(?4, '-1'), reason = ?5, ended = " NOW
    ", output_to = nullif(?6, '-1'), errors_to = nullif(?7, '-1') WHERE id = ?1 AND state = ?2";

static berth_status end_one(const struct sql_statement *end, const struct spool_job *job, berth_error *error)
{
    return sql_repeat(end,
                      VALUES(sql_decimal(job->id), sql_decimal(job->state), outcome_name(job->outcome),
                             sql_decimal(job->exit_status), job->reason, sql_decimal(job->log_to[0]),
                             sql_decimal(job->log_to[1])),
                      error);
}

static berth_status record_started(struct spool *spool, int64_t first, const struct spool_job *started,
                                   int count, berth_error *error)
{
    CLEANUP(sql_statement_free) struct sql_statement start = {0};
    CLEANUP(sql_statement_free) struct sql_statement end = {0};

    TRY(sql_prepare(
        &spool->file,
        "UPDATE jobs SET batch = 0, tries = tries + 1, grant_name = ?2, started = ?3, output_to = NULL,"
        " errors_to = NULL," SET_LOGS " WHERE id = ?1 AND batch = ?8",
        &start, error));
    TRY(sql_prepare(&spool->file, end_job, &end, error));
    for (int i = 0; i < count; i++) {
        TRY(sql_repeat(&start, VALUES(START_VALUES(&started[i]), sql_decimal(first)), error));
        if (i < count - 1)
            TRY(end_one(&end, &started[i], error));
    }
    return BERTH_OK;
}

#define IS_CLAIMED " WHERE batch = ? AND batch != 0"

berth_status spool_dissolve_batch(struct spool *spool, int64_t first, const struct spool_job *started,
                                  int count, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};
    const char *const values[] = {sql_decimal(first)};
    int64_t submission;

    TRY(spool_begin(spool, false, &transaction, error));
    TRY(spool_number(spool, "SELECT submission FROM jobs" IS_CLAIMED " LIMIT 1", values, &submission, error));
    if (!submission)
        return BERTH_OK;
    TRY(record_started(spool, first, started, count, error));
    TRY(spool_run(spool,
                  count
                      ? "UPDATE jobs SET batch = 0, state = 3 * cancelled, grant_name = NULL, started = NULL,"
                        " outcome = CASE WHEN cancelled THEN 'cancelled' ELSE outcome END,"
                        " ended = CASE WHEN cancelled THEN " NOW " ELSE ended END" IS_CLAIMED
                      : "UPDATE jobs SET batch = 0, tries = tries + 1, started = 0" IS_CLAIMED,
                  values, error));
    TRY(spool_settle(spool, submission, error));
    return spool_commit(&transaction, error);
}

berth_status spool_end(struct spool *spool, const struct spool_job *job, berth_error *error)
{
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};
    CLEANUP(sql_statement_free) struct sql_statement end = {0};

    TRY(spool_begin(spool, false, &transaction, error));
    TRY(sql_prepare(&spool->file, end_job, &end, error));
    TRY(end_one(&end, job, error));
    if (job->next_batch_size)
        TRY(spool_run(spool, "UPDATE submissions SET batch_size = ? WHERE id = ?",
                      VALUES(sql_decimal(job->next_batch_size), sql_decimal(job->target.submission)), error));
    TRY(spool_settle(spool, job->target.submission, error));
    return spool_commit(&transaction, error);
}
