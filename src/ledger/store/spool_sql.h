/* What the parts of the spool's storage share. */
#pragma once

#include "ledger/spool.h"
#include "ledger/store/sql.h"

/* The submissions of which a job could start now. An index holds just these, so queries repeat it word for
 * word. */
#define IS_READY                                                                                             \
    "queued > 0 AND held = 0 AND blocked = 0 AND not_before = 0 AND most_running + batched - active > 0"

#define NOW "CAST(strftime('%s') AS INTEGER)"

/* The parameters of a statement. */
#define VALUES(...) ((const char *const[]){__VA_ARGS__})

struct spool_transaction {
    struct spool *spool; /* NULL unless it is open */
};

berth_status spool_begin(struct spool *spool, bool durable, struct spool_transaction *transaction,
                         berth_error *error);
berth_status spool_commit(struct spool_transaction *transaction, berth_error *error);
void spool_rollback(struct spool_transaction *transaction);

/* A statement that gives no rows. */
berth_status spool_run(struct spool *spool, const char *sql, const char *const *values, berth_error *error);

/* The first column of the last row; 0 if there is none. */
berth_status spool_number(struct spool *spool, const char *sql, const char *const *values, int64_t *number,
                          berth_error *error);

/* As spool_find(), among the submissions before this one. */
berth_status spool_find_before(struct spool *spool, const char *name, int64_t before,
                               struct spool_target *target, berth_error *error);

/* Within a transaction: stores the dependencies of a new submission. */
berth_status spool_add_dependencies(struct spool *spool, int64_t id,
                                    const struct spool_submission *submission, berth_error *error);

/*
 * Within a transaction, after jobs of this submission have started or ended: frees the submissions that
 * waited for that, and cancels those whose dependency can no longer be met, and so on down the line.
 */
berth_status spool_settle(struct spool *spool, int64_t submission, berth_error *error);
