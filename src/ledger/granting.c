/* Taking a grant: for a name, or for a job. */
#include <inttypes.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/json.h"
#include "ledger/application.h"
#include "ledger/sql.h"
#include "place/place.h"

static berth_status take_lease(struct application *application, berth_error *error)
{
    berth_answer *grant = application->answer;
    struct token token;

    TRY(lease_take(application->ledger, &token, &application->lease, error));
    grant->token = arena_string(&grant->arena, token.text);
    return grant->token ? BERTH_OK : fail_memory(error);
}

static berth_status insert(struct application *application, berth_error *error)
{
    berth_answer *grant = application->answer;
    struct arena *arena = &application->snapshot.arena;
    struct text answer = {0};

    grant->enforcement = application->enforcement;
    if (application->job.time != FOREVER) {
        grant->time_limit = application->job.time;
        grant->expires = divide_up(milliseconds_now() + grant->time_limit, 1000);
    }
    text_add_json(&answer, answer_to_json(grant));
    const char *const values[] = {
        grant->name,
        arena_printf(arena, "%u", geteuid()),
        application->meaning_text,
        answer.data,
        application->command_text,
        grant->token,
        grant->token ? application->ledger->boot : NULL,
    };
    berth_status status =
        answer.failed || arena->failed
            ? fail_memory(error)
            : sql_run(application->ledger,
                      "INSERT INTO grants (name, uid, request, answer, command, token, boot, created)"
                      " VALUES (?, ?, ?, ?, ?, ?, ?, strftime('%s'))",
                      values, NULL, NULL, error);
    text_free(&answer);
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

    TRY(sql_number(application->ledger, "SELECT total(seq) FROM sqlite_sequence", &number, error));
    do
        application->name = arena_printf(&application->arena, "job-%" PRId64, ++number);
    while (application->name &&
           (snapshot_find(snapshot, application->name) || queue_find(snapshot, application->name)));
    return application->name ? BERTH_OK : fail_memory(error);
}

static berth_status decide_and_record(struct application *application, berth_error *error)
{
    struct snapshot *snapshot = &application->snapshot;

    TRY(snapshot_load(application->ledger, true, snapshot, error));
    if (!application->name)
        TRY(name_job(application, error));
    TRY(waiting_check(application, error));
    struct entry *entry = snapshot_find(snapshot, application->name);
    if (entry)
        return repeat(application, entry, error);
    /* Nobody reads the suggestions of a request that waits on. */
    unsigned flags = milliseconds_now() < application->give_up_at ? 0 : application->flags;
    TRY(queue_place(snapshot, application->request, application->name, flags, &application->answer, error));
    if (application->answer->status == BERTH_NEVER && flags != application->flags) {
        berth_answer_free(application->answer);
        TRY(place(&snapshot->vacancy, application->request, application->name, application->flags,
                  &application->answer, error));
    }
    TRY(waiting_decide(application, error));
    if (application->waits || application->answer->status != BERTH_OK)
        return BERTH_OK;
    /* The lease comes before the commit, so that no one sees the job without it. */
    if (application->command)
        TRY(take_lease(application, error));
    return insert(application, error);
}

static berth_status try_once(struct application *application, berth_error *error)
{
    application->waits = false;
    TRY(sql_begin(application->ledger, application->command ? TRANSACTION_WRITE : TRANSACTION_DURABLE,
                  error));
    berth_status status = sql_end(application->ledger, decide_and_record(application, error), error);
    snapshot_free(&application->snapshot);
    return status;
}

static berth_status prepare(struct application *application, berth_error *error)
{
    struct arena *arena = &application->arena;
    const char *name = application->name;
    struct text text = {0};
    int64_t now = milliseconds_now();

    if (name ? !word_is_name(name) : !application->command)
        return fail(error, BERTH_INVALID, "expected a name of 1 to %d bytes of printable text, found \"%s\"",
                    MAX_NAME_LENGTH, name ? name : "");
    TRY(place_compile(application->ledger->machine, application->request, arena, &application->job, error));
    /* With no time given these stay 0, so that a clock set back cannot make a request wait. */
    if (application->job.prefer_for)
        application->give_up_at = application->prefer_until = moment_after(now, application->job.prefer_for);
    if (application->job.wait > application->job.prefer_for)
        application->give_up_at = moment_after(now, application->job.wait);
    application->meaning = job_to_json(&application->job);
    text_add_json(&text, json_incref(application->meaning));
    application->meaning_text = arena_string(arena, text_string(&text));
    text_clear(&text);
    for (int i = 0; application->command && application->command[i]; i++) {
        text_separate(&text, 0, " ");
        text_add_quoted(&text, application->command[i]);
    }
    application->command_text = application->command ? arena_string(arena, text_string(&text)) : NULL;
    bool failed = text.failed || arena->failed;
    text_free(&text);
    return failed ? fail_memory(error) : BERTH_OK;
}

static berth_status apply(struct application *application, berth_answer **answer, berth_error *error)
{
    application->line_lease = -1;
    berth_status status = prepare(application, error);

    if (status == BERTH_OK)
        status = waiting_run(application, try_once, error);
    if (application->line_lease >= 0)
        close(application->line_lease);
    json_decref(application->meaning);
    arena_free(&application->arena);
    *answer = status == BERTH_OK ? application->answer : NULL;
    if (status != BERTH_OK)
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

berth_status berth_ledger_watch(berth_ledger *ledger, const berth_answer *job, const pid_t *pids,
                                size_t count, berth_error *error)
{
    struct text processes = {0};

    if (!job->token)
        return fail(error, BERTH_INVALID, "this answer is not a job's grant");
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    text_add_processes(&processes, pids, count);
    const char *const values[] = {processes.data, job->name, job->token};
    berth_status status =
        processes.failed ? fail_memory(error)
                         : sql_run(ledger, "UPDATE grants SET processes = ? WHERE name = ? AND token = ?",
                                   values, NULL, NULL, error);
    text_free(&processes);
    return sql_end(ledger, status, error);
}
