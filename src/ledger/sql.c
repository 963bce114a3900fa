#include "ledger/sql.h"

#include <errno.h>
#include <fcntl.h>

berth_status sql_failure(const berth_ledger *ledger, berth_error *error)
{
    int code = sqlite3_errcode(ledger->db) & 0xff;

    errno = sqlite3_system_errno(ledger->db);
    if (code == SQLITE_NOMEM)
        return fail_memory(error);
    if (code == SQLITE_BUSY)
        return fail(error, BERTH_FAILED, "the ledger in %s stays locked; is a berth process stopped?",
                    ledger->folder);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return fail(error, BERTH_FAILED,
                    "the ledger in %s is damaged (%s); restore it, or move it away to start afresh",
                    ledger->folder, sqlite3_errmsg(ledger->db));
    if (code == SQLITE_READONLY)
        return fail(error, BERTH_FAILED, "the ledger in %s is read-only for this user", ledger->folder);
    if (errno && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR))
        return fail_errno(error, BERTH_FAILED, "cannot use the ledger in %s", ledger->folder);
    return fail(error, BERTH_FAILED, "cannot use the ledger in %s: %s", ledger->folder,
                sqlite3_errmsg(ledger->db));
}

berth_status sql_script(berth_ledger *ledger, const char *script, berth_error *error)
{
    return sqlite3_exec(ledger->db, script, NULL, NULL, NULL) == SQLITE_OK ? BERTH_OK
                                                                           : sql_failure(ledger, error);
}

static berth_status step_through(berth_ledger *ledger, sqlite3_stmt *statement, const char *const *parameters,
                                 row_reader *read, void *context, berth_error *error)
{
    int result;

    for (int i = 0; parameters && i < sqlite3_bind_parameter_count(statement); i++)
        if (sqlite3_bind_text(statement, i + 1, parameters[i], -1, SQLITE_STATIC) != SQLITE_OK)
            return sql_failure(ledger, error);
    while ((result = sqlite3_step(statement)) == SQLITE_ROW)
        if (read)
            TRY(read(context, statement, error));
    return result == SQLITE_DONE ? BERTH_OK : sql_failure(ledger, error);
}

berth_status sql_run(berth_ledger *ledger, const char *sql, const char *const *parameters, row_reader *read,
                     void *context, berth_error *error)
{
    sqlite3_stmt *statement;

    if (sqlite3_prepare_v2(ledger->db, sql, -1, &statement, NULL) != SQLITE_OK)
        return sql_failure(ledger, error);
    berth_status status = step_through(ledger, statement, parameters, read, context, error);
    sqlite3_finalize(statement);
    return status;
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

static void lock_turn(const berth_ledger *ledger, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    if (ledger->turns >= 0)
        fcntl(ledger->turns, F_OFD_SETLKW, &lock);
}

/*
 * SQLite's writers poll for its lock, so the user with most calls would win it. In berthd each user's calls
 * queue behind one another first, and only the foremost of each compete.
 */
static void take_turn(const berth_ledger *ledger)
{
    lock_turn(ledger, F_WRLCK, 1 + (off_t)ledger->caller.uid);
    lock_turn(ledger, F_WRLCK, 0);
}

static void end_turn(const berth_ledger *ledger)
{
    lock_turn(ledger, F_UNLCK, 0);
    lock_turn(ledger, F_UNLCK, 1 + (off_t)ledger->caller.uid);
}

berth_status sql_begin(berth_ledger *ledger, enum transaction kind, berth_error *error)
{
    static const char *const scripts[] = {
        [TRANSACTION_READ] = "BEGIN",
        [TRANSACTION_WRITE] = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        [TRANSACTION_DURABLE] = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    };

    TRY(ledger_connect(ledger, ledger->may_create && kind != TRANSACTION_READ, error));
    if (!ledger->db)
        return fail(error, BERTH_FAILED, "there is no ledger in %s", ledger->folder);
    if (kind != TRANSACTION_READ)
        take_turn(ledger);
    berth_status status = sql_script(ledger, scripts[kind], error);
    if (status == BERTH_OK)
        status = ledger_check_machine(ledger, kind != TRANSACTION_READ, error);
    /*
     * A writer killed during its sync leaves a commit in the log that nobody sees until the log is next
     * recovered. An answer with nothing to change must overwrite it too, or be undone by it later.
     */
    if (status == BERTH_OK && kind == TRANSACTION_DURABLE)
        status = ledger_stamp(ledger, error);
    return status == BERTH_OK ? BERTH_OK : sql_end(ledger, status, error);
}

berth_status sql_end(berth_ledger *ledger, berth_status status, berth_error *error)
{
    if (status == BERTH_OK)
        status = sql_script(ledger, "COMMIT", error);
    if (status != BERTH_OK)
        sql_script(ledger, "ROLLBACK", NULL);
    end_turn(ledger);
    return status;
}
