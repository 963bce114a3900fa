#include "ledger/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "ledger/queue.h"
#include "ledger/sql.h"

#define JOBS_KEPT "10000"

berth_status history_retire(berth_ledger *ledger, const char *name, const char *token, berth_error *error)
{
    const char *const values[] = {name, token};

    TRY(sql_run(ledger,
                "INSERT OR IGNORE INTO history (token, uid, started, ended, answer, command)"
                " SELECT token, uid, created, strftime('%s'), answer, command FROM grants"
                " WHERE name = ?1 AND token = ifnull(?2, token)",
                values, NULL, NULL, error));
    TRY(sql_run(ledger, "DELETE FROM grants WHERE name = ?1 AND token IS ifnull(?2, token)", values, NULL,
                NULL, error));
    return sql_script(ledger, "DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - " JOBS_KEPT,
                      error);
}

static berth_status finish(berth_ledger *ledger, const berth_answer *job, int exit_status,
                           int64_t peak_memory, berth_error *error)
{
    char numbers[2][32];

    snprintf(numbers[0], sizeof numbers[0], "%d", exit_status);
    snprintf(numbers[1], sizeof numbers[1], "%" PRId64, peak_memory);
    const char *const values[] = {exit_status < 0 ? NULL : numbers[0], peak_memory < 0 ? NULL : numbers[1],
                                  job->token};
    TRY(history_retire(ledger, job->name, job->token, error));
    /* Whoever cancelled the job may have retired it already, or may come second. */
    return sql_run(
        ledger,
        "UPDATE history SET exit_status = ifnull(?, exit_status), peak_memory = ifnull(?, peak_memory)"
        " WHERE token = ?",
        values, NULL, NULL, error);
}

berth_status berth_ledger_finish(berth_ledger *ledger, const berth_answer *job, int exit_status,
                                 int64_t peak_memory, berth_error *error)
{
    if (!job->token)
        return fail(error, BERTH_INVALID, "this answer is not a job's grant");
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    TRY(sql_end(ledger, finish(ledger, job, exit_status, peak_memory, error), error));
    queue_announce(ledger);
    return BERTH_OK;
}
