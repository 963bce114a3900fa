/* Taking a grant: for a name, or for a job. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/duration.h"
#include "base/json.h"
#include "base/json_read.h"
#include "ledger/application.h"
#include "ledger/caps.h"
#include "ledger/sql.h"
#include "place/place.h"

berth_status application_hold(struct application *application, const char **holder, berth_error *error)
{
    berth_ledger *ledger = application->ledger;

    *holder = ledger->caller.served ? roll_make(&application->snapshot.arena, &ledger->caller.pid, 1) : NULL;
    if (ledger->caller.served || application->lease >= 0)
        return application->snapshot.arena.failed ? fail_memory(error) : BERTH_OK;
    return lease_take(ledger, application->ticket.token.text, &application->lease, error);
}

static berth_status complete_grant(struct application *application, berth_error *error)
{
    berth_answer *grant = application->answer;

    grant->token = arena_string(&grant->arena, application->ticket.token.text);
    if (!grant->token)
        return fail_memory(error);
    grant->is_job = application->command != NULL;
    /* A manifest may serve as a request, but only the agent holds grants for pods. */
    grant->pod = NULL;
    grant->isolated = false;
    if (application->flags & BERTH_JOIN_TASKS && grant->part_count > 1) {
        const struct part *total = answer_total(grant, &grant->arena);

        if (!total)
            return fail_memory(error);
        grant->parts[0] = *total;
        grant->part_count = 1;
        grant->has_tasks = false;
    }
    for (int i = 0; i < grant->part_count && grant->is_job; i++)
        if (idset_is_empty(&grant->parts[i].cpus))
            return fail(error, BERTH_INVALID,
                        "a job needs CPUs, and this pod has containers with none of their own");
    if (application->job.time != FOREVER) {
        grant->time_limit = application->job.time;
        grant->expires = divide_up(milliseconds_now() + grant->time_limit, 1000);
    }
    if (grant->machine->origin == ORIGIN_LIVE)
        grant->enforcement = NO_ENFORCEMENT;
    return grant->is_job ? enforcement_choose(grant, &application->wish, error) : BERTH_OK;
}

static berth_status insert(struct application *application, berth_error *error)
{
    berth_ledger *ledger = application->ledger;
    const berth_answer *grant = application->answer;
    const char *holder = NULL;
    struct text answer = {0};

    TRY(complete_grant(application, error));
    /* The lease comes before the commit, so that no one sees the job without it. */
    if (grant->is_job)
        TRY(application_hold(application, &holder, error));
    text_add_answer(&answer, grant);
    const char *const values[] = {
        grant->name,
        sql_decimal(ledger->caller.uid),
        application->meaning_text,
        answer.data,
        application->command,
        grant->token,
        grant->is_job ? ledger->boot : NULL,
        holder,
    };
    berth_status status =
        answer.failed
            ? fail_memory(error)
            : sql_run(ledger,
                      "INSERT INTO grants (name, uid, request, answer, command, token, boot, holder, created)"
                      " VALUES (?, ?, ?, ?, ?, ?, ?, ?, strftime('%s'))",
                      values, NULL, NULL, error);
    text_free(&answer);
    return status;
}

static berth_status repeat(struct application *application, struct entry *entry, berth_error *error)
{
    const struct caller *caller = &application->ledger->caller;
    json_t *earlier;

    TRY(json_read_stored(entry->request, &earlier, error));
    bool same = json_equal(earlier, application->meaning);
    json_decref(earlier);
    if (caller->served && entry->uid != caller->uid)
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by another user", application->name);
    if (application->command || entry->grant->is_job)
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by %s", application->name,
                    entry->grant->is_job ? "a running job"
                                         : "a named grant; berth exec runs a command inside it");
    if (!same)
        return fail(error, BERTH_INVALID, "\"%s\" is already granted, for another request: %s",
                    application->name, entry->request);
    application->answer = entry->grant;
    entry->grant = NULL;
    return BERTH_OK;
}

/* berthd may have been killed between granting a waiter's request and saying so. */
static bool recover_grant(struct application *application)
{
    struct entry *entry = snapshot_find(&application->snapshot, application->name);

    if (!entry || entry->uid != application->ledger->caller.uid ||
        strcmp(entry->grant->token, application->ticket.token.text) != 0)
        return false;
    application->answer = entry->grant;
    entry->grant = NULL;
    if (application->answer->expires)
        application->answer->time_limit = MAX(application->answer->expires * 1000 - milliseconds_now(), 1);
    return true;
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
    if (recover_grant(application))
        return BERTH_OK;
    TRY(waiting_check(application, error));
    struct entry *entry = snapshot_find(snapshot, application->name);
    if (entry)
        return repeat(application, entry, error);
    /* Nobody reads the suggestions of a request that waits on. */
    unsigned flags = milliseconds_now() < application->ticket.give_up_at ? 0 : application->flags;
    TRY(caps_place(&application->ledger->caller, snapshot, application->request, application->name, flags,
                   &application->answer, &application->capped, error));
    if (application->answer->status == BERTH_NEVER && flags != application->flags && !application->capped) {
        berth_answer_free(application->answer);
        TRY(place(&snapshot->vacancy, application->request, application->name, application->flags,
                  &application->answer, error));
    }
    TRY(waiting_decide(application, error));
    if (application->ticket.waits || application->answer->status != BERTH_OK)
        return BERTH_OK;
    return insert(application, error);
}

static berth_status try_once(struct application *application, berth_error *error)
{
    application->ticket.waits = false;
    TRY(sql_begin(application->ledger, application->command ? TRANSACTION_WRITE : TRANSACTION_DURABLE,
                  error));
    berth_status status = sql_end(application->ledger, decide_and_record(application, error), error);
    snapshot_free(&application->snapshot);
    return status;
}

static berth_status issue_ticket(struct ticket *ticket, const struct job *job, berth_error *error)
{
    int64_t now = milliseconds_now();

    /* With no time given these stay 0, so that a clock set back cannot make a request wait. */
    *ticket = (struct ticket){0};
    if (job->prefer_for)
        ticket->give_up_at = ticket->prefer_until = moment_after(now, job->prefer_for);
    if (job->wait > job->prefer_for)
        ticket->give_up_at = moment_after(now, job->wait);
    return token_new(&ticket->token, error);
}

static berth_status prepare(struct application *application, berth_error *error)
{
    const berth_ledger *ledger = application->ledger;
    struct arena *arena = &application->arena;
    const char *name = application->name;
    struct text text = {0};

    application->lease = -1;
    if (name ? !word_is_name(name) : !application->command)
        return fail(error, BERTH_INVALID, "expected a name of 1 to %d bytes of printable text, found \"%s\"",
                    MAX_NAME_LENGTH, name ? name : "");
    TRY(place_compile(ledger->machine, application->request, arena, &application->job, error));
    if (ledger->socket)
        return BERTH_OK;
    if (application->command)
        TRY(caller_wish(&ledger->caller, ledger->machine->config, application->flags, &application->wish,
                        error));
    if (!application->ticket.queued)
        TRY(issue_ticket(&application->ticket, &application->job, error));
    TRY(place_meaning(ledger->machine, application->request, &application->meaning, error));
    text_add_json(&text, json_incref(application->meaning));
    application->meaning_text = text.failed ? NULL : arena_string(arena, text.data);
    text_free(&text);
    return application->meaning_text ? BERTH_OK : fail_memory(error);
}

berth_status application_serve(struct application *application, berth_error *error)
{
    TRY(prepare(application, error));
    return try_once(application, error);
}

void application_free(struct application *application)
{
    if (application->lease >= 0)
        close(application->lease);
    berth_answer_free(application->answer);
    json_decref(application->meaning);
    arena_free(&application->arena);
}

/* `lease` may be NULL. */
static berth_status apply(struct application *application, berth_answer **answer, int *lease,
                          berth_error *error)
{
    berth_status status = prepare(application, error);

    *answer = NULL;
    if (status == BERTH_OK)
        status = waiting_run(application, application->ledger->socket ? application_send : try_once, error);
    if (status == BERTH_OK) {
        *answer = application->answer;
        application->answer = NULL;
    }
    if (lease && *answer && (*answer)->status == BERTH_OK) {
        *lease = application->lease;
        application->lease = -1;
    }
    application_free(application);
    return status;
}

berth_status berth_ledger_alloc(berth_ledger *ledger, const char *name, const berth_request *request,
                                unsigned flags, berth_answer **answer, berth_error *error)
{
    struct application application = {.ledger = ledger, .name = name, .request = request, .flags = flags};

    return apply(&application, answer, NULL, error);
}

berth_status berth_ledger_start(berth_ledger *ledger, const char *name, const berth_request *request,
                                const char *const *command, unsigned flags, berth_answer **answer, int *lease,
                                berth_error *error)
{
    struct application application = {.ledger = ledger, .name = name, .request = request, .flags = flags};
    struct text line = {0};

    *answer = NULL;
    *lease = -1;
    TRY(berth_machine_check_live(ledger->machine, error));
    for (int i = 0; command && command[i]; i++) {
        text_separate(&line, 0, " ");
        text_add_quoted(&line, command[i]);
    }
    application.command = line.failed ? NULL : arena_shown(&application.arena, text_string(&line));
    text_free(&line);
    return application.command ? apply(&application, answer, lease, error) : fail_memory(error);
}
