/* Taking a grant: for a name, or for a job. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include "base/json.h"
#include "ledger/liveness.h"
#include "ledger/sql.h"
#include "place/place.h"

struct application {
    berth_ledger *ledger;
    const char *name;
    const berth_request *request;
    unsigned flags;
    const char *const *command; /* NULL for a named grant */
    const char *enforcement;

    struct snapshot snapshot;
    json_t *meaning; /* of the request */
    berth_answer *answer;
    int lease;
};

static berth_status take_lease(struct application *application, berth_error *error)
{
    berth_answer *grant = application->answer;
    struct token token;

    TRY(token_new(&token, error));
    grant->token = arena_string(&grant->arena, token.text);
    if (!grant->token)
        return fail_memory(error);
    application->lease = ledger_open_leases(application->ledger);
    if (application->lease < 0)
        return fail_errno(error, BERTH_FAILED, "cannot open the leases in %s", application->ledger->folder);
    return lease_take(application->lease, grant->token, error);
}

static berth_status insert(struct application *application, berth_error *error)
{
    enum { REQUEST, ANSWER, COMMAND, UID, CREATED, COLUMNS };
    const berth_answer *grant = application->answer;
    struct text columns[COLUMNS] = {0};
    bool failed = false;

    text_add_json(&columns[REQUEST], json_incref(application->meaning));
    text_add_json(&columns[ANSWER], answer_to_json(grant));
    for (int i = 0; application->command && application->command[i]; i++) {
        text_separate(&columns[COMMAND], 0, " ");
        text_add_quoted(&columns[COMMAND], application->command[i]);
    }
    text_printf(&columns[UID], "%u", geteuid());
    text_printf(&columns[CREATED], "%" PRId64, (int64_t)time(NULL));
    const char *values[COLUMNS + 3] = {
        [COLUMNS] = grant->name, grant->token, grant->token ? application->ledger->boot : NULL};
    for (int i = 0; i < COLUMNS; i++) {
        values[i] = columns[i].data;
        failed |= columns[i].failed;
    }
    berth_status status =
        failed ? fail_memory(error)
               : sql_run(application->ledger,
                         "INSERT INTO grants (request, answer, command, uid, created, name, token, boot)"
                         " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                         values, NULL, NULL, error);
    for (int i = 0; i < COLUMNS; i++)
        text_free(&columns[i]);
    return status;
}

static berth_status repeat(struct application *application, struct entry *entry, berth_error *error)
{
    json_t *earlier = entry->request ? json_loads(entry->request, 0, NULL) : NULL;
    bool same = json_equal(earlier, application->meaning);

    json_decref(earlier);
    if (application->command || entry->grant->token)
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by %s", application->name,
                    entry->grant->token ? "a running job"
                                        : "a named grant; berth exec runs a command inside it");
    if (!same)
        return fail(error, BERTH_INVALID, "\"%s\" is already granted, for another request: %s",
                    application->name, entry->request);
    application->answer = entry->grant;
    entry->grant = NULL;
    return BERTH_OK;
}

static berth_status name_job(struct application *application, berth_error *error)
{
    struct snapshot *snapshot = &application->snapshot;
    int64_t number;

    TRY(sql_number(application->ledger, "SELECT seq FROM sqlite_sequence WHERE name = 'grants'", &number,
                   error));
    do
        application->name = arena_printf(&snapshot->arena, "job-%" PRId64, ++number);
    while (application->name && snapshot_find(snapshot, application->name));
    return application->name ? BERTH_OK : fail_memory(error);
}

static berth_status decide_and_record(struct application *application, berth_error *error)
{
    struct snapshot *snapshot = &application->snapshot;
    struct job job;

    TRY(snapshot_load(application->ledger, true, snapshot, error));
    TRY(place_compile(application->ledger->machine, application->request, &snapshot->arena, &job, error));
    application->meaning = job_to_json(&job);
    if (!application->meaning)
        return fail_memory(error);
    if (!application->name)
        TRY(name_job(application, error));
    struct entry *entry = snapshot_find(snapshot, application->name);
    if (entry)
        return repeat(application, entry, error);
    TRY(place(&snapshot->vacancy, application->request, application->name, application->flags,
              &application->answer, error));
    if (application->answer->status != BERTH_OK)
        return BERTH_OK;
    application->answer->enforcement = application->enforcement;
    /* The lease comes before the commit, so that no one sees the job without it. */
    if (application->command)
        TRY(take_lease(application, error));
    return insert(application, error);
}

static berth_status apply(struct application *application, berth_answer **answer, berth_error *error)
{
    const char *name = application->name;

    *answer = NULL;
    if (name ? !word_is_name(name) : !application->command)
        return fail(error, BERTH_INVALID, "expected a name of 1 to %d bytes of printable text, found \"%s\"",
                    MAX_NAME_LENGTH, name ? name : "");
    if (!application->ledger->db)
        TRY(berth_request_check(application->request, application->ledger->machine, error));
    TRY(sql_begin(application->ledger, application->command ? TRANSACTION_WRITE : TRANSACTION_DURABLE,
                  error));
    berth_status status = sql_end(application->ledger, decide_and_record(application, error), error);
    snapshot_free(&application->snapshot);
    json_decref(application->meaning);
    if (status == BERTH_OK)
        *answer = application->answer;
    else
        berth_answer_free(application->answer);
    return status;
}

berth_status berth_ledger_alloc(berth_ledger *ledger, const char *name, const berth_request *request,
                                unsigned flags, berth_answer **answer, berth_error *error)
{
    struct application application = {.ledger = ledger, .name = name, .request = request, .flags = flags};

    return apply(&application, answer, error);
}

berth_status berth_ledger_start(berth_ledger *ledger, const char *name, const berth_request *request,
                                const char *const *command, const berth_enforcer *enforcer, unsigned flags,
                                berth_answer **answer, int *lease, berth_error *error)
{
    static const char *const no_command[] = {NULL};
    struct application application = {
        .ledger = ledger,
        .name = name,
        .request = request,
        .flags = flags,
        .command = command ? command : no_command,
        .enforcement = enforcer ? berth_enforcer_name(enforcer) : NULL,
        .lease = -1,
    };

    *answer = NULL;
    *lease = -1;
    TRY(berth_machine_check_live(ledger->machine, error));
    berth_status status = apply(&application, answer, error);
    if (status == BERTH_OK)
        *lease = application.lease;
    else if (application.lease >= 0)
        close(application.lease);
    return status;
}

static berth_status change_job(berth_ledger *ledger, const char *sql, const berth_answer *job,
                               const char *value, berth_error *error)
{
    const char *const values[] = {job->name, job->token, value};

    if (!job->token)
        return fail(error, BERTH_INVALID, "this answer is not a job's grant");
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    return sql_end(ledger, sql_run(ledger, sql, values, NULL, NULL, error), error);
}

berth_status berth_ledger_watch(berth_ledger *ledger, const berth_answer *job, const pid_t *pids,
                                size_t count, berth_error *error)
{
    struct text processes = {0};

    text_add_processes(&processes, pids, count);
    berth_status status =
        processes.failed
            ? fail_memory(error)
            : change_job(ledger, "UPDATE grants SET processes = ?3 WHERE name = ?1 AND token = ?2", job,
                         processes.data, error);
    text_free(&processes);
    return status;
}

berth_status berth_ledger_finish(berth_ledger *ledger, const berth_answer *job, berth_error *error)
{
    return change_job(ledger, "DELETE FROM grants WHERE name = ?1 AND token = ?2", job, NULL, error);
}
