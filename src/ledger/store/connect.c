/* Opening the database, and setting a new one up. */
#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "ledger/store/files.h"
#include "ledger/store/format.h"
#include "ledger/store/sql.h"

void store_disconnect(berth_ledger *ledger)
{
    /* A client of berthd has none, and should not load SQLite to learn that. */
    if (ledger->db)
        sqlite3_close(TAKE(ledger->db));
}

static berth_status open_database(berth_ledger *ledger, bool *has_schema, berth_error *error)
{
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_NOFOLLOW;

    if (sqlite3_open_v2(ledger_path(ledger, DATABASE_FILE).text, &ledger->db, flags, NULL) != SQLITE_OK)
        return sql_failure(ledger, error);
    sqlite3_busy_timeout(ledger->db, LOCK_WAIT_MS);
    sqlite3_db_config(ledger->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* In a shared folder the file is another user's word. */
    sqlite3_db_config(ledger->db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_wal_hook(ledger->db, sql_limit_log, NULL);
    TRY(format_define_checksum(ledger, error));
    TRY(format_check(ledger, has_schema, error));
    /* A table is read once, and using a page of the cache again costs less than a new one. */
    return sql_script(ledger, "PRAGMA cache_size = 32", error);
}

/* The leases come last, so that a ledger with all its files has been shared and has its schema. */
static berth_status complete(berth_ledger *ledger, bool has_schema, berth_error *error)
{
    /* A restored copy may not be in WAL mode. The read after the switch makes the log's files. */
    TRY(sql_script(ledger, "PRAGMA journal_mode = WAL; PRAGMA user_version", error));
    TRY(files_share(ledger, error));
    TRY(files_make(ledger, COUNT_FILE, error));
    if (!has_schema)
        TRY(format_write_schema(ledger, error));
    return files_make(ledger, LEASES_FILE, error);
}

static berth_status open_or_set_up(berth_ledger *ledger, int folder, bool create, berth_error *error)
{
    bool has_schema = false;

    if (files_are_complete(ledger)) {
        TRY(format_check_files(ledger, error));
        TRY(open_database(ledger, &has_schema, error));
        if (has_schema)
            return files_share(ledger, error);
        store_disconnect(ledger);
    }
    /* SQLite does not wait its turn to switch to WAL, and a new file is not shared at once. */
    if (flock(folder, LOCK_EX) != 0 && errno == EINTR)
        return fail_errno(error, BERTH_FAILED, "cannot lock %s", ledger->place.folder);
    TRY(format_check_files(ledger, error));
    if (create)
        TRY(files_make(ledger, DATABASE_FILE, error));
    else if (access(ledger_path(ledger, DATABASE_FILE).text, F_OK) != 0 && errno == ENOENT)
        return BERTH_OK;
    TRY(open_database(ledger, &has_schema, error));
    if (has_schema ? ledger->may_create && !sqlite3_db_readonly(ledger->db, "main") : create)
        return complete(ledger, has_schema, error);
    if (!has_schema)
        store_disconnect(ledger);
    return files_share(ledger, error);
}

berth_status store_connect(berth_ledger *ledger, bool create, berth_error *error)
{
    CLEANUP(closep) int folder = -1;

    if (ledger->db)
        return BERTH_OK;
    if (ledger->machine->host_count)
        return fail(error, BERTH_INVALID,
                    "%s is a cluster, which has no ledger; plan, topo, replay and submit take one",
                    ledger->machine->source);
    TRY(files_open_folder(ledger, create, &folder, error));
    if (folder < 0)
        return BERTH_OK;
    berth_status status = open_or_set_up(ledger, folder, create, error);
    if (status != BERTH_OK)
        store_disconnect(ledger);
    if (ledger->db && ledger->leases < 0)
        ledger->leases = store_open_leases(ledger);
    return status;
}
