/*
 * Takes one spooled job through what berth run does. All that touches the spool happens in the supervisor.
 * The job counts as running from before its first process exists, so whatever is killed, it never runs twice
 * unasked.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "compat/transfer.h"
#include "programs/berth/queue/batch.h"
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
    int lock;      /* of `job` */
    int next_lock; /* of the job that the grant has passed to, or -1 */

    struct grant *grant;
    struct journal_file batch;
    int64_t running_since; /* on the steady clock; 0 until the tasks have started */
    int jobs_started;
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
    invocation->launcher = (enum launcher)strtoul(work_value(&worker->work, "launcher"), NULL, 10);
    invocation->fail_fast = work_value(&worker->work, "fail-fast");
    invocation->label = work_value(&worker->work, "label");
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

    TRY(spool_connect(worker->spool, false, error));
    TRY(spool_read_work(worker->spool, job->target.submission, &worker->arena, &worker->work,
                        &worker->environment, error));
    spool_disconnect(worker->spool);
    if (!worker->work.count)
        return fail(error, BERTH_FAILED, "the job has left the spool");
    TRY(work_restore_process(&worker->work, &worker->environment, error));
    unsetenv("BERTH_ARRAY_INDEX");
    if (job->is_array && !export_array_index(job->target.index))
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
    CLEANUP(berth_wait_freep) berth_wait *wait = NULL;

    invocation->enforcement |= BERTH_WAS_QUEUED;
    TRY(share_free_machine(invocation));
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = worker->job.grant_name, .job = invocation->job,
                         .flags = (invocation->launcher ? 0 : BERTH_JOIN_TASKS) | invocation->enforcement,
                         .command = worker->command.item);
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
            worker->job.grant_name = name_for_namesake(&worker->arena, worker->job.name);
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

/* The runner's own memory counts towards a limit, and a batch's time is not told apart by job. */
static bool may_run_in_batch(const struct worker *worker, const berth_answer *grant)
{
    enum { LEAST_MEMORY = 64 * MIB, LEAST_TIME_MS = 10 * 1000 };
    const struct invocation *invocation = worker->invocation;
    int64_t memory = watch_memory_limit(&grant->grant);

    return !invocation->launcher && !invocation->label && !invocation->fail_fast &&
           (!memory || memory >= LEAST_MEMORY) && (!grant->time_limit || grant->time_limit >= LEAST_TIME_MS);
}

static berth_status mark_running(struct worker *worker, berth_answer *grant)
{
    struct invocation *invocation = worker->invocation;
    berth_error *error = &invocation->error;
    int64_t size = 1;

    worker->grant = &grant->grant;
    worker->job.started = berth_answer_since(grant);
    TRY(work_open_streams(&worker->work, &worker->job, &worker->arena, error));
    if (worker->job.is_array && may_run_in_batch(worker, grant))
        TRY(spool_batch_size(worker->spool, worker->job.target.submission, &size, error));
    if (worker->job.is_array)
        journal_create(worker->spool, &worker->job, invocation->ledger, grant->grant.token, (int)size,
                       &worker->batch);
    struct journal *journal = worker->batch.journal;
    if (journal && grant->time_limit)
        grant->time_limit += BATCH_CLOSES_MS;
    return spool_start(worker->spool, &worker->job, journal ? &journal->batch : NULL, &worker->is_wanted,
                       error);
}

static berth_status start(struct worker *worker, berth_answer *grant)
{
    berth_status status = mark_running(worker, grant);
    enum outcome outcome = status == BERTH_OK ? OUTCOME_CANCELLED : OUTCOME_FAILED;

    spool_disconnect(worker->spool);
    if (status == BERTH_OK && worker->is_wanted)
        return BERTH_OK;
    ledger_finish(worker->invocation->ledger, grant, job_end_of(NULL, NULL, REPORTER_OWNER, outcome), NULL);
    if (worker->batch.journal)
        journal_remove(worker->spool, worker->job.id);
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

static void run_task(struct supervised_job *job)
{
    const struct worker *worker = job->invocation->context;

    if (worker->batch.journal)
        runner_run(worker->batch.journal, &worker->work, &worker->job, job->invocation->program);
}

/* The next job is locked before the spool shows it as running by itself. On failure the dispatcher takes
 * over. */
static void dissolve(struct worker *worker, struct supervised_job *job)
{
    struct journal *journal = worker->batch.journal;
    int count = worker->jobs_started = batch_close(journal);

    if (count > 1)
        worker->next_lock = queue_lock(worker->spool, journal->batch.job[count - 1].id);
    if (batch_dissolve(worker->invocation->ledger, worker->spool, journal, &worker->job, &worker->arena,
                       NULL) != BERTH_OK)
        worker->job.id = 0;
    for (int i = 0; i < count - 1; i++)
        job->others_cpu_time += journal->entry[i].cpu_time;
    worker->grant->name = worker->job.grant_name;
    snprintf(job->tasks->record.name, sizeof job->tasks->record.name, "%s", worker->job.grant_name);
    spool_disconnect(worker->spool);
    journal_close(&worker->batch);
    if (count > 1 || !worker->job.id)
        queue_unlock(worker->lock);
    if (job->tasks->running)
        wake_send(worker->spool, WAKE_TO_RETRY);
}

/* A batch grows by steps, so that a few quick jobs do not put much of a slow array out of order. */
static int next_batch_size(const struct worker *worker)
{
    enum { SHORT_MS = 40, GROWTH = 4 };
    int64_t taken = MAX(milliseconds_steady() - worker->running_since, 1);
    int64_t count = MAX(worker->jobs_started, 1);

    return taken > count * SHORT_MS ? 1 : (int)MIN(MIN(count * GROWTH, count * BATCH_MS / taken), MAX_BATCH);
}

static int check(struct supervised_job *job, struct checks *checks)
{
    struct worker *worker = job->invocation->context;

    if (!worker->running_since)
        worker->running_since = milliseconds_steady();
    int64_t left = worker->running_since + BATCH_CLOSES_MS - milliseconds_steady();
    if (worker->batch.journal && job->tasks->running && left > 0)
        return (int)left;
    if (worker->batch.journal) {
        dissolve(worker, job);
        const char *log = worker->job.logs[worker->job.logs[1] ? 1 : 0];
        closep(&checks->error_stream);
        checks->error_stream = log ? open(log, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    }
    if (worker->job.is_array && !job->tasks->running && !worker->job.next_batch_size)
        worker->job.next_batch_size = next_batch_size(worker);
    return -1;
}

static void record_end(struct invocation *invocation, int exit_status)
{
    enum { TERMINATED = 128 + SIGTERM };
    struct worker *worker = invocation->context;

    /* The tasks could not be started. */
    if (worker->batch.journal)
        batch_dissolve(invocation->ledger, worker->spool, worker->batch.journal, &worker->job, &worker->arena,
                       NULL);
    end_from_history(invocation->ledger, worker->spool, worker->job, false, NULL);
    spool_disconnect(worker->spool);
    /* When the host shuts down, a new dispatcher would start jobs only for them to be killed. */
    if (exit_status == TERMINATED)
        wake_send(worker->spool, WAKE_TO_RETRY);
    else
        wake_dispatcher(invocation, worker->spool, NULL);
}

void worker_run(struct invocation *invocation, struct spool *spool, const struct spool_job *job, int lock,
                bool may_wait)
{
    static const struct job_hooks hooks = {run_task, check, record_end};
    struct worker worker = {
        invocation, spool, *job, .is_wanted = true, .lock = lock, .next_lock = -1, .batch.descriptor = -1};

    worker.job.grant_name = worker.job.name;
    setsid();
    berth_status status = prepare(&worker, may_wait);
    invocation->program = (char **)worker.command.item;
    invocation->context = &worker;
    if (status == BERTH_OK && work_value(&worker.work, "script"))
        status = use_script(invocation, work_value(&worker.work, "script"));
    if (status == BERTH_OK)
        supervise_job(invocation, take_grant, &hooks);
    else
        give_up(&worker, OUTCOME_FAILED, invocation->error.message);
    invocation->program = NULL;
    invocation->context = NULL;
    clearenv();
    arena_free(&worker.arena);
}
