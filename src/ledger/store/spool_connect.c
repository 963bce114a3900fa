/* The spool's folder, its tables and its transactions. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "ledger/store/spool_sql.h"
#include "util/hash.h"

#define SPOOL_FORMAT "1"

/*
 * `blocked` counts a submission's dependencies that are not met yet. The trigger keeps the other counts, so
 * that no step of the dispatcher has to count an array's jobs. The numbers of states are those of `enum
 * job_state`. `batch` is the id of the job that a claimed one is to follow in the same grant, and else 0.
 */
static const char schema[] =
    "CREATE TABLE totals (unfinished INTEGER NOT NULL);"
    "INSERT INTO totals VALUES (0);"
    "CREATE TABLE environments (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, list TEXT NOT NULL);"
    "CREATE INDEX environment_by_hash ON environments (hash);"
    "CREATE TABLE submissions (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, label TEXT, command "
    "TEXT,"
    " created INTEGER, environment INTEGER, is_array INTEGER, most_running INTEGER, retries INTEGER, held "
    "INTEGER,"
    " not_before INTEGER, give_up_at INTEGER, blocked INTEGER, awaited INTEGER, queued INTEGER DEFAULT 0,"
    " active INTEGER DEFAULT 0, started INTEGER DEFAULT 0, succeeded INTEGER DEFAULT 0, failed INTEGER "
    "DEFAULT 0,"
    " batched INTEGER DEFAULT 0, batch_size INTEGER DEFAULT 1, work TEXT);"
    "CREATE INDEX by_name ON submissions (name);"
    "CREATE INDEX by_environment ON submissions (environment);"
    "CREATE INDEX ready ON submissions (id) WHERE " IS_READY
    ";"
    "CREATE INDEX unfinished ON submissions (id) WHERE queued + active > 0;"
    "CREATE INDEX finished ON submissions (id) WHERE queued + active = 0;"
    "CREATE INDEX deferred ON submissions (not_before) WHERE not_before > 0;"
    "CREATE INDEX impatient ON submissions (give_up_at) WHERE give_up_at > 0;"
    "CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, submission INTEGER NOT NULL, idx INTEGER NOT "
    "NULL,"
    " state INTEGER DEFAULT 0, tries INTEGER DEFAULT 0, cancelled INTEGER DEFAULT 0, outcome TEXT, "
    "exit_status INTEGER,"
    " reason TEXT, grant_name TEXT, started INTEGER, ended INTEGER, output TEXT, errors TEXT, output_from "
    "INTEGER,"
    " errors_from INTEGER, output_to INTEGER, errors_to INTEGER, batch INTEGER DEFAULT 0, UNIQUE "
    "(submission, idx));"
    "CREATE INDEX queued ON jobs (submission, idx) WHERE state = 0;"
    "CREATE INDEX active ON jobs (submission, idx) WHERE state IN (1, 2) AND batch = 0;"
    "CREATE INDEX batched ON jobs (batch) WHERE batch != 0;"
    "CREATE INDEX never_ran ON jobs (ended) WHERE state = 3 AND tries = 0;"
    "CREATE TABLE dependencies (id INTEGER PRIMARY KEY, waiter INTEGER, submission INTEGER, idx INTEGER, "
    "kind INTEGER,"
    " needed INTEGER);"
    "CREATE INDEX by_submission ON dependencies (submission);"
    "CREATE INDEX by_waiter ON dependencies (waiter);"
    "CREATE TRIGGER count AFTER UPDATE OF state, batch ON jobs WHEN old.state != new.state OR old.batch != "
    "new.batch BEGIN"
    " UPDATE submissions SET queued = queued + (new.state = 0) - (old.state = 0),"
    "  active = active + (new.state IN (1, 2)) - (old.state IN (1, 2)), started = started + (new.tries > 0) "
    "- (old.tries > 0),"
    "  batched = batched + (new.batch != 0) - (old.batch != 0),"
    "  succeeded = succeeded + (new.state = 3 AND new.outcome = 'completed'),"
    "  failed = failed + (new.state = 3 AND new.outcome != 'completed') WHERE id = new.submission;"
    " UPDATE totals SET unfinished = unfinished - 1 WHERE new.state = 3; END;"
    "PRAGMA user_version = " SPOOL_FORMAT;

/* Each ledger has its own, so the folder is named after the ledger's path. */
berth_status spool_locate(const berth_ledger *ledger, struct spool *spool, berth_error *error)
{
    char path[PATH_MAX];

    *spool = (struct spool){0};
    if (!ledger->place.folder || ledger->machine->origin != ORIGIN_LIVE)
        return BERTH_OK;
    const char *key = ledger->place.scope == LEDGER_USER     ? ""
                      : realpath(ledger->place.folder, path) ? path
                                                             : ledger->place.folder;
    const char *own = ledger_own_folder(ledger, &spool->file.arena, &spool->file.claimed);
    if (own)
        spool->file.place.folder = arena_printf(&spool->file.arena, "%s.spool-%016" PRIx64, own,
                                                hash_bytes(HASH_START, key, strlen(key)));
    return spool->file.place.folder ? BERTH_OK : fail_memory(error);
}

static void make_folders(const char *folder)
{
    char path[PATH_MAX];

    for (const char *end = folder; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(path, sizeof path, "%.*s", (int)(end - folder), folder);
        mkdir(path, 0700);
    }
}

/* Its rows say what to run as this user. */
static berth_status check_private(const char *folder, berth_error *error)
{
    struct stat status;

    if (folder && (lstat(folder, &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
                   status.st_mode & (S_IWGRP | S_IWOTH)))
        return fail(error, BERTH_FAILED,
                    "%s holds your queued jobs, and has to be a folder that only you can write to", folder);
    return BERTH_OK;
}

static berth_status set_up(struct spool *spool, berth_error *error)
{
    /* SQLite does not wait its turn to switch to WAL. */
    CLEANUP(closep) int folder = open(spool_folder(spool), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(spool_rollback) struct spool_transaction transaction = {0};
    int64_t format;

    if (folder < 0 || flock(folder, LOCK_EX) != 0)
        return ledger_system_failure(&spool->file, errno, error);
    TRY(sql_script(&spool->file, "PRAGMA journal_mode = WAL", error));
    TRY(spool_begin(spool, true, &transaction, error));
    TRY(sql_number(&spool->file, "PRAGMA user_version", &format, error));
    if (!format)
        TRY(sql_script(&spool->file, schema, error));
    return spool_commit(&transaction, error);
}

static berth_status open_database(struct spool *spool, const char *path, berth_error *error)
{
    int64_t format;

    if (sqlite3_open_v2(path, &spool->file.db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) !=
        SQLITE_OK)
        return sql_failure(&spool->file, error);
    sqlite3_busy_timeout(spool->file.db, LOCK_WAIT_MS);
    sqlite3_db_config(spool->file.db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_wal_hook(spool->file.db, sql_limit_log, NULL);
    TRY(sql_number(&spool->file, "PRAGMA user_version", &format, error));
    if (format && strcmp(number_text(format).text, SPOOL_FORMAT) != 0)
        return fail(error, BERTH_FAILED, "the queued jobs in %s are of a later berth's format, %" PRId64,
                    spool_folder(spool), format);
    return format ? BERTH_OK : set_up(spool, error);
}

berth_status spool_connect(struct spool *spool, bool create, berth_error *error)
{
    char path[PATH_MAX + 16];

    if (spool->file.db || !spool_folder(spool))
        return BERTH_OK;
    snprintf(path, sizeof path, "%s/spool.db", spool_folder(spool));
    bool exists = access(path, F_OK) == 0;
    if (!exists && !create)
        return BERTH_OK;
    if (!exists)
        make_folders(spool_folder(spool));
    if (access(spool_folder(spool), F_OK) != 0)
        return ledger_system_failure(&spool->file, errno, error);
    TRY(check_private(spool->file.claimed, error));
    TRY(check_private(spool_folder(spool), error));
    /* SQLite gives its other files the mode of this one. */
    if (!exists && mknod(path, S_IFREG | 0600, 0) != 0 && errno != EEXIST)
        return ledger_system_failure(&spool->file, errno, error);
    berth_status status = open_database(spool, path, error);
    if (status != BERTH_OK)
        spool_disconnect(spool);
    return status;
}

berth_status spool_open(const berth_ledger *ledger, bool create, struct spool *spool, berth_error *error)
{
    TRY(spool_locate(ledger, spool, error));
    return spool_connect(spool, create, error);
}

void spool_disconnect(struct spool *spool)
{
    if (spool->file.db)
        store_disconnect(&spool->file);
}

void spool_close(struct spool *spool)
{
    spool_disconnect(spool);
    arena_free(&spool->file.arena);
    *spool = (struct spool){0};
}

berth_status spool_begin(struct spool *spool, bool durable, struct spool_transaction *transaction,
                         berth_error *error)
{
    TRY(spool_connect(spool, false, error));
    if (!spool->file.db)
        return fail(error, BERTH_FAILED, "the queued jobs in %s are gone", spool_folder(spool));
    transaction->spool = spool;
    return sql_script(&spool->file,
                      durable ? "PRAGMA synchronous = FULL; BEGIN IMMEDIATE"
                              : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
                      error);
}

berth_status spool_commit(struct spool_transaction *transaction, berth_error *error)
{
    TRY(sql_script(&transaction->spool->file, "COMMIT", error));
    transaction->spool = NULL;
    return BERTH_OK;
}

void spool_rollback(struct spool_transaction *transaction)
{
    if (transaction->spool && sql_script(&transaction->spool->file, "ROLLBACK", NULL) != BERTH_OK)
        spool_disconnect(transaction->spool);
}

berth_status spool_run(struct spool *spool, const char *sql, const char *const *values, berth_error *error)
{
    return sql_run(&spool->file, sql, values, NULL, NULL, error);
}

static berth_status keep_number(void *number, sqlite3_stmt *row, berth_error *error)
{
    (void)error;
    *(int64_t *)number = sqlite3_column_int64(row, 0);
    return BERTH_OK;
}

berth_status spool_number(struct spool *spool, const char *sql, const char *const *values, int64_t *number,
                          berth_error *error)
{
    *number = 0;
    return sql_run(&spool->file, sql, values, keep_number, number, error);
}
