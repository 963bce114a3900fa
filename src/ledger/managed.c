#include "ledger/managed.h"

#include "base/json.h"
#include "ledger/liveness.h"
#include "ledger/sql.h"

static berth_status record(berth_ledger *ledger, berth_answer *grant, uid_t owner, json_t *asked,
                           const char *boot, berth_error *error)
{
    struct text request = {0};
    struct text answer = {0};
    struct token token;

    TRY(token_new(&token, error));
    if (!(grant->token = arena_string(&grant->arena, token.text)))
        return fail_memory(error);
    text_add_json(&request, json_incref(asked));
    text_add_answer(&answer, grant);
    const char *const values[] = {grant->name, sql_decimal(owner), request.data,
                                  answer.data, token.text,         boot};
    berth_status status =
        request.failed || answer.failed
            ? fail_memory(error)
            : sql_run(ledger,
                      "INSERT INTO grants (name, uid, request, answer, token, boot, created)"
                      " VALUES (?, ?, ?, ?, ?, ?, strftime('%s'))",
                      values, NULL, NULL, error);
    text_free(&request);
    text_free(&answer);
    return status;
}

berth_status ledger_record_pod(berth_ledger *ledger, berth_answer *grant, json_t *request, berth_error *error)
{
    grant->enforcement = POD_ENFORCEMENT;
    return record(ledger, grant, ledger->caller.uid, request, NULL, error);
}

berth_status ledger_record_slurm_job(berth_ledger *ledger, berth_answer *grant, uid_t owner, json_t *request,
                                     berth_error *error)
{
    grant->enforcement = SLURM_ENFORCEMENT;
    return record(ledger, grant, owner, request, ledger->boot, error);
}
