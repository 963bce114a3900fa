/*
 * Takes one spooled job through what berth run does. All that touches the spool happens in the supervisor.
 * The job counts as running from before its first process exists, so whatever is killed, it never runs twice
 * unasked.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "compat/transfer.h"
#include "programs/berth/capture.h"
#include "programs/berth/queue/queue.h"
#include "programs/berth/supervise/supervise.h"
#include "util/doc/json.h"
#include "util/duration.h"

enum { LOOK_MS = 1000 };

DEFINE_CLEANUP(berth_wait *, berth_wait_free)

struct worker {
    struct invocation *invocation;
    struct spool *spool;
    struct spool_job job;
    struct arena arena;
    struct strings work, environment;
    struct strings command; /* NULL ends it */
    bool is_wanted, has_waited;
};

static berth_status load_request(struct worker *worker, bool may_wait)
{
    struct invocation *invocation = worker->invocation;
    berth_error *error = &invocation->error;
    json_auto_t *request = NULL;

    for (int i = 0; i < worker->work.count; i++)
        if (strncmp(worker->work.item[i], "word=", strlen("word=")) == 0)
            strings_add(&worker->arena, &worker->command, worker->work.item[i] + strlen("word="));
    worker->command.item =
        arena_grow(&worker->arena, worker->command.item, worker->command.count, sizeof(char *));
    if (worker->arena.failed || !(invocation->request = berth_request_new()))
        return fail_memory(error);
    worker->command.item[worker->command.count] = NULL;
    invocation->enforcement = (unsigned)strtoul(work_value(&worker->work, "flags"), NULL, 10);
    TRY(json_read_stored(work_value(&worker->work, "request"), &request, error));
    TRY(request_from_json(request, invocation->request, error));
    TRY(berth_request_set(invocation->request, "wait", may_wait ? "forever" : "0", error));
    invocation->quiet = true;
    TRY(load_and_compile(invocation));
    invocation->quiet = false;
    return BERTH_OK;
}

static berth_status prepare(struct worker *worker, bool may_wait)
{
    struct invocation *invocation = worker->invocation;
    const struct spool_job *job = &worker->job;
    berth_error *error = &invocation->error;
    struct number_text index = number_text(job->target.index);

    TRY(spool_connect(worker->spool, false, error));
    TRY(spool_read_work(worker->spool, job->target.submission, &worker->arena, &worker->work,
                        &worker->environment, error));
    spool_disconnect(worker->spool);
    if (!worker->work.count)
        return fail(error, BERTH_FAILED, "the job has left the spool");
    TRY(work_restore_process(&worker->work, &worker->environment, error));
    unsetenv("BERTH_ARRAY_INDEX");
    if (job->is_array &&
        (setenv("BERTH_ARRAY_INDEX", index.text, true) != 0 || setenv("PBS_ARRAYID", index.text, true) != 0))
        return fail_memory(error);
    /* The job's own environment names its ledger and its config. */
    invocation->state = invocation->config_path = NULL;
    berth_machine_free(TAKE(invocation->machine));
    berth_config_free(TAKE(invocation->config));
    return load_request(worker, may_wait);
}

/* For a job that has not run. */
static void give_up(struct worker *worker, enum outcome outcome, const char *reason)
{
    struct spool_job job = worker->job;

    job.state = JOB_STARTING;
    job.outcome = outcome;
    job.exit_status = NONE;
    job.reason = reason;
    job.log_to[0] = job.log_to[1] = NONE;
    spool_end(worker->spool, &job, NULL);
    wake_send(worker->spool, WAKE_TO_RETRY);
}

static void put_back(struct worker *worker)
{
    bool moved;

    spool_move(worker->spool, worker->job.id, JOB_QUEUED, &moved, NULL);
    wake_send(worker->spool, WAKE_TO_GO_ON);
}

static berth_status see_if_wanted(void *is_wanted, const struct spool_job *job, berth_error *error)
{
    (void)error;
    *(bool *)is_wanted = job->state == JOB_STARTING && !job->is_held;
    return BERTH_OK;
}

/* The first call tells the dispatcher that the job waits. */
static berth_status go_on_waiting(struct worker *worker, const char *reason)
{
    berth_error *error = &worker->invocation->error;

    if (!worker->has_waited) {
        TRY(spool_note_waiting(worker->spool, worker->job.id, worker->job.grant_name,
                               reason ? reason : "it waits for room", &worker->is_wanted, error));
        worker->has_waited = true;
        wake_send(worker->spool, WAKE_TO_GO_ON);
        return BERTH_OK;
    }
    worker->is_wanted = false;
    /* So as to notice if it has been deleted. */
    spool_disconnect(worker->spool);
    return spool_visit(worker->spool, SPOOL_EACH_JOB, worker->job.target, see_if_wanted, &worker->is_wanted,
                       error);
}

/* Leaves no answer if the job has been cancelled or held. */
static berth_status allocate(struct worker *worker, berth_answer **grant, int *lease)
{
    struct invocation *invocation = worker->invocation;
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = worker->job.grant_name, .job = invocation->job,
                         .flags = BERTH_JOIN_TASKS | invocation->enforcement,
                         .command = worker->command.item);
    CLEANUP(berth_wait_freep) berth_wait *wait = NULL;

    TRY(berth_ledger_submit(invocation->ledger, &allocation, &wait, &invocation->error));
    for (bool done = false; worker->is_wanted;) {
        TRY(berth_wait_step(wait, &done, grant, lease, &invocation->error));
        if (done)
            break;
        TRY(go_on_waiting(worker, berth_answer_reason(berth_wait_last_answer(wait))));
        if (worker->is_wanted)
            poll(&(struct pollfd){.fd = berth_wait_descriptor(wait), .events = POLLIN}, 1,
                 MIN(berth_wait_timeout(wait), LOOK_MS));
    }
    return BERTH_OK;
}

static bool ledger_answers(berth_ledger *ledger)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    return ledger && berth_ledger_snapshot(ledger, &snapshot, NULL) == BERTH_OK;
}

/* A ledger that is out of reach, as while berthd restarts, is no fault of the job's. */
static berth_status allocate_patiently(struct worker *worker, berth_answer **grant, int *lease)
{
    struct invocation *invocation = worker->invocation;

    for (;;) {
        berth_status status = open_ledger(invocation, BERTH_OPEN_CREATE);

        if (status == BERTH_OK) {
            berth_ledger_on_wait(invocation->ledger, NULL, NULL);
            status = allocate(worker, grant, lease);
        }
        if (status == BERTH_INVALID && invocation->ledger && worker->job.grant_name == worker->job.name) {
            /* Another user of the ledger may have the same name. */
            worker->job.grant_name = arena_printf(&worker->arena, "%s+%d", worker->job.name, (int)getpid());
            status = allocate(worker, grant, lease);
        }
        if (status != BERTH_FAILED || ledger_answers(invocation->ledger))
            return status;
        close_ledger(invocation);
        TRY(go_on_waiting(worker, invocation->error.message));
        if (!worker->is_wanted)
            return BERTH_OK;
        milliseconds_sleep(LOOK_MS);
    }
}

/* A log is only ever added to. */
static berth_status open_streams(struct worker *worker)
{
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        const char *path = work_file(&worker->arena, &worker->work, stream, worker->job.target.index);
        int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_APPEND;
        CLEANUP(closep) int file = path ? open(path, mode | O_CLOEXEC | O_NOCTTY, 0666) : -1;

        if (path && file < 0)
            return fail_errno(&worker->invocation->error, BERTH_FAILED, "cannot open %s", path);
        if (path || stream == STDERR_FILENO)
            dup2(path ? file : STDOUT_FILENO, stream);
        if (stream != STDIN_FILENO) {
            worker->job.logs[stream - 1] = path;
            worker->job.log_from[stream - 1] = path ? MAX(lseek(file, 0, SEEK_END), 0) : 0;
        }
    }
    return worker->arena.failed ? fail_memory(&worker->invocation->error) : BERTH_OK;
}

static berth_status start(struct worker *worker, const berth_answer *grant)
{
    struct invocation *invocation = worker->invocation;
    berth_status status = open_streams(worker);

    worker->job.started = berth_answer_since(grant);
    if (status == BERTH_OK)
        status = spool_start(worker->spool, &worker->job, &worker->is_wanted, &invocation->error);
    spool_disconnect(worker->spool);
    if (status != BERTH_OK || !worker->is_wanted)
        ledger_finish(invocation->ledger, grant, status == BERTH_OK ? OUTCOME_CANCELLED : OUTCOME_FAILED,
                      NONE, NONE, NULL);
    return status;
}

/* Root may have cancelled it in the ledger. */
static enum outcome why_it_never_ran(const struct worker *worker, int64_t since)
{
    struct last_end end;

    return worker->has_waited && worker->invocation->ledger &&
                   history_find_last(worker->invocation->ledger, worker->job.grant_name, &end, NULL) ==
                       BERTH_OK &&
                   end.outcome == OUTCOME_CANCELLED && end.ended >= since
               ? OUTCOME_CANCELLED
               : OUTCOME_FAILED;
}

/* It exits unless the job is to run now. */
static berth_status take_grant(struct invocation *invocation, berth_answer **grant, int *lease)
{
    struct worker *worker = invocation->context;
    int64_t since = milliseconds_now() / 1000;
    berth_status status = allocate_patiently(worker, grant, lease);
    berth_status verdict = status == BERTH_OK && *grant ? berth_answer_status(*grant) : BERTH_BUSY;

    if (verdict == BERTH_OK)
        status = start(worker, *grant);
    if (status == BERTH_OK && verdict == BERTH_OK && worker->is_wanted) {
        wake_dispatcher(invocation, worker->spool, NULL);
        return BERTH_OK;
    }
    if (status != BERTH_OK)
        give_up(worker, why_it_never_ran(worker, since), invocation->error.message);
    else if (verdict == BERTH_NEVER)
        give_up(worker, OUTCOME_FAILED, berth_answer_reason(*grant));
    else
        put_back(worker);
    _exit(EXIT_SUCCESS);
}

static void record_end(struct invocation *invocation, int exit_status)
{
    enum { TERMINATED = 128 + SIGTERM };
    struct worker *worker = invocation->context;

    end_from_history(invocation->ledger, worker->spool, worker->job, false, NULL);
    spool_disconnect(worker->spool);
    /* When the host shuts down, a new dispatcher would start jobs only for them to be killed. */
    if (exit_status == TERMINATED)
        wake_send(worker->spool, WAKE_TO_RETRY);
    else
        wake_dispatcher(invocation, worker->spool, NULL);
}

void worker_run(struct invocation *invocation, struct spool *spool, const struct spool_job *job,
                bool may_wait)
{
    struct worker worker = {invocation, spool, *job, .is_wanted = true};
    struct descriptor_path script;
    char shell[] = "/bin/sh";
    char *program[] = {shell, script.text, NULL};

    worker.job.grant_name = worker.job.name;
    setsid();
    berth_status status = prepare(&worker, may_wait);
    if (status == BERTH_OK && memory_file(work_value(&worker.work, "script"), &script) < 0)
        status = fail_errno(&invocation->error, BERTH_FAILED, "cannot start the job");
    invocation->program = program;
    invocation->context = &worker;
    invocation->on_end = record_end;
    if (status == BERTH_OK)
        supervise_job(invocation, take_grant);
    else
        give_up(&worker, OUTCOME_FAILED, invocation->error.message);
    invocation->program = NULL;
    invocation->context = NULL;
    clearenv();
    arena_free(&worker.arena);
}
