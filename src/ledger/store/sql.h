/* Statements, with errors that name the ledger. */
#pragma once

#include <sqlite3.h>

#include "ledger/store/store.h"

/* Each gives a status, and a message that says what to do. `cause` is a value of errno. */
berth_status ledger_damage(const berth_ledger *ledger, const char *what, berth_error *error);
berth_status ledger_system_failure(const berth_ledger *ledger, int cause, berth_error *error);

/* SQLite's last error, as a status and a message. */
berth_status sql_failure(const berth_ledger *ledger, berth_error *error);

/* Statements with no parameters. */
berth_status sql_script(berth_ledger *ledger, const char *script, berth_error *error);

/* Gets each row, and stops the query by failing. */
typedef berth_status row_reader(void *context, sqlite3_stmt *row, berth_error *error);

/* One statement. Parameters are text (or NULL), which a column's type converts. `read` may be NULL. */
berth_status sql_run(berth_ledger *ledger, const char *sql, const char *const *parameters, row_reader *read,
                     void *context, berth_error *error);

/* A statement to be run many times with different parameters. */
struct sql_statement {
    berth_ledger *ledger;
    sqlite3_stmt *prepared;
};

berth_status sql_prepare(berth_ledger *ledger, const char *sql, struct sql_statement *statement,
                         berth_error *error);
berth_status sql_repeat(const struct sql_statement *statement, const char *const *parameters,
                        berth_error *error);
berth_status sql_repeat_query(const struct sql_statement *statement, const char *const *parameters,
                              row_reader *read, void *context, berth_error *error);
void sql_statement_free(struct sql_statement *statement);

/* The first column of the first row, or 0. */
berth_status sql_number(berth_ledger *ledger, const char *sql, int64_t *number, berth_error *error);

/* A number as a parameter. The text lasts as long as the block that holds the expression. */
#define sql_decimal(number) ((struct number_text[]){number_text(number)})->text

/* NULL for SQL's NULL. */
const char *sql_text(sqlite3_stmt *row, int column);

/* A copy that is safe to show, whoever wrote it; NULL for SQL's NULL. */
const char *sql_shown(struct arena *arena, sqlite3_stmt *row, int column);

enum { LOCK_WAIT_MS = 60 * 1000 };

/*
 * For sqlite3_wal_hook(). Each process reads the whole log when it is the first to open a database, so the
 * log is kept short. Checkpoints cost a sync, and so there is none at close.
 */
int sql_limit_log(void *unused, sqlite3 *db, const char *name, int pages);
