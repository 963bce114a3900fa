#include "ledger/store/format.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ledger/store/files.h"
#include "ledger/store/sql.h"
#include "util/hash.h"

/* A change to the schema, or to what a stored answer holds, raises the version and adds to tests/data. */
enum {
    APPLICATION_ID = 0x62727468, /* "brth" */
    FORMAT_VERSION = 3,
};

enum { SMALLEST_DATABASE = 512, COUNT_DIGITS = 18 };

#define COMMITS_TABLE "CREATE TABLE IF NOT EXISTS commits (durable INTEGER NOT NULL);"

/* Format 1. A new ledger starts so too, and is then migrated.  */
static const char schema[] =
    "CREATE TABLE machine (live INTEGER NOT NULL, name TEXT NOT NULL, machine_id TEXT, boot TEXT);"
    "CREATE TABLE grants ("
    " id INTEGER PRIMARY KEY AUTOINCREMENT,"
    " name TEXT NOT NULL UNIQUE,"
    " uid INTEGER NOT NULL,"
    " created INTEGER NOT NULL,"
    " request TEXT NOT NULL,"
    " answer TEXT NOT NULL,"
    " token TEXT NOT NULL UNIQUE,"
    " command TEXT, boot TEXT, processes TEXT, keeper TEXT, holder TEXT);"
    "CREATE TABLE waiters ("
    " id INTEGER PRIMARY KEY AUTOINCREMENT,"
    " name TEXT NOT NULL UNIQUE,"
    " uid INTEGER NOT NULL,"
    " created INTEGER NOT NULL,"
    " request TEXT NOT NULL,"
    " command TEXT,"
    " token TEXT NOT NULL,"
    " cpus TEXT NOT NULL,"
    " prefer_until INTEGER NOT NULL,"
    " give_up_at INTEGER NOT NULL,"
    " boot TEXT, holder TEXT, reason TEXT, claim TEXT, free_by INTEGER, capped INTEGER, looked_at INTEGER);"
    "CREATE TABLE history ("
    " id INTEGER PRIMARY KEY,"
    " token TEXT NOT NULL UNIQUE,"
    " uid INTEGER NOT NULL,"
    " started INTEGER NOT NULL,"
    " ended INTEGER NOT NULL,"
    " answer TEXT NOT NULL,"
    " command TEXT, exit_status INTEGER, peak_memory INTEGER);"
    "CREATE TABLE drains (cpus TEXT NOT NULL, nodes TEXT NOT NULL, devices TEXT NOT NULL);" COMMITS_TABLE;

static const char migration_to_2[] =
    "ALTER TABLE grants ADD COLUMN parent TEXT;"
    "ALTER TABLE grants ADD COLUMN joined TEXT;"
    "ALTER TABLE grants ADD COLUMN adopted INTEGER;"
    "ALTER TABLE grants ADD COLUMN released INTEGER;"
    "ALTER TABLE grants ADD COLUMN outcome TEXT;"
    "ALTER TABLE grants ADD COLUMN checksum INTEGER;"
    "UPDATE grants SET checksum = " GRANT_CHECKSUM
    ";"
    "ALTER TABLE drains ADD COLUMN checksum INTEGER;"
    "UPDATE drains SET checksum = " DRAINS_CHECKSUM
    ";"
    "ALTER TABLE waiters ADD COLUMN parent TEXT;"
    "ALTER TABLE history ADD COLUMN outcome TEXT;"
    "PRAGMA user_version = 2";

static const char migration_to_3[] =
    "ALTER TABLE grants ADD COLUMN previous TEXT;"
    "ALTER TABLE grants ADD COLUMN mover TEXT;"
    "ALTER TABLE grants ADD COLUMN cpu_offset INTEGER;"
    "ALTER TABLE grants ADD COLUMN footprint TEXT;"
    "ALTER TABLE history ADD COLUMN cpu_time INTEGER;"
    "ALTER TABLE history ADD COLUMN cpu_offset INTEGER;"
    "PRAGMA user_version = 3";

static berth_status migrate_from(berth_ledger *ledger, int64_t format, berth_error *error)
{
    if (format == 1)
        TRY(sql_script(ledger, migration_to_2, error));
    ledger->format = FORMAT_VERSION;
    return sql_script(ledger, migration_to_3, error);
}

static int open_count(const berth_ledger *ledger, int access)
{
    int descriptor = open(ledger_path(ledger, COUNT_FILE).text, access | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat file;

    /* In a shared folder, the name may be another user's link to some other file. */
    if (descriptor < 0 || (fstat(descriptor, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1))
        return descriptor;
    close(descriptor);
    return -1;
}

static int64_t read_count(int descriptor)
{
    char digits[COUNT_DIGITS + 1] = "";
    int64_t count;

    return pread(descriptor, digits, COUNT_DIGITS, 0) == COUNT_DIGITS &&
                   scan_whole(digits, number_scan, &count)
               ? count
               : 0;
}

/*
 * SQLite takes a damaged log for one that a crash cut short, and goes back in silence to the commit before
 * the damage. So the count of durable commits is noted outside it too. The note may lag, but never leads.
 */
static int64_t noted_count(const berth_ledger *ledger)
{
    CLEANUP(closep) int descriptor = open_count(ledger, O_RDONLY);

    if (descriptor < 0)
        return 0;
    /* A read that meets a write may mix the digits of two counts. */
    int64_t first = read_count(descriptor);
    int64_t second = read_count(descriptor);
    return MIN(first, second);
}

void format_note_commit(const berth_ledger *ledger)
{
    CLEANUP(closep) int descriptor = open_count(ledger, O_WRONLY);
    char line[32];

    if (descriptor < 0)
        return;
    int length = snprintf(line, sizeof line, "%0*" PRId64 "\n", COUNT_DIGITS, ledger->commit);
    /* The commit stands, and after a failure the note only lags. */
    (void)!pwrite(descriptor, line, (size_t)length, 0);
}

berth_status format_count_commit(berth_ledger *ledger, berth_error *error)
{
    /* The earliest ledgers of format 1 lack the table. */
    TRY(sql_script(ledger,
                   COMMITS_TABLE
                   "REPLACE INTO commits (rowid, durable) SELECT 1, total(durable) + 1 FROM commits",
                   error));
    return sql_number(ledger, "SELECT durable FROM commits", &ledger->commit, error);
}

static berth_status check_count(berth_ledger *ledger, int64_t noted, berth_error *error)
{
    int64_t count;

    TRY(sql_number(ledger, "SELECT count(*) FROM sqlite_master WHERE name = 'commits'", &count, error));
    if (count)
        TRY(sql_number(ledger, "SELECT durable FROM commits", &count, error));
    if (count >= noted)
        return BERTH_OK;
    return fail(error, BERTH_FAILED,
                "the ledger in %s is damaged: it has lost its last %" PRId64 " of %" PRId64
                " changes; restore it, or remove " COUNT_FILE " from it to go on without them",
                ledger->place.folder, noted - count, noted);
}

berth_status format_check_files(const berth_ledger *ledger, berth_error *error)
{
    /* Each of these comes after the database's first page. */
    bool had_changes = files_size(ledger, LOG_FILE) > 0 || files_size(ledger, COUNT_FILE) > 0;
    bool was_complete = files_size(ledger, LEASES_FILE) != NONE;
    int64_t size = files_size(ledger, DATABASE_FILE);

    if (size == NONE && had_changes)
        return ledger_damage(ledger, DATABASE_FILE " is missing", error);
    if (size != NONE && size < SMALLEST_DATABASE && (had_changes || was_complete))
        return ledger_damage(ledger, DATABASE_FILE " has been emptied", error);
    /* SQLite would read the rest of a page as zeros. */
    return size > SMALLEST_DATABASE && size % SMALLEST_DATABASE && was_complete
               ? ledger_damage(ledger, DATABASE_FILE " has been cut short", error)
               : BERTH_OK;
}

static berth_status judge_version(const berth_ledger *ledger, int64_t version, berth_error *error)
{
    if (version > FORMAT_VERSION)
        return fail(
            error, BERTH_FAILED,
            "the ledger in %s is in format %d, from a newer berth; this one reads up to %d, so upgrade "
            "berth or use another folder",
            ledger->place.folder, (int)version, FORMAT_VERSION);
    return version < 1 ? ledger_damage(ledger, "it has no version", error) : BERTH_OK;
}

berth_status format_check_version(berth_ledger *ledger, bool migrate, berth_error *error)
{
    TRY(sql_number(ledger, "PRAGMA user_version", &ledger->format, error));
    TRY(judge_version(ledger, ledger->format, error));
    if (!migrate || ledger->format == FORMAT_VERSION)
        return BERTH_OK;
    return migrate_from(ledger, ledger->format, error);
}

/* FNV-1a changes whenever one byte does. */
static void checksum(sqlite3_context *context, int count, sqlite3_value **values)
{
    uint64_t hash = HASH_START;

    for (int i = 0; i < count; i++) {
        bool is_null = sqlite3_value_type(values[i]) == SQLITE_NULL;
        const unsigned char *text = sqlite3_value_text(values[i]);

        if (!text && !is_null) {
            sqlite3_result_error_nomem(context);
            return;
        }
        hash = text ? hash_bytes(hash, text, (size_t)sqlite3_value_bytes(values[i]) + 1)
                    : hash_bytes(hash, "\1", 1);
    }
    sqlite3_result_int64(context, (sqlite3_int64)hash);
}

berth_status format_define_checksum(berth_ledger *ledger, berth_error *error)
{
    return sqlite3_create_function(ledger->db, "checksum", -1, SQLITE_UTF8, NULL, checksum, NULL, NULL) ==
                   SQLITE_OK
               ? BERTH_OK
               : sql_failure(ledger, error);
}

berth_status format_check(berth_ledger *ledger, bool *has_schema, berth_error *error)
{
    int64_t noted = noted_count(ledger);
    int64_t version;
    int64_t application;
    int64_t tables = 0;

    TRY(sql_script(ledger, "BEGIN", error));
    TRY(sql_number(ledger, "PRAGMA user_version", &version, error));
    TRY(sql_number(ledger, "PRAGMA application_id", &application, error));
    if (!version)
        TRY(sql_number(ledger, "SELECT count(*) FROM sqlite_master", &tables, error));
    *has_schema = version || tables;
    if (*has_schema && application != APPLICATION_ID)
        return fail(error, BERTH_FAILED, "%s is a database, but not a berth ledger; use another folder",
                    ledger_path(ledger, DATABASE_FILE).text);
    if (*has_schema)
        TRY(judge_version(ledger, version, error));
    if (noted)
        TRY(check_count(ledger, noted, error));
    return sql_script(ledger, "COMMIT", error);
}

static berth_status read_verdict(void *ledger, sqlite3_stmt *row, berth_error *error)
{
    const char *verdict = sql_text(row, 0);

    return verdict && strcmp(verdict, "ok") == 0 ? BERTH_OK
                                                 : ledger_damage(ledger, "it fails SQLite's check", error);
}

berth_status store_check_pages(berth_ledger *ledger, berth_error *error)
{
    return sql_run(ledger, "PRAGMA integrity_check(1)", NULL, read_verdict, ledger, error);
}

berth_status format_write_schema(berth_ledger *ledger, berth_error *error)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    char marks[128];

    snprintf(marks, sizeof marks, "PRAGMA application_id = %d", APPLICATION_ID);
    TRY(sql_script(ledger, "PRAGMA synchronous = FULL; BEGIN IMMEDIATE", error));
    transaction.ledger = ledger;
    TRY(sql_script(ledger, schema, error));
    TRY(migrate_from(ledger, 1, error));
    TRY(sql_script(ledger, marks, error));
    TRY(format_count_commit(ledger, error));
    return store_commit(&transaction, error);
}
