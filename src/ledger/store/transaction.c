#include <fcntl.h>

#include "ledger/store/format.h"
#include "ledger/store/sql.h"

static void lock_byte(const berth_ledger *ledger, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};

    if (ledger->writer_lock >= 0)
        fcntl(ledger->writer_lock, F_OFD_SETLKW, &lock);
}

/*
 * SQLite's writers poll for its lock, so the user with most calls would win it. In berthd each user's calls
 * queue behind one another first, and only the foremost of each compete.
 */
static void lock_for_writing(const berth_ledger *ledger)
{
    lock_byte(ledger, F_WRLCK, 1 + (off_t)ledger->caller.uid);
    lock_byte(ledger, F_WRLCK, 0);
}

static void unlock(const berth_ledger *ledger)
{
    lock_byte(ledger, F_UNLCK, 0);
    lock_byte(ledger, F_UNLCK, 1 + (off_t)ledger->caller.uid);
}

berth_status store_begin(berth_ledger *ledger, enum transaction_kind kind, struct transaction *transaction,
                         berth_error *error)
{
    static const char *const scripts[] = {
        [TRANSACTION_READ] = "BEGIN",
        [TRANSACTION_WRITE] = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        [TRANSACTION_DURABLE] = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    };

    TRY(store_connect(ledger, ledger->may_create && kind != TRANSACTION_READ, error));
    if (!ledger->db)
        return fail(error, BERTH_FAILED, "there is no ledger in %s", ledger->place.folder);
    if (!sqlite3_get_autocommit(ledger->db))
        return fail(error, BERTH_INVALID, "a chooser must not call its ledger, and has the snapshot instead");
    if (kind != TRANSACTION_READ)
        lock_for_writing(ledger);
    transaction->ledger = ledger;
    TRY(sql_script(ledger, scripts[kind], error));
    TRY(format_check_version(ledger, kind != TRANSACTION_READ, error));
    TRY(store_check_machine(ledger, kind != TRANSACTION_READ, error));
    /*
     * Even with nothing to change. A writer killed during its sync leaves a commit in the log that nobody
     * sees until the log is next recovered, and that would undo this answer unless it is overwritten.
     */
    return kind == TRANSACTION_DURABLE ? format_count_commit(ledger, error) : BERTH_OK;
}

static void close_transaction(struct transaction *transaction)
{
    transaction->ledger->commit = 0;
    unlock(transaction->ledger);
    transaction->ledger = NULL;
}

berth_status store_commit(struct transaction *transaction, berth_error *error)
{
    berth_ledger *ledger = transaction->ledger;

    TRY(sql_script(ledger, "COMMIT", error));
    if (ledger->commit)
        format_note_commit(ledger);
    close_transaction(transaction);
    return BERTH_OK;
}

void store_rollback(struct transaction *transaction)
{
    berth_ledger *ledger = transaction->ledger;

    if (!ledger)
        return;
    /* A rollback needs memory. Closing does not, and gives up the lock too. */
    if (sql_script(ledger, "ROLLBACK", NULL) != BERTH_OK && !sqlite3_get_autocommit(ledger->db))
        store_disconnect(ledger);
    close_transaction(transaction);
}
