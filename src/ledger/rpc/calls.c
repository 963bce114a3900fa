/*
 * Each call of berthd: the client's send_...(), and below it berthd's serve_...(). Nothing in a call is taken
 * for a path, a command to run, or a statement of who is calling.
 */
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/prctl.h>

#include "compat/transfer.h"
#include "ledger/local/local.h"
#include "ledger/notify.h"
#include "ledger/rpc/rpc.h"
#include "ledger/rpc/wire.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* One call, as berthd serves it. */
struct call {
    berth_ledger *ledger;
    json_t *arguments;
    json_t **reply;
    berth_error *error;
    berth_request request;
    berth_job job;
    berth_answer *answer; /* goes into the reply */
};

static void call_free(struct call *call)
{
    berth_answer_free(call->answer);
    request_clear(&call->request);
}

static berth_status unpack(const struct call *call, const char *format, ...)
{
    json_error_t fault;
    va_list targets;

    va_start(targets, format);
    int result = json_vunpack_ex(call->arguments, &fault, 0, format, targets);
    va_end(targets);
    return result == 0 ? BERTH_OK : fail(call->error, BERTH_INVALID, "a malformed call: %s", fault.text);
}

static berth_status unpack_optional(const struct call *call, const char *key, const char **text)
{
    const json_t *value = json_object_get(call->arguments, key);

    *text = NULL;
    return !value || json_is_null(value) ? BERTH_OK : unpack(call, "{ss}", key, text);
}

/* The request travels as it was written, since berthd's config gives it its meaning. */
static berth_status unpack_job(struct call *call, unsigned *flags)
{
    TRY(unpack(call, "{si}", "flags", flags));
    TRY(request_from_json(json_object_get(call->arguments, "request"), &call->request, call->error));
    return job_compile(&call->request, call->ledger->machine, &call->request.arena, &call->job, call->error);
}

/* The numbers of its processes would name others here. */
static berth_status check_pid_namespace(const struct call *call)
{
    int64_t space = process_pid_namespace(call->ledger->caller.pid);

    if (space && space != process_pid_namespace(0))
        return fail(call->error, BERTH_FAILED,
                    "berthd cannot confine the processes of another PID namespace");
    return BERTH_OK;
}

/* The grant comes from the ledger. The client only says which, and the token shows that it is still that one.
 */
static berth_status unpack_own_grant(struct call *call)
{
    const char *name;
    const char *token;

    TRY(unpack(call, "{ssss}", "name", &name, "token", &token));
    TRY(check_pid_namespace(call));
    TRY(local_find_own(call->ledger, name, &call->answer, call->error));
    if (strcmp(call->answer->grant.token, token) != 0)
        return fail(call->error, BERTH_FAILED, "%s has ended, and its name is in use again", name);
    return BERTH_OK;
}

static berth_status call_for_answer(berth_ledger *ledger, const char *call, json_t *arguments,
                                    berth_answer **answer, berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, call, arguments, &reply, NULL, error));
    return wire_read_answer(ledger->machine, reply, answer, error);
}

static berth_status call_for_flag(berth_ledger *ledger, const char *call, json_t *arguments, bool *flag,
                                  berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, call, arguments, &reply, NULL, error));
    *flag = json_is_true(json_object_get(reply, "flag"));
    return BERTH_OK;
}

/* ---- Looking ---- */

static berth_status send_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, "snapshot", json_object(), &reply, NULL, error));
    return wire_read_snapshot(ledger, json_object_get(reply, "snapshot"), snapshot, error);
}

static berth_status serve_snapshot(struct call *call)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(berth_ledger_snapshot(call->ledger, &snapshot, call->error));
    json_put(call->reply, "snapshot", wire_write_snapshot(snapshot));
    return BERTH_OK;
}

static berth_status send_find(berth_ledger *ledger, const char *name, berth_answer **answer,
                              berth_error *error)
{
    return call_for_answer(ledger, "find", json_pack("{so}", "name", json_word(name)), answer, error);
}

static berth_status serve_find(struct call *call)
{
    const char *name;

    TRY(unpack(call, "{ss}", "name", &name));
    TRY(berth_ledger_find(call->ledger, name, &call->answer, call->error));
    /* Anyone may look, and needs no token for that. */
    call->answer->grant.token = NULL;
    return BERTH_OK;
}

static berth_status send_history(berth_ledger *ledger, const char *name, history_visitor *visit,
                                 void *context, berth_error *error)
{
    json_auto_t *reply = NULL;
    const json_t *item;
    size_t index;

    TRY(rpc_call(ledger, "past-jobs", json_pack("{ss?}", "name", name), &reply, NULL, error));
    json_array_foreach (json_object_get(reply, "jobs"), index, item) {
        CLEANUP(past_job_free) struct past_job job = {0};

        TRY(wire_read_past_job(ledger->machine, item, &job, error));
        TRY(visit(context, &job, error));
    }
    return BERTH_OK;
}

static berth_status push_past_job(void *jobs, const struct past_job *job, berth_error *error)
{
    return json_array_append_new(jobs, wire_write_past_job(job)) == 0 ? BERTH_OK : fail_memory(error);
}

static berth_status serve_history(struct call *call)
{
    json_auto_t *jobs = json_array();
    const char *name;

    TRY(unpack_optional(call, "name", &name));
    TRY(local_ops.history(call->ledger, name, push_past_job, jobs, call->error));
    json_put(call->reply, "jobs", TAKE(jobs));
    return BERTH_OK;
}

static berth_status send_audit(berth_ledger *ledger, bool repair, struct findings *findings,
                               berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, "findings", json_pack("{sb}", "repair", repair), &reply, NULL, error));
    return findings_from_json(json_object_get(reply, "findings"), findings, error);
}

static berth_status serve_audit(struct call *call)
{
    CLEANUP(findings_free) struct findings findings = {0};
    int repair;

    TRY(unpack(call, "{sb}", "repair", &repair));
    TRY(local_audit(call->ledger, repair, &findings, call->error));
    json_put(call->reply, "findings", findings_to_json(&findings));
    return BERTH_OK;
}

static berth_status send_plan(berth_ledger *ledger, const berth_job *job, unsigned flags,
                              berth_answer **answer, berth_error *error)
{
    return call_for_answer(ledger, "plan",
                           json_pack("{sosi}", "request", request_to_json(job->request), "flags", (int)flags),
                           answer, error);
}

static berth_status serve_plan(struct call *call)
{
    unsigned flags;

    TRY(unpack_job(call, &flags));
    return berth_ledger_plan_job(call->ledger, &call->job, flags, &call->answer, call->error);
}

/* ---- Taking and giving up ---- */

/* berthd keeps nothing of a waiter but its row, and so may be restarted at will. The rest is the "ticket". */
static berth_status send_allocate(struct alloc_op *op, berth_error *error)
{
    enum { RETRY_MS = 1000 };
    json_auto_t *reply = NULL;
    bool unanswered;

    if (!op->asked.job)
        return fail(error, BERTH_INVALID, "a chooser needs the ledger itself, and this one is berthd's");
    json_t *arguments = json_pack("{ss?ss?siso}", "name", op->asked.name, "command", op->command, "flags",
                                  (int)op->asked.flags, "request", request_to_json(op->asked.job->request));
    if (op->wait.queued)
        json_put(&arguments, "ticket", wire_write_wait(&op->wait));
    berth_status status = rpc_call(op->ledger, "apply", arguments, &reply, &unanswered, error);
    if (unanswered && op->wait.queued && milliseconds_now() < op->wait.deadlines.give_up_at) {
        op->wait.look_again_at = milliseconds_now() + RETRY_MS;
        return BERTH_OK;
    }
    TRY(status);
    answer_replace(&op->answer, NULL);
    TRY(wire_read_answer(op->ledger->machine, reply, &op->answer, error));
    errno = 0;
    if (!wire_read_wait(json_object_get(reply, "details"), &op->wait))
        return errno == ENOMEM ? fail_memory(error)
                               : fail(error, BERTH_FAILED, "berthd's answer has no ticket");
    if (!op->asked.name)
        op->asked.name = arena_string(&op->arena, berth_answer_name(op->answer));
    return op->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status serve_allocate(struct call *call)
{
    berth_allocation asked = BERTH_ALLOCATION(.job = &call->job);
    CLEANUP(alloc_op_free) struct alloc_op op = {.lease = -1};
    json_t *ticket = json_object_get(call->arguments, "ticket");
    const char *command;

    TRY(unpack_optional(call, "name", &asked.name));
    TRY(unpack_optional(call, "command", &command));
    TRY(unpack_job(call, &asked.flags));
    if (command)
        TRY(check_pid_namespace(call));
    asked.kind = command ? BERTH_GRANT_JOB : BERTH_GRANT_NAMED;
    TRY(alloc_op_init(&op, call->ledger, &asked, call->error));
    if (ticket && !(wire_read_wait(ticket, &op.wait) && asked.name))
        return fail(call->error, BERTH_INVALID, "a malformed call: expected a waiter's name and ticket");
    op.command = arena_shown(&op.arena, command);
    if (op.arena.failed)
        return fail_memory(call->error);
    TRY(local_allocate(&op, call->error));
    json_put(call->reply, "details", wire_write_wait(&op.wait));
    call->answer = TAKE(op.answer);
    return BERTH_OK;
}

static berth_status send_release(berth_ledger *ledger, struct release release, bool *released,
                                 berth_error *error)
{
    return call_for_flag(ledger, "release",
                         json_pack("{ssss?}", "name", release.name, "token", release.token), released, error);
}

static berth_status serve_release(struct call *call)
{
    struct release release = {.durable = true};
    bool released = false;

    TRY(unpack(call, "{ss}", "name", &release.name));
    TRY(unpack_optional(call, "token", &release.token));
    TRY(local_release(call->ledger, release, &released, call->error));
    json_put(call->reply, "flag", json_boolean(released));
    return BERTH_OK;
}

static berth_status send_resize(berth_ledger *ledger, const char *name, const berth_request *changes,
                                berth_answer **answer, berth_error *error)
{
    if (changes->batch)
        return fail(error, BERTH_INVALID, "a resize takes berth's own keys, and no batch request");
    return call_for_answer(ledger, "resize",
                           json_pack("{soso}", "name", json_word(name), "request", request_to_json(changes)),
                           answer, error);
}

static berth_status serve_resize(struct call *call)
{
    const char *name;

    TRY(unpack(call, "{ss}", "name", &name));
    TRY(request_from_json(json_object_get(call->arguments, "request"), &call->request, call->error));
    return berth_ledger_resize(call->ledger, name, &call->request, &call->answer, call->error);
}

static berth_status send_rebalance(berth_ledger *ledger, bool dry_run, json_t **moves, berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, "rebalance", json_pack("{sb}", "dry_run", dry_run), &reply, NULL, error));
    *moves = json_incref(json_object_get(reply, "moves"));
    return json_is_array(*moves) ? BERTH_OK : fail(error, BERTH_FAILED, "berthd's answer has no moves");
}

static berth_status serve_rebalance(struct call *call)
{
    json_auto_t *moves = NULL;
    int dry_run;

    TRY(unpack(call, "{sb}", "dry_run", &dry_run));
    TRY(local_rebalance(call->ledger, dry_run, &moves, call->error));
    json_put(call->reply, "moves", TAKE(moves));
    return BERTH_OK;
}

static berth_status send_drain(berth_ledger *ledger, enum drain_action action, const char *target,
                               berth_error *error)
{
    return rpc_call(ledger, action == DRAIN ? "drain" : "resume",
                    json_pack("{so}", "target", json_word(target)), NULL, NULL, error);
}

static berth_status serve_drain(struct call *call)
{
    const char *action;
    const char *target;

    TRY(unpack(call, "{ssss}", "call", &action, "target", &target));
    return local_ops.drain(call->ledger, word_is(action, "drain") ? DRAIN : RESUME, target, call->error);
}

static berth_status send_take_number(berth_ledger *ledger, int64_t *number, berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, "number", json_object(), &reply, NULL, error));
    *number = json_integer_value(json_object_get(reply, "number"));
    return BERTH_OK;
}

static berth_status serve_take_number(struct call *call)
{
    int64_t number;

    TRY(local_ops.take_number(call->ledger, &number, call->error));
    json_put(call->reply, "number", json_integer(number));
    return BERTH_OK;
}

/* ---- A job's processes ---- */

static berth_status send_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                              berth_error *error)
{
    return call_for_answer(ledger, "join", json_pack("{sosi}", "name", json_word(name), "flags", (int)flags),
                           answer, error);
}

static berth_status serve_join(struct call *call)
{
    const char *name;
    unsigned flags;

    TRY(unpack(call, "{sssi}", "name", &name, "flags", &flags));
    return berth_ledger_join(call->ledger, name, flags, &call->answer, call->error);
}

static berth_status send_confine(berth_ledger *ledger, const berth_answer *answer, const pid_t *pids,
                                 berth_error *error)
{
    const struct grant *grant = &answer->grant;
    json_t *numbers = json_array();
    int is_subreaper = 0;

    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    for (size_t task = 0; task < berth_answer_tasks(answer); task++)
        json_push(&numbers, json_integer(pids[task]));
    return rpc_call(ledger, "confine",
                    json_pack("{sssssosbsbsbsb}", "name", grant->name, "token", grant->token, "pids", numbers,
                              "adopts", is_subreaper, "joined", answer->joined, "isolated", grant->unbalanced,
                              "cgroup", grant->cgroup != NULL),
                    NULL, NULL, error);
}

static berth_status serve_confine(struct call *call)
{
    json_t *numbers;
    int is_subreaper;
    int joined;
    int isolated;
    int in_cgroup = true;

    TRY(unpack(call, "{sosbsbsbs?b}", "pids", &numbers, "adopts", &is_subreaper, "joined", &joined,
               "isolated", &isolated, "cgroup", &in_cgroup));
    TRY(unpack_own_grant(call));
    pid_t *pids = arena_array(&call->request.arena, pid_t, json_array_size(numbers));
    if (!pids)
        return fail_memory(call->error);
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        json_int_t number = json_integer_value(json_array_get(numbers, i));

        if (number < 1 || number > INT_MAX)
            return fail(call->error, BERTH_INVALID, "a malformed call: expected the numbers of processes");
        pids[i] = (pid_t)number;
    }
    call->ledger->caller.is_subreaper = is_subreaper;
    call->answer->joined = joined;
    if (joined && in_cgroup)
        TRY(local_choose_enforcement(call->ledger, &call->answer->grant,
                                     BERTH_ENFORCE_CGROUP | (isolated ? BERTH_ISOLATE : 0), call->error));
    if (joined && !in_cgroup)
        call->answer->grant.cgroup = NULL;
    TRY(ledger_check_confinable(call->answer, json_array_size(numbers), call->error));
    return local_confine(call->ledger, call->answer, pids, call->error);
}

static berth_status send_check_adoptable(berth_ledger *ledger, pid_t pid, berth_error *error)
{
    return rpc_call(ledger, "adoptable", json_pack("{si}", "pid", pid), NULL, NULL, error);
}

static berth_status serve_check_adoptable(struct call *call)
{
    int pid;

    TRY(unpack(call, "{si}", "pid", &pid));
    TRY(check_pid_namespace(call));
    return local_check_adoptable(call->ledger, pid, call->error);
}

static berth_status send_adopt(berth_ledger *ledger, const struct grant *job, pid_t pid, berth_error *error)
{
    return rpc_call(ledger, "adopt",
                    json_pack("{sssssi}", "name", job->name, "token", job->token, "pid", pid), NULL, NULL,
                    error);
}

static berth_status serve_adopt(struct call *call)
{
    int pid;

    TRY(unpack(call, "{si}", "pid", &pid));
    TRY(unpack_own_grant(call));
    const struct grant *job = &call->answer->grant;
    if (!grant_is_job(job))
        return fail(call->error, BERTH_INVALID, "%s is not a job", job->name);
    return local_adopt(call->ledger, job, pid, call->error);
}

static berth_status send_finish(berth_ledger *ledger, const struct job_end *end, berth_error *error)
{
    return rpc_call(ledger, "finish",
                    json_pack("{sssssisssisIsI}", "name", end->name, "token", end->token, "reporter",
                              end->reporter, "outcome", outcome_name(end->outcome), "exit_status",
                              end->exit_status, "peak_memory", (json_int_t)end->peak_memory, "cpu_time",
                              (json_int_t)end->cpu_time),
                    NULL, NULL, error);
}

static berth_status serve_finish(struct call *call)
{
    struct job_end end;
    json_int_t peak_memory;
    json_int_t cpu_time = 0;
    int reporter = REPORTER_OWNER;
    const char *outcome = NULL;

    TRY(unpack(call, "{sssss?is?ssisIs?I}", "name", &end.name, "token", &end.token, "reporter", &reporter,
               "outcome", &outcome, "exit_status", &end.exit_status, "peak_memory", &peak_memory, "cpu_time",
               &cpu_time));
    end.cpu_time = MAX(cpu_time, 0);
    end.peak_memory = peak_memory;
    end.reporter = (enum reporter)MIN(MAX(reporter, REPORTER_OWNER), REPORTER_WITNESS);
    end.outcome = outcome_named(outcome);
    return local_finish(call->ledger, &end, call->error);
}

static berth_status send_pass_on(berth_ledger *ledger, const struct succession *succession,
                                 berth_error *error)
{
    json_t *jobs = json_array();

    for (const struct earlier_job *job = succession->jobs; job < succession->jobs + succession->count; job++)
        json_push(&jobs, json_pack("[sIIIII]", job->name, (json_int_t)job->started, (json_int_t)job->ended,
                                   (json_int_t)job->exit_status, (json_int_t)job->peak_memory,
                                   (json_int_t)job->cpu_time));
    return rpc_call(ledger, "pass-on",
                    json_pack("{ssssso}", "token", succession->token, "name", succession->name, "jobs", jobs),
                    NULL, NULL, error);
}

static berth_status serve_pass_on(struct call *call)
{
    struct earlier_job jobs[MAX_EARLIER_JOBS];
    struct succession succession = {.jobs = jobs};
    json_t *list;

    TRY(unpack(call, "{ssssso}", "token", &succession.token, "name", &succession.name, "jobs", &list));
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t number[5];
        const char *name;

        if (i == MAX_EARLIER_JOBS || json_unpack(json_array_get(list, i), "[sIIIII]", &name, &number[0],
                                                 &number[1], &number[2], &number[3], &number[4]) != 0)
            return fail(call->error, BERTH_INVALID, "a malformed call: expected a list of earlier jobs");
        jobs[succession.count++] =
            (struct earlier_job){name, number[0], number[1], number[2], number[3], number[4]};
    }
    return local_pass_on(call->ledger, &succession, call->error);
}

static berth_status send_cancel(berth_ledger *ledger, const char *name, const char *token, bool *cancelled,
                                berth_error *error)
{
    return call_for_flag(ledger, "cancel", json_pack("{soss?}", "name", json_word(name), "token", token),
                         cancelled, error);
}

static berth_status serve_cancel(struct call *call)
{
    const char *name;
    const char *token;
    bool cancelled = false;

    TRY(unpack(call, "{ss}", "name", &name));
    TRY(unpack_optional(call, "token", &token));
    TRY(local_cancel(call->ledger, name, token, &cancelled, call->error));
    json_put(call->reply, "flag", json_boolean(cancelled));
    return BERTH_OK;
}

static berth_status send_leave(berth_ledger *ledger, bool *left, struct idset *cpus, berth_error *error)
{
    json_auto_t *reply = NULL;

    TRY(rpc_call(ledger, "leave", json_object(), &reply, NULL, error));
    const char *list = json_string_value(json_object_get(reply, "cpus"));
    *left = list && idset_parse(list, cpus);
    return BERTH_OK;
}

static berth_status serve_leave(struct call *call)
{
    struct idset cpus;
    bool left;

    TRY(local_leave(call->ledger, &left, &cpus, call->error));
    if (left)
        json_put(call->reply, "cpus", json_id_list(&cpus));
    return BERTH_OK;
}

/* ---- The tables ---- */

static int listen_to_berthd(const berth_ledger *ledger)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s" NOTIFY_SUFFIX, ledger->socket);
    return notify_listen(path, IN_CLOSE_WRITE);
}

const struct ledger_ops rpc_ops = {
    .snapshot = send_snapshot,
    .find = send_find,
    .history = send_history,
    .audit = send_audit,
    .plan = send_plan,
    .allocate = send_allocate,
    .release = send_release,
    .resize = send_resize,
    .rebalance = send_rebalance,
    .drain = send_drain,
    .take_number = send_take_number,
    .join = send_join,
    .confine = send_confine,
    .check_adoptable = send_check_adoptable,
    .adopt = send_adopt,
    .finish = send_finish,
    .pass_on = send_pass_on,
    .cancel = send_cancel,
    .leave = send_leave,
    .listen = listen_to_berthd,
};

static const struct handler {
    const char *name;
    berth_status (*serve)(struct call *call);
} handlers[] = {
    {"snapshot", serve_snapshot}, {"find", serve_find},           {"past-jobs", serve_history},
    {"findings", serve_audit},    {"plan", serve_plan},           {"apply", serve_allocate},
    {"release", serve_release},   {"drain", serve_drain},         {"resume", serve_drain},
    {"join", serve_join},         {"confine", serve_confine},     {"adoptable", serve_check_adoptable},
    {"adopt", serve_adopt},       {"finish", serve_finish},       {"cancel", serve_cancel},
    {"leave", serve_leave},       {"number", serve_take_number},  {"pass-on", serve_pass_on},
    {"resize", serve_resize},     {"rebalance", serve_rebalance},
};

berth_status rpc_serve(berth_ledger *ledger, json_t *arguments, json_t **reply, berth_error *error)
{
    CLEANUP(call_free)
    struct call call = {.ledger = ledger, .arguments = arguments, .reply = reply, .error = error};
    const struct handler *handler = handlers;
    const char *name;

    TRY(unpack(&call, "{ss}", "call", &name));
    while (strcmp(handler->name, name) != 0)
        if (++handler == handlers + LENGTH(handlers))
            return fail(error, BERTH_FAILED, "berthd %s has no call \"%s\"", berth_version(), name);
    TRY(handler->serve(&call));
    if (call.answer)
        wire_put_answer(reply, call.answer);
    json_put(reply, "warnings", json_strings(&ledger->warnings));
    return BERTH_OK;
}
