#include "ledger/store/sql.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

berth_status ledger_damage(const berth_ledger *ledger, const char *what, berth_error *error)
{
    return fail(error, BERTH_FAILED,
                "the ledger in %s is damaged: %s; %srestore it, or move it away to start afresh",
                ledger->place.folder, what, ledger->caller.served ? "stop berthd and " : "");
}

berth_status ledger_system_failure(const berth_ledger *ledger, int cause, berth_error *error)
{
    if (cause == ENOSPC || cause == EDQUOT)
        return fail(error, BERTH_FAILED, "the %s of the ledger in %s is full; free some space and try again",
                    cause == ENOSPC ? "disk" : "quota", ledger->place.folder);
    if (cause == EROFS)
        return fail(
            error, BERTH_FAILED,
            "the ledger in %s is on a read-only file system; mount that writable, or use another folder",
            ledger->place.folder);
    errno = cause;
    return fail_errno(error, BERTH_FAILED, "cannot use the ledger in %s", ledger->place.folder);
}

/* SQLite does not keep the errno of a failed commit. Its rollback makes none that means a full disk. */
static int system_cause(sqlite3 *db)
{
    int cause = sqlite3_system_errno(db);

    return !cause && (errno == ENOSPC || errno == EDQUOT) ? errno : cause;
}

berth_status sql_failure(const berth_ledger *ledger, berth_error *error)
{
    int detail = sqlite3_extended_errcode(ledger->db);
    int code = detail & 0xff;
    int cause = code == SQLITE_FULL                               ? ENOSPC
                : code == SQLITE_CANTOPEN || code == SQLITE_IOERR ? system_cause(ledger->db)
                                                                  : 0;

    if (code == SQLITE_NOMEM || detail == SQLITE_IOERR_NOMEM)
        return fail_memory(error);
    if (code == SQLITE_BUSY)
        return fail(error, BERTH_FAILED, "the ledger in %s stays locked; is a berth process stopped?",
                    ledger->place.folder);
    /* The statements are fixed, so one that is wrong has met another schema. */
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return ledger_damage(ledger, sqlite3_errmsg(ledger->db), error);
    if (detail == SQLITE_IOERR_SHORT_READ)
        return ledger_damage(ledger, "a file has been cut short", error);
    if ((code == SQLITE_READONLY || code == SQLITE_CANTOPEN) && eaccess(ledger->place.folder, W_OK) != 0 &&
        errno == EROFS)
        return ledger_system_failure(ledger, EROFS, error);
    if (code == SQLITE_READONLY)
        return fail(
            error, BERTH_FAILED,
            "the ledger in %s is read-only for %s; make it and its files writable, or use another folder",
            ledger->place.folder, ledger->caller.served ? "berthd" : "this user");
    if (cause)
        return ledger_system_failure(ledger, cause, error);
    return fail(error, BERTH_FAILED, "cannot use the ledger in %s: %s", ledger->place.folder,
                sqlite3_errmsg(ledger->db));
}

berth_status sql_script(berth_ledger *ledger, const char *script, berth_error *error)
{
    return sqlite3_exec(ledger->db, script, NULL, NULL, NULL) == SQLITE_OK ? BERTH_OK
                                                                           : sql_failure(ledger, error);
}

/* SQLite allocates when a text is first asked for, and its failure would pass for SQL's NULL. */
static berth_status fetch_texts(sqlite3_stmt *row, berth_error *error)
{
    for (int column = 0; column < sqlite3_column_count(row); column++)
        if (sqlite3_column_type(row, column) == SQLITE_TEXT && !sqlite3_column_text(row, column))
            return fail_memory(error);
    return BERTH_OK;
}

static berth_status step_through(berth_ledger *ledger, sqlite3_stmt *statement, const char *const *parameters,
                                 row_reader *read, void *context, berth_error *error)
{
    int result;

    for (int i = 0; parameters && i < sqlite3_bind_parameter_count(statement); i++)
        if (sqlite3_bind_text(statement, i + 1, parameters[i], -1, SQLITE_STATIC) != SQLITE_OK)
            return sql_failure(ledger, error);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
        TRY(fetch_texts(statement, error));
        if (read)
            TRY(read(context, statement, error));
    }
    return result == SQLITE_DONE ? BERTH_OK : sql_failure(ledger, error);
}

berth_status sql_prepare(berth_ledger *ledger, const char *sql, struct sql_statement *statement,
                         berth_error *error)
{
    statement->ledger = ledger;
    return sqlite3_prepare_v2(ledger->db, sql, -1, &statement->prepared, NULL) == SQLITE_OK
               ? BERTH_OK
               : sql_failure(ledger, error);
}

berth_status sql_repeat_query(const struct sql_statement *statement, const char *const *parameters,
                              row_reader *read, void *context, berth_error *error)
{
    sqlite3_reset(statement->prepared);
    return step_through(statement->ledger, statement->prepared, parameters, read, context, error);
}

berth_status sql_repeat(const struct sql_statement *statement, const char *const *parameters,
                        berth_error *error)
{
    return sql_repeat_query(statement, parameters, NULL, NULL, error);
}

void sql_statement_free(struct sql_statement *statement)
{
    sqlite3_finalize(statement->prepared);
}

berth_status sql_run(berth_ledger *ledger, const char *sql, const char *const *parameters, row_reader *read,
                     void *context, berth_error *error)
{
    CLEANUP(sql_statement_free) struct sql_statement statement = {0};

    TRY(sql_prepare(ledger, sql, &statement, error));
    return step_through(ledger, statement.prepared, parameters, read, context, error);
}

static berth_status read_number(void *number, sqlite3_stmt *row, berth_error *error)
{
    (void)error;
    *(int64_t *)number = sqlite3_column_int64(row, 0);
    return BERTH_OK;
}

berth_status sql_number(berth_ledger *ledger, const char *sql, int64_t *number, berth_error *error)
{
    *number = 0;
    return sql_run(ledger, sql, NULL, read_number, number, error);
}

const char *sql_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

const char *sql_shown(struct arena *arena, sqlite3_stmt *row, int column)
{
    return arena_shown(arena, sql_text(row, column));
}

int sql_limit_log(void *unused, sqlite3 *db, const char *name, int pages)
{
    enum { MAX_LOG_PAGES = 128 };

    (void)unused;
    if (pages >= MAX_LOG_PAGES) {
        sqlite3_busy_timeout(db, 0);
        sqlite3_wal_checkpoint_v2(db, name, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
        sqlite3_busy_timeout(db, LOCK_WAIT_MS);
    }
    return SQLITE_OK;
}
