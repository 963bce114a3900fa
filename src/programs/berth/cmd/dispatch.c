/* berth dispatch: starts the caller's queued jobs as their turns come. queue/queue.h tells how the parts fit.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "programs/berth/queue/batch.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"
#include "util/hash.h"

/* Nothing tells of a worker that was killed, or of room that another user's job has left. */
enum { LOOK_MS = 1000, RETRY_MS = 5000, MAX_REFUSED = 64 };

struct dispatcher {
    struct invocation *invocation;
    struct spool spool;
    int lock, fifo;
    int64_t next_recovery, next_retry; /* on the steady clock */
    /* The hashes of the requests that have found no room since the last change. */
    uint64_t refused[MAX_REFUSED];
    int refused_count;
    bool is_replaced;
};

static void dispatcher_free(struct dispatcher *dispatcher)
{
    spool_close(&dispatcher->spool);
    closep(&dispatcher->fifo);
    closep(&dispatcher->lock);
}

/* A job whose berth processes were killed may run on, and then keeps its grant. */
static berth_status recover_running(struct dispatcher *dispatcher, const struct spool_job *job)
{
    struct invocation *invocation = dispatcher->invocation;
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    if (!invocation->ledger)
        TRY(open_ledger(invocation, 0));
    bool has_journal = job->is_array && batch_is_abandoned(&dispatcher->spool, job);
    if (job->is_array)
        TRY(batch_recover(invocation->ledger, &dispatcher->spool, job, &invocation->error));
    /* The next look finds the job that has the grant now. */
    if (has_journal)
        return BERTH_OK;
    TRY(berth_ledger_snapshot(invocation->ledger, &snapshot, &invocation->error));
    const struct grant *grant = snapshot_find(snapshot, job->grant_name);
    if (grant && grant->created == job->started)
        return BERTH_OK;
    return end_from_history(invocation->ledger, &dispatcher->spool, *job, true, &invocation->error);
}

/* Deals with the jobs that have no worker. What fails is tried again next time. */
static berth_status recover(struct dispatcher *dispatcher)
{
    CLEANUP(job_list_free) struct job_list active = {0};
    CLEANUP(job_list_free) struct job_list now = {0};
    berth_error *error = &dispatcher->invocation->error;
    bool moved;

    TRY(job_list_read(&dispatcher->spool, SPOOL_ACTIVE, (struct spool_target){0}, &active, error));
    for (int i = 0; i < active.count; i++) {
        CLEANUP(closep) int lock = queue_lock(&dispatcher->spool, active.item[i].id);

        if (lock < 0 &&
            !(active.item[i].state == JOB_RUNNING && batch_is_abandoned(&dispatcher->spool, &active.item[i])))
            continue;
        /* Its worker may have moved it on before it exited. */
        TRY(job_list_read(&dispatcher->spool, SPOOL_EACH_JOB, active.item[i].target, &now, error));
        if (now.count && now.item->state == JOB_STARTING)
            TRY(spool_move(&dispatcher->spool, now.item->id, JOB_QUEUED, &moved, error));
        else if (now.count && now.item->state == JOB_RUNNING)
            recover_running(dispatcher, now.item);
    }
    return BERTH_OK;
}

/* Notes the job's request as refused, and tells whether that is news. */
static berth_status note_refused(struct dispatcher *dispatcher, const struct spool_job *job, bool *is_new)
{
    CLEANUP(arena_free) struct arena arena = {0};
    struct strings work;
    struct strings environment;

    TRY(spool_read_work(&dispatcher->spool, job->target.submission, &arena, &work, &environment,
                        &dispatcher->invocation->error));
    const char *request = work.count ? work_value(&work, "request") : "";
    uint64_t hash = hash_bytes(HASH_START, request, strlen(request));
    *is_new = dispatcher->refused_count < MAX_REFUSED;
    for (int i = 0; i < dispatcher->refused_count; i++)
        *is_new &= dispatcher->refused[i] != hash;
    if (*is_new)
        dispatcher->refused[dispatcher->refused_count++] = hash;
    return BERTH_OK;
}

struct pass {
    bool has_work;
    bool is_worker; /* whether this is not the dispatcher any more, and its job is over */
    int timeout;
};

static berth_status start_worker(struct dispatcher *dispatcher, const struct spool_job *job, bool may_wait,
                                 struct pass *pass)
{
    enum { SOON_MS = 10 };
    struct spool *spool = &dispatcher->spool;
    CLEANUP(closep) int lock = queue_lock(spool, job->id);
    bool moved = false;

    /* The worker of an earlier try may not have exited yet. */
    if (lock >= 0)
        TRY(spool_move(spool, job->id, JOB_STARTING, &moved, &dispatcher->invocation->error));
    if (!moved) {
        dispatcher->refused_count = 0;
        pass->timeout = SOON_MS;
        return BERTH_OK;
    }
    spool_disconnect(spool);
    pass->is_worker = fork() == 0;
    if (pass->is_worker) {
        close(take_descriptor(&dispatcher->fifo));
        close(take_descriptor(&dispatcher->lock));
        worker_run(dispatcher->invocation, spool, job, lock, may_wait);
    }
    return BERTH_OK;
}

/* Starts one worker at most, and none before the last has a grant or has found no room. So jobs start in
 * order. */
static berth_status start_next(struct dispatcher *dispatcher, struct pass *pass)
{
    CLEANUP(job_list_free) struct job_list active = {0};
    CLEANUP(job_list_free) struct job_list ready = {0};
    berth_error *error = &dispatcher->invocation->error;
    bool one_waits = false;
    bool is_new;

    TRY(job_list_read(&dispatcher->spool, SPOOL_ACTIVE, (struct spool_target){0}, &active, error));
    pass->has_work |= active.count > 0;
    for (int i = 0; i < active.count; i++) {
        if (active.item[i].state != JOB_STARTING)
            continue;
        if (!active.item[i].reason)
            return BERTH_OK;
        one_waits = true;
        TRY(note_refused(dispatcher, &active.item[i], &is_new));
    }
    TRY(job_list_read(&dispatcher->spool, SPOOL_READY, (struct spool_target){0}, &ready, error));
    pass->has_work |= ready.count > 0;
    for (int i = 0; i < ready.count; i++) {
        if (one_waits)
            TRY(note_refused(dispatcher, &ready.item[i], &is_new));
        if (!one_waits || is_new)
            return start_worker(dispatcher, &ready.item[i], !one_waits, pass);
    }
    return BERTH_OK;
}

static berth_status make_pass(struct dispatcher *dispatcher, struct pass *pass)
{
    int64_t now = milliseconds_steady();
    int64_t next_time;

    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    if (now >= dispatcher->next_recovery) {
        dispatcher->next_recovery = now + LOOK_MS;
        spool_disconnect(&dispatcher->spool);
        berth_status status = recover(dispatcher);
        close_ledger(dispatcher->invocation);
        TRY(status);
    }
    if (now >= dispatcher->next_retry) {
        dispatcher->next_retry = now + RETRY_MS;
        dispatcher->refused_count = 0;
    }
    TRY(spool_apply_times(&dispatcher->spool, &next_time, &dispatcher->invocation->error));
    pass->has_work = next_time != FOREVER;
    pass->timeout = (int)MAX(MIN(next_time - milliseconds_now(), LOOK_MS), 0);
    return start_next(dispatcher, pass);
}

static void sleep_until_woken(struct dispatcher *dispatcher, int timeout)
{
    char wakes[256];

    poll(&(struct pollfd){.fd = dispatcher->fifo, .events = POLLIN}, 1, timeout);
    for (ssize_t count; (count = read(dispatcher->fifo, wakes, sizeof wakes)) > 0;) {
        if (memchr(wakes, WAKE_TO_RETRY, (size_t)count))
            dispatcher->refused_count = 0;
        dispatcher->is_replaced |= memchr(wakes, WAKE_TO_QUIT, (size_t)count) != NULL;
    }
}

static berth_status listen_for_wakes(struct dispatcher *dispatcher)
{
    const struct queue_path path = wake_path(&dispatcher->spool);

    closep(&dispatcher->fifo);
    mkfifo(path.text, 0600);
    dispatcher->fifo = open(path.text, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return dispatcher->fifo >= 0
               ? BERTH_OK
               : fail_errno(&dispatcher->invocation->error, BERTH_FAILED, "cannot open %s", path.text);
}

/* It removes the FIFO before its last look. So a job is either seen, or its submitter finds nobody to wake.
 */
static berth_status serve(struct dispatcher *dispatcher)
{
    for (bool is_leaving = false; !dispatcher->is_replaced;) {
        struct pass pass = {0};
        berth_status status = make_pass(dispatcher, &pass);

        if (pass.is_worker || (status == BERTH_OK && !pass.has_work && is_leaving))
            return BERTH_OK;
        if (is_leaving)
            TRY(listen_for_wakes(dispatcher));
        TRY(status);
        is_leaving = !pass.has_work;
        if (is_leaving)
            unlink(wake_path(&dispatcher->spool).text);
        else
            sleep_until_woken(dispatcher, pass.timeout);
    }
    return BERTH_OK;
}

/* Leaves the lock at -1 if another dispatcher is at work. One that is about to exit has it, and does not
 * listen. */
static berth_status take_over(struct dispatcher *dispatcher)
{
    enum { PAUSE_MS = 2, PATIENCE_MS = 10000 };
    bool has_asked = false;

    for (int64_t end = milliseconds_steady() + PATIENCE_MS; milliseconds_steady() < end;
         milliseconds_sleep(PAUSE_MS)) {
        if ((dispatcher->lock = queue_lock(&dispatcher->spool, DISPATCHER_LOCK)) >= 0)
            return listen_for_wakes(dispatcher);
        /* One that was asked to quit may still have its end of the FIFO, though it reads no more. */
        if (!has_asked && dispatcher_is_more_limited(&dispatcher->spool))
            has_asked = wake_send(&dispatcher->spool, WAKE_TO_QUIT);
        else if (!has_asked && wake_send(&dispatcher->spool, WAKE_TO_RETRY))
            return BERTH_OK;
    }
    /* Then a third has taken over. */
    if (has_asked && wake_send(&dispatcher->spool, WAKE_TO_RETRY))
        return BERTH_OK;
    return fail(&dispatcher->invocation->error, BERTH_FAILED, "cannot take the lock in %s",
                spool_folder(&dispatcher->spool));
}

/* The jobs inherit from this process, and must get nothing of whoever happened to start it. */
static void reset_process(struct invocation *invocation)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    export_settings(invocation);
    invocation->state = invocation->config_path = NULL;
    leave_working_folder();
    /* A job's keeper that inherits this process knows by the name that it is no part of the job. */
    prctl(PR_SET_NAME, KEEPER_NAME);
}

static int dispatch(struct invocation *invocation)
{
    CLEANUP(dispatcher_free) struct dispatcher dispatcher = {invocation, .lock = -1, .fifo = -1};

    invocation->has_resumed_queue = true;
    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, open_queue(invocation, &dispatcher.spool));
    if (!dispatcher.spool.file.db)
        return EXIT_SUCCESS;
    spool_disconnect(&dispatcher.spool);
    close_ledger(invocation);
    TRY_OR_REPORT(invocation, take_over(&dispatcher));
    if (dispatcher.lock < 0)
        return EXIT_SUCCESS;
    reset_process(invocation);
    if (invocation->detach && daemon(true, true) != 0)
        return report_failure(invocation, fail_errno(&invocation->error, BERTH_FAILED, "cannot detach"));
    if (invocation->detach)
        detach_from_caller();
    dispatcher_sign(dispatcher.lock);
    TRY_OR_REPORT(invocation, serve(&dispatcher));
    return EXIT_SUCCESS;
}

const struct command dispatch_command = {
    .name = "dispatch",
    .summary = "start your queued jobs as their turns come",
    .usage = "[OPTIONS]",
    .description =
        "Runs until none of your jobs on this host is left, or all are held. Other commands start it when it "
        "is\n"
        "needed. The user unit berth-queue.service runs it, so that the queue goes on after a reboot by "
        "itself.",
    .examples = "  berth dispatch --detach\n",
    .takes = TAKES_STATE | TAKES_DETACH | WITHOUT_JSON,
    .run = dispatch,
};
