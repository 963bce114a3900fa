/* The ledger's SQLite file. All SQL is in this folder, and only local/ calls it. */
#pragma once

#include "ledger/ledger.h"

/* ---- The files ---- */

/*
 * Opens the database, unless it is open. One that does not exist is made only with `create`, which waits
 * for the first change that is known to be valid, so that bad input leaves nothing behind.
 */
berth_status store_connect(berth_ledger *ledger, bool create, berth_error *error);
void store_disconnect(berth_ledger *ledger);

/* Opens the file at which berthd's processes queue for the write lock. */
berth_status store_open_writer_lock(berth_ledger *ledger, berth_error *error);

/* A new read-only descriptor of the file that leases are locks on; -1 with errno on failure. */
int store_open_leases(const berth_ledger *ledger);

/* Fails if the ledger is another machine's. With `claim`, in a transaction, records this one. */
berth_status store_check_machine(berth_ledger *ledger, bool claim, berth_error *error);

/* Reads every page, which is too slow for each command. */
berth_status store_check_pages(berth_ledger *ledger, berth_error *error);

/* ---- Transactions ---- */

enum transaction_kind {
    TRANSACTION_READ,
    TRANSACTION_WRITE,   /* survives any crash of a process: enough for jobs, which end with the boot */
    TRANSACTION_DURABLE, /* survives a loss of power too */
};

/* Declared as CLEANUP(store_rollback) struct transaction transaction = {0}. */
struct transaction {
    berth_ledger *ledger; /* NULL unless it is open */
};

/* Makes the ledger if a write may, waits its turn, and checks that the ledger is this machine's. */
berth_status store_begin(berth_ledger *ledger, enum transaction_kind kind, struct transaction *transaction,
                         berth_error *error);
berth_status store_commit(struct transaction *transaction, berth_error *error);

/* Does nothing after a commit. */
void store_rollback(struct transaction *transaction);

/* ---- Rows, inside a transaction ---- */

/* Gets each grant, oldest first, and may take it over by leaving it empty. */
typedef berth_status grant_visitor(void *context, struct grant *grant, berth_error *error);

berth_status store_read_grants(berth_ledger *ledger, grant_visitor *visit, void *context, berth_error *error);

/* The same in a write transaction, but that grants with a footprint, `but` one so named, go into the snapshot
 * as sums. */
berth_status store_sum_grants(berth_ledger *ledger, const char *but, berth_snapshot *snapshot,
                              grant_visitor *visit, void *context, berth_error *error);
berth_status store_insert_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* Stores its name, its enforcement, `joined`, `released` and `outcome`. */
berth_status store_update_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* Stores that, its placement, its request, `previous`, `mover` and `cpu_offset`. */
berth_status store_change_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* Clears its `mover`, and if the move `is_done` its `previous` too. */
berth_status store_end_move(berth_ledger *ledger, const struct grant *grant, bool is_done,
                            berth_error *error);

/* Sets the job's `processes` and `keeper`, and stores `adopted`. `found` tells whether it still has a row. */
berth_status store_set_processes(berth_ledger *ledger, const struct grant *job, const char *processes,
                                 const char *keeper, bool *found, berth_error *error);
berth_status store_delete_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* Each adds a row to the history: for a job that still has its grant, or for one that never got any. */
berth_status store_record_job(berth_ledger *ledger, const struct job_end *end, berth_error *error);
berth_status store_record_waiter(berth_ledger *ledger, const struct waiter *waiter, enum outcome outcome,
                                 berth_error *error);

/* Adds the caller's earlier jobs. If the grant is in the history already, its row takes the new name. */
berth_status store_record_succession(berth_ledger *ledger, const struct succession *succession,
                                     berth_error *error);

/* Completes the history's row of one of the caller's jobs. */
berth_status store_amend_history(berth_ledger *ledger, const struct job_end *end, berth_error *error);
berth_status store_read_history(berth_ledger *ledger, const char *name, history_visitor *visit, void *context,
                                berth_error *error);

/* How many grants there have ever been; and waiters too, `with_waiters`. */
berth_status store_count_ever(berth_ledger *ledger, bool with_waiters, int64_t *count, berth_error *error);

/* Counts one more waiter than there has been. */
berth_status store_skip_number(berth_ledger *ledger, berth_error *error);

/* Adds all waiters to the snapshot, whether or not they still live. */
berth_status store_read_waiters(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error);
berth_status store_insert_waiter(berth_ledger *ledger, const struct waiter *waiter, berth_error *error);

/* Stores what a try changes: the reason, the reservation, `capped` and `looked_at`. */
berth_status store_update_waiter(berth_ledger *ledger, const struct waiter *waiter, berth_error *error);
berth_status store_delete_waiter(berth_ledger *ledger, const char *name, berth_error *error);

/* Sets `looked_at` of all waiters that call through berthd. */
berth_status store_touch_served_waiters(berth_ledger *ledger, int64_t now, berth_error *error);

berth_status store_read_drains(berth_ledger *ledger, struct drains *drains, berth_error *error);
berth_status store_write_drains(berth_ledger *ledger, const struct drains *drains, berth_error *error);
