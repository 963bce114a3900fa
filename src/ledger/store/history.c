/* The table of past jobs. A job that never started has only its name and its reason in place of an answer. */
#include "ledger/store/sql.h"
#include "util/doc/json.h"

#define JOBS_KEPT "10000"

#define INSERT                                                                                               \
    "INSERT OR IGNORE INTO history (token, uid, started, ended, answer, command, outcome, exit_status,"      \
    " peak_memory, cpu_time, cpu_offset) "

enum { ANSWER, UID, STARTED, COMMAND, ENDED, EXIT_STATUS, PEAK_MEMORY, OUTCOME, CPU_TIME, CPU_OFFSET };

#define COLUMNS_OF_1 "answer, uid, started, command, ended, exit_status, peak_memory"

static berth_status forget_oldest(berth_ledger *ledger, berth_error *error)
{
    int64_t newest = sqlite3_last_insert_rowid(ledger->db);
    const char *const values[] = {sql_decimal(newest)};

    return sql_run(ledger, "DELETE FROM history WHERE id <= ? - " JOBS_KEPT, values, NULL, NULL, error);
}

/*
 * Several processes may each know a part of how a job ended, and may report in any order. An adopted job that
 * was found gone is only presumed to have completed.
 */
berth_status store_amend_history(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    const char *const values[] = {sql_decimal(MAX(end->exit_status, NONE)),
                                  sql_decimal(MAX(end->peak_memory, NONE)),
                                  outcome_name(end->outcome),
                                  end->outcome >= OUTCOME_TIMEOUT ? "failed" : NULL,
                                  end->token,
                                  sql_decimal(ledger->caller.uid),
                                  sql_decimal(end->cpu_time)};

    return sql_run(
        ledger,
        "UPDATE history SET exit_status = ifnull(nullif(?1, '-1'), exit_status),"
        " peak_memory = ifnull(peak_memory, nullif(?2, '-1')), cpu_time = ifnull(cpu_time, nullif(?7, '0')),"
        " outcome = CASE WHEN outcome IN ('lost', ?4)"
        " OR (outcome = 'completed' AND exit_status IS NULL AND ?3 = 'out-of-memory')"
        " THEN ?3 ELSE outcome END"
        " WHERE token = ?5 AND uid = ?6",
        values, NULL, NULL, error);
}

berth_status store_record_job(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    const char *const values[] = {outcome_name(end->outcome), sql_decimal(MAX(end->exit_status, NONE)),
                                  sql_decimal(MAX(end->peak_memory, NONE)), sql_decimal(end->cpu_time),
                                  end->token};

    TRY(sql_run(ledger,
                INSERT "SELECT token, uid, created, strftime('%s'), answer, command, ?, nullif(?, '-1'),"
                       " nullif(?, '-1'), nullif(?, '0'), cpu_offset"
                       " FROM grants WHERE token = ? AND command IS NOT NULL",
                values, NULL, NULL, error));
    return sqlite3_changes(ledger->db) ? forget_oldest(ledger, error)
                                       : store_amend_history(ledger, end, error);
}

berth_status store_record_waiter(berth_ledger *ledger, const struct waiter *waiter, enum outcome outcome,
                                 berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf answer = {0};

    strbuf_add_json(
        &answer, json_pack("{ssssss?}", "status", "waiting", "name", waiter->name, "reason", waiter->reason));
    if (answer.failed)
        return fail_memory(error);
    const char *const values[] = {waiter->token, sql_decimal(waiter->uid), sql_decimal(waiter->created),
                                  answer.data,   waiter->command,          outcome_name(outcome)};
    TRY(sql_run(ledger, INSERT "VALUES (?, ?, ?, strftime('%s'), ?, ?, ?, NULL, NULL, NULL, NULL)", values,
                NULL, NULL, error));
    return sqlite3_changes(ledger->db) ? forget_oldest(ledger, error) : BERTH_OK;
}

berth_status store_record_succession(berth_ledger *ledger, const struct succession *succession,
                                     berth_error *error)
{
    CLEANUP(sql_statement_free) struct sql_statement insert = {0};
    const struct number_text uid = number_text(ledger->caller.uid);

    TRY(sql_prepare(ledger,
                    INSERT "SELECT ?1 || '.' || ?3, ?2, ?5, ?6, json_set(answer, '$.name', ?4), command,"
                           " CASE ?7 WHEN '0' THEN 'completed' ELSE 'failed' END, ?7, ?8, ?9, NULL FROM"
                           " (SELECT answer, command FROM grants WHERE token = ?1 AND uid = ?2 UNION ALL"
                           " SELECT answer, command FROM history WHERE token = ?1 AND uid = ?2 LIMIT 1)",
                    &insert, error));
    for (int i = 0; i < succession->count; i++) {
        const struct earlier_job *job = &succession->jobs[i];
        const char *const values[] = {succession->token,
                                      uid.text,
                                      sql_decimal(i),
                                      job->name,
                                      sql_decimal(job->started),
                                      sql_decimal(job->ended),
                                      sql_decimal(job->exit_status),
                                      sql_decimal(job->peak_memory),
                                      sql_decimal(job->cpu_time)};

        TRY(sql_repeat(&insert, values, error));
    }
    if (succession->count && sqlite3_changes(ledger->db))
        TRY(forget_oldest(ledger, error));
    return sql_run(ledger,
                   "UPDATE history SET answer = json_set(answer, '$.name', ?) WHERE token = ? AND uid = ?",
                   (const char *const[]){succession->name, succession->token, uid.text}, NULL, NULL, error);
}

static int64_t number_or_none(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NONE
                                                           : MAX(sqlite3_column_int64(row, column), NONE);
}

/* Format 1 stored no outcome. A time limit is rounded up to a second. */
static enum outcome infer_outcome(const struct past_job *job)
{
    if (job->exit_status == NONE)
        return OUTCOME_LOST;
    if (job->exit_status == 0)
        return OUTCOME_COMPLETED;
    return job->grant.expires && job->ended >= job->grant.expires - 1 ? OUTCOME_TIMEOUT : OUTCOME_FAILED;
}

struct reader {
    const berth_ledger *ledger;
    history_visitor *visit;
    void *context;
};

static berth_status read_past_job(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    CLEANUP(past_job_free)
    struct past_job job = {.ended = sqlite3_column_int64(row, ENDED),
                           .exit_status = number_or_none(row, EXIT_STATUS),
                           .peak_memory = number_or_none(row, PEAK_MEMORY),
                           .cpu_time = MAX(sqlite3_column_int64(row, CPU_TIME), 0),
                           .outcome = outcome_named(sql_text(row, OUTCOME))};
    json_auto_t *json = NULL;

    TRY(json_read_stored(sql_text(row, ANSWER), &json, error));
    berth_status status = past_job_from_json(reader->ledger->machine, json, &job, error);
    if (status != BERTH_OK)
        return status == BERTH_NO_MEMORY ? status
                                         : ledger_damage(reader->ledger, "cannot read a grant", error);
    job.grant.kind = BERTH_GRANT_JOB;
    job.grant.uid = (uid_t)sqlite3_column_int64(row, UID);
    job.grant.created = sqlite3_column_int64(row, STARTED);
    job.grant.cpu_offset = sqlite3_column_int64(row, CPU_OFFSET);
    job.grant.command = sql_shown(&job.grant.placement.arena, row, COMMAND);
    if (!job.outcome)
        job.outcome = infer_outcome(&job);
    return job.grant.placement.arena.failed ? fail_memory(error)
                                            : reader->visit(reader->context, &job, error);
}

berth_status store_read_history(berth_ledger *ledger, const char *name, history_visitor *visit, void *context,
                                berth_error *error)
{
    char query[256];

    snprintf(query, sizeof query, "SELECT " COLUMNS_OF_1 ", %s, %s FROM history %s",
             ledger->format < 2 ? "NULL" : "outcome",
             ledger->format < 3 ? "NULL, NULL" : "cpu_time, cpu_offset",
             name ? "WHERE json_extract(answer, '$.name') = ? ORDER BY id DESC LIMIT 1" : "ORDER BY id");
    return sql_run(ledger, query, (const char *const[]){name}, read_past_job,
                   &(struct reader){ledger, visit, context}, error);
}
