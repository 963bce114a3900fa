/* The tables of grants and of past jobs. A grant's placement and enforcement are stored as its JSON answer.
 */
#include "ledger/store/sql.h"
#include "util/doc/json.h"

#define JOBS_KEPT "10000"

/* The first columns of both tables. */
enum { ANSWER, UID, CREATED, COMMAND, SHARED_COLUMNS };
enum { NAME = SHARED_COLUMNS, TOKEN, REQUEST, BOOT, PROCESSES, KEEPER, HOLDER };
enum { ENDED = SHARED_COLUMNS, EXIT_STATUS, PEAK_MEMORY };

struct reader {
    const berth_ledger *ledger;
    grant_visitor *visit_grant;
    history_visitor *visit_job;
    void *context;
};

static berth_status read_shared_columns(const berth_ledger *ledger, sqlite3_stmt *row, struct grant *grant,
                                        berth_error *error)
{
    json_auto_t *json = NULL;

    TRY(json_read_stored(sql_text(row, ANSWER), &json, error));
    berth_status status = grant_from_json(ledger->machine, json, grant, error);
    if (status == BERTH_NO_MEMORY)
        return status;
    if (status != BERTH_OK || !grant->name)
        return ledger_damage(ledger, "cannot read a grant", error);
    grant->uid = (uid_t)sqlite3_column_int64(row, UID);
    grant->created = sqlite3_column_int64(row, CREATED);
    grant->command = sql_shown(&grant->placement.arena, row, COMMAND);
    if (grant->command)
        grant->kind = BERTH_GRANT_JOB;
    else if (grant->kind == BERTH_GRANT_NONE)
        grant->kind = BERTH_GRANT_NAMED;
    return grant->placement.arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status read_grant(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    CLEANUP(grant_free) struct grant grant = {0};
    struct arena *arena = &grant.placement.arena;

    TRY(read_shared_columns(reader->ledger, row, &grant, error));
    /* Under another name than its row's, it could never be released. */
    if (!sql_text(row, NAME) || strcmp(sql_text(row, NAME), grant.name) != 0 || !sql_text(row, REQUEST) ||
        !sql_text(row, TOKEN))
        return ledger_damage(reader->ledger, "cannot read a grant", error);
    grant.token = sql_shown(arena, row, TOKEN);
    grant.request = arena_string(arena, sql_text(row, REQUEST));
    grant.boot = arena_string(arena, sql_text(row, BOOT));
    grant.processes = arena_string(arena, sql_text(row, PROCESSES));
    grant.keeper = arena_string(arena, sql_text(row, KEEPER));
    grant.holder = arena_string(arena, sql_text(row, HOLDER));
    return arena->failed ? fail_memory(error) : reader->visit_grant(reader->context, &grant, error);
}

berth_status store_read_grants(berth_ledger *ledger, grant_visitor *visit, void *context, berth_error *error)
{
    return sql_run(
        ledger,
        "SELECT answer, uid, created, command, name, token, request, boot, processes, keeper, holder"
        " FROM grants ORDER BY id",
        NULL, read_grant, &(struct reader){ledger, visit, NULL, context}, error);
}

berth_status store_insert_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf answer = {0};

    strbuf_add_grant(&answer, grant);
    if (answer.failed)
        return fail_memory(error);
    const char *const values[] = {grant->name,
                                  sql_decimal(grant->uid),
                                  sql_decimal(grant->created),
                                  grant->request,
                                  answer.data,
                                  grant->command,
                                  grant->token,
                                  grant->boot,
                                  grant->holder};
    return sql_run(ledger,
                   "INSERT INTO grants (name, uid, created, request, answer, command, token, boot, holder)"
                   " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   values, NULL, NULL, error);
}

berth_status store_update_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf answer = {0};

    strbuf_add_grant(&answer, grant);
    if (answer.failed)
        return fail_memory(error);
    const char *const values[] = {answer.data, grant->token};
    return sql_run(ledger, "UPDATE grants SET answer = ? WHERE token = ?", values, NULL, NULL, error);
}

berth_status store_set_processes(berth_ledger *ledger, const char *token, const char *processes,
                                 const char *keeper, bool *found, berth_error *error)
{
    const char *const values[] = {processes, keeper, token};

    TRY(sql_run(ledger, "UPDATE grants SET processes = ?, keeper = ? WHERE token = ?", values, NULL, NULL,
                error));
    *found = sqlite3_changes(ledger->db) > 0;
    return BERTH_OK;
}

berth_status store_delete_grant(berth_ledger *ledger, const struct grant *grant, int64_t peak_memory,
                                berth_error *error)
{
    const char *const values[] = {grant->name, grant->token, sql_decimal(peak_memory)};

    TRY(sql_run(ledger,
                "INSERT OR IGNORE INTO history (token, uid, started, ended, answer, command, peak_memory)"
                " SELECT token, uid, created, strftime('%s'), answer, command, nullif(?3, '-1') FROM grants"
                " WHERE name = ?1 AND token = ?2 AND command IS NOT NULL",
                values, NULL, NULL, error));
    TRY(sql_run(ledger, "DELETE FROM grants WHERE name = ?1 AND token = ?2", values, NULL, NULL, error));
    return sql_script(ledger, "DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - " JOBS_KEPT,
                      error);
}

/* Whoever cancelled the job may have recorded its end already, or may come second. */
berth_status store_record_end(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    const char *const values[] = {sql_decimal(MAX(end->exit_status, NONE)),
                                  sql_decimal(MAX(end->peak_memory, NONE)), end->token,
                                  sql_decimal(ledger->caller.uid)};

    return sql_run(ledger,
                   "UPDATE history SET exit_status = ifnull(nullif(?, '-1'), exit_status),"
                   " peak_memory = ifnull(peak_memory, nullif(?, '-1')) WHERE token = ? AND uid = ?",
                   values, NULL, NULL, error);
}

static int64_t number_or_none(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL ? NONE
                                                           : MAX(sqlite3_column_int64(row, column), NONE);
}

static berth_status read_past_job(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    CLEANUP(past_job_free)
    struct past_job job = {.ended = sqlite3_column_int64(row, ENDED),
                           .exit_status = number_or_none(row, EXIT_STATUS),
                           .peak_memory = number_or_none(row, PEAK_MEMORY)};

    TRY(read_shared_columns(reader->ledger, row, &job.grant, error));
    return reader->visit_job(reader->context, &job, error);
}

berth_status store_read_history(berth_ledger *ledger, history_visitor *visit, void *context,
                                berth_error *error)
{
    return sql_run(
        ledger,
        "SELECT answer, uid, started, command, ended, exit_status, peak_memory FROM history ORDER BY id",
        NULL, read_past_job, &(struct reader){ledger, NULL, visit, context}, error);
}

berth_status store_count_ever(berth_ledger *ledger, bool with_waiters, int64_t *count, berth_error *error)
{
    return sql_number(ledger,
                      with_waiters ? "SELECT total(seq) FROM sqlite_sequence"
                                   : "SELECT total(seq) FROM sqlite_sequence WHERE name = 'grants'",
                      count, error);
}
