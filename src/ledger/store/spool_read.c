/* Finds and lists the spool's jobs. */
#include <inttypes.h>

#include "ledger/store/spool_sql.h"
#include "util/range.h"

enum {
    ID,
    SUBMISSION,
    INDEX,
    STATE,
    OUTCOME,
    TRIES,
    EXIT_STATUS,
    CREATED,
    STARTED,
    ENDED,
    IS_ARRAY,
    HELD,
    BLOCKED,
    NOT_BEFORE,
    MOST_RUNNING,
    QUEUED,
    ACTIVE,
    SUCCEEDED,
    FAILED,
    NAME,
    LABEL,
    COMMAND,
    REASON,
    GRANT_NAME,
    LOGS,
    LOGS_FROM = LOGS + 2,
    LOGS_TO = LOGS_FROM + 2,
};

#define SELECT                                                                                               \
    "SELECT j.id, s.id, idx, state, outcome, tries, ifnull(exit_status, -1), created, j.started, ended, "    \
    "is_array, held, blocked,"                                                                               \
    " not_before, most_running + batched, queued, active, succeeded, failed, name, label, command, reason, " \
    "grant_name, output, errors,"                                                                            \
    " output_from, errors_from, ifnull(output_to, -1), ifnull(errors_to, -1) "
#define FIRST_QUEUED                                                                                         \
    "(SELECT id FROM jobs INDEXED BY queued WHERE submission = s.id AND state = 0 ORDER BY idx LIMIT 1)"
#define FIRST_ACTIVE                                                                                         \
    "(SELECT id FROM jobs INDEXED BY active WHERE submission = s.id AND state IN (1, 2) AND batch = 0"       \
    " ORDER BY idx LIMIT 1)"
#define LAST "(SELECT id FROM jobs WHERE submission = s.id ORDER BY idx DESC LIMIT 1)"
#define SUMMARY " CROSS JOIN jobs j ON j.id = coalesce(" FIRST_ACTIVE ", " FIRST_QUEUED ", " LAST ") "
#define OF_JOBS " CROSS JOIN submissions s ON s.id = j.submission "

static const char *const queries[] = {
    [SPOOL_EACH_JOB] =
        SELECT "FROM jobs j" OF_JOBS "WHERE j.submission = ?1 AND idx BETWEEN ?2 AND ?3 ORDER BY idx",
    [SPOOL_SUMMARY] = SELECT "FROM submissions s" SUMMARY "WHERE s.id = ?1",
    [SPOOL_UNFINISHED] =
        SELECT "FROM submissions s INDEXED BY unfinished" SUMMARY "WHERE queued + active > 0 ORDER BY s.id",
    [SPOOL_ACTIVE] = SELECT "FROM jobs j INDEXED BY active" OF_JOBS "WHERE state IN (1, 2) AND batch = 0",
    [SPOOL_READY] = SELECT "FROM submissions s INDEXED BY ready CROSS JOIN jobs j ON j.id = " FIRST_QUEUED
                           " WHERE " IS_READY " ORDER BY s.id LIMIT 32",
    [SPOOL_NEVER_RAN] = SELECT
    "FROM (SELECT * FROM jobs INDEXED BY never_ran WHERE state = 3 AND tries = 0"
    " ORDER BY ended DESC LIMIT 10000) j" OF_JOBS "ORDER BY ended, j.id",
};

struct reader {
    spool_visitor *visit;
    void *context;
};

static const char *why_queued(sqlite3_stmt *row)
{
    if (sqlite3_column_int64(row, HELD))
        return "it is held";
    if (sqlite3_column_int64(row, BLOCKED))
        return "it depends on other jobs";
    if (sqlite3_column_int64(row, NOT_BEFORE))
        return "its start time has not come";
    return sqlite3_column_int64(row, ACTIVE) >= sqlite3_column_int64(row, MOST_RUNNING)
               ? "as many of its array's jobs run as may"
               : "earlier jobs of yours come first";
}

static berth_status read_job(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    char name[MAX_NAME_LENGTH + 32];
    struct spool_job job = {
        .id = sqlite3_column_int64(row, ID),
        .target = {sqlite3_column_int64(row, SUBMISSION), sqlite3_column_int64(row, INDEX)},
        .state = (enum job_state)(sqlite3_column_int(row, STATE) & JOB_ENDED),
        .outcome = outcome_named(sql_text(row, OUTCOME)),
        .tries = sqlite3_column_int(row, TRIES),
        .exit_status = sqlite3_column_int(row, EXIT_STATUS),
        .created = sqlite3_column_int64(row, CREATED),
        .started = sqlite3_column_int64(row, STARTED),
        .ended = sqlite3_column_int64(row, ENDED),
        .is_array = sqlite3_column_int(row, IS_ARRAY),
        .is_held = sqlite3_column_int(row, HELD) || sqlite3_column_int(row, BLOCKED) ||
                   sqlite3_column_int64(row, NOT_BEFORE),
        .queued = sqlite3_column_int64(row, QUEUED),
        .active = sqlite3_column_int64(row, ACTIVE),
        .succeeded = sqlite3_column_int64(row, SUCCEEDED),
        .failed = sqlite3_column_int64(row, FAILED),
        .name = name,
        .submission_name = sql_text(row, NAME),
        .label = sql_text(row, LABEL),
        .command = sql_text(row, COMMAND),
        .grant_name = sql_text(row, GRANT_NAME),
    };

    if (job.is_array)
        snprintf(name, sizeof name, "%s[%" PRId64 "]", job.submission_name, job.target.index);
    else
        job.name = job.submission_name;
    job.reason = job.state == JOB_QUEUED ? why_queued(row) : sql_text(row, REASON);
    for (int i = 0; i < 2; i++) {
        job.logs[i] = sql_text(row, LOGS + i);
        job.log_from[i] = sqlite3_column_int64(row, LOGS_FROM + i);
        job.log_to[i] = sqlite3_column_int64(row, LOGS_TO + i);
    }
    return reader->visit(reader->context, &job, error);
}

berth_status spool_visit(struct spool *spool, enum spool_selection selection, struct spool_target target,
                         spool_visitor *visit, void *context, berth_error *error)
{
    TRY(spool_connect(spool, false, error));
    if (!spool->file.db)
        return BERTH_OK;
    if (selection == SPOOL_SUMMARY && target.index != NO_INDEX)
        selection = SPOOL_EACH_JOB;
    return sql_run(&spool->file, queries[selection],
                   VALUES(sql_decimal(target.submission), sql_decimal(target.index),
                          sql_decimal(target.index == NO_INDEX ? MAX_INDEX : target.index)),
                   read_job, &(struct reader){.visit = visit, .context = context}, error);
}

berth_status spool_find_before(struct spool *spool, const char *name, int64_t before,
                               struct spool_target *target, berth_error *error)
{
    const char *bracket = strchrnul(name, '[');
    const char *cursor = bracket + (*bracket == '[');
    char stem[MAX_NAME_LENGTH + 1];

    *target = (struct spool_target){0, NO_INDEX};
    if (*bracket && (!(*cursor == ']' || number_scan(&cursor, &target->index)) || strcmp(cursor, "]") != 0))
        return BERTH_OK;
    snprintf(stem, sizeof stem, "%.*s", (int)(bracket - name), name);
    return spool_number(
        spool,
        "SELECT id FROM (SELECT id FROM submissions WHERE name = ?1 AND id < ?2 ORDER BY id DESC LIMIT 1) s"
        " WHERE ?3 + 0 < 0 OR EXISTS (SELECT 1 FROM jobs WHERE submission = s.id AND idx = ?3)",
        VALUES(stem, sql_decimal(before), sql_decimal(target->index)), &target->submission, error);
}

berth_status spool_find(struct spool *spool, const char *name, struct spool_target *target,
                        berth_error *error)
{
    *target = (struct spool_target){0, NO_INDEX};
    TRY(spool_connect(spool, false, error));
    return spool->file.db ? spool_find_before(spool, name, INT64_MAX, target, error) : BERTH_OK;
}
