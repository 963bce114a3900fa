/*
 * The supervisor: takes the grant, starts the tasks, waits for all of the job's processes, and releases the
 * grant. Begin at supervisor_run(), at
 * the end.
 *
 * Each task has to get each signal once. A signal to the process group, such as Ctrl-C, reaches the tasks
 * directly; a signal to the proxy alone has to be forwarded. The proxy cannot tell the two apart, so it
 * reports every signal here. The supervisor is in the same group: if it has had the same signal from the
 * same sender, so have the tasks.
 */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

struct supervisor {
    struct supervised_job *job;
    int signals;
    int timer;       /* of the time limit, or -1 */
    int64_t expires; /* of the grant, when the timer was set */
    struct checks checks;
    bool has_children; /* that are the job's */
    bool proxy_stopped;
    bool is_interrupted; /* whether the caller has asked the job to end */
    /* Signals that reached this process too, and so were sent to the whole group. */
    int seen[NSIG];
    pid_t seen_from[NSIG];
};

/*
 * Tells the proxy to stop once all tasks have stopped, and to continue when one has. `signal` is what has
 * just stopped a task, or 0. For a task that continued and stopped again, waitpid() reports only the new
 * stop.
 */
static void mirror_stop(struct supervisor *supervisor, int signal)
{
    const struct task_table *tasks = supervisor->job->tasks;
    bool stopped = tasks->running && tasks->stopped == tasks->running;

    if ((stopped == supervisor->proxy_stopped && !(stopped && signal)) || getppid() != supervisor->job->proxy)
        return;
    supervisor->proxy_stopped = stopped;
    message_send(supervisor->job, (struct message){stopped ? MESSAGE_STOPPED : MESSAGE_CONTINUED,
                                                   signal ? signal : SIGSTOP, 0});
    /* A needless SIGCONT would cancel a Ctrl-Z that the proxy has yet to read. */
    if (!stopped && tasks->proxy_stopping)
        kill(supervisor->job->proxy, SIGCONT);
}

/* A rank that was ended along with all the others is not to blame. Under MPI, the only task is mpirun. */
static void note_failure(struct supervisor *supervisor, struct rank_failure failure)
{
    const struct invocation *invocation = supervisor->job->invocation;
    const struct checks *checks = &supervisor->checks;
    bool is_alone = !checks->outcome && !supervisor->is_interrupted;

    if (invocation->fail_fast && invocation->launcher != LAUNCH_MPI)
        launch_note_failure(&supervisor->job->launch, failure, checks->grant->name,
                            is_alone ? checks->error_stream : -1);
}

static void reap(struct supervisor *supervisor)
{
    int stop_signal = 0;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0) {
        int task = tasks_record_status(supervisor->job->tasks, pid, status);

        if (task != NONE && WIFSTOPPED(status))
            stop_signal = WSTOPSIG(status);
        else if (task != NONE && !WIFCONTINUED(status) && status)
            note_failure(supervisor, (struct rank_failure){task, status});
    }
    supervisor->has_children = pid == 0 && (supervisor->job->tasks->running || !children_are_independent());
    mirror_stop(supervisor, stop_signal);
}

/* In the kernel, SIGCONT cancels the stop signals that are pending, and each of them cancels SIGCONT. */
static bool cancel_opposites(struct supervisor *supervisor, int signal)
{
    static const int stops[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    bool cancelled = false;

    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++) {
        int opposite = signal == SIGCONT ? stops[i] : SIGCONT;

        if (signal != SIGCONT && signal != stops[i])
            continue;
        cancelled |= supervisor->seen[opposite] > 0;
        supervisor->seen[opposite] = 0;
    }
    return cancelled;
}

static void read_signals(struct supervisor *supervisor)
{
    struct signalfd_siginfo info;

    while (read(supervisor->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;

        if (signal == CHANGE_SIGNAL)
            follow_alert(&supervisor->checks);
        if ((pid_t)info.ssi_pid == supervisor->job->proxy)
            continue;
        cancel_opposites(supervisor, signal);
        supervisor->is_interrupted |= signal_interrupts(signal);
        /* Real-time signals queue, and the others merge. */
        supervisor->seen[signal] = signal >= SIGRTMIN ? supervisor->seen[signal] + 1 : 1;
        supervisor->seen_from[signal] = (pid_t)info.ssi_pid;
    }
}

/*
 * Forwards a signal that the proxy has reported. The kernel signals a group's newest member first, so a
 * signal to the group is pending here before the proxy can report it.
 */
static void read_message(struct supervisor *supervisor)
{
    struct supervised_job *job = supervisor->job;
    struct message message;

    if (recv(job->channel, &message, sizeof message, MSG_DONTWAIT) != sizeof message) {
        close(job->channel);
        job->channel = -1;
        return;
    }
    read_signals(supervisor);
    supervisor->is_interrupted |= signal_interrupts(message.signal);
    bool to_group =
        supervisor->seen[message.signal] && supervisor->seen_from[message.signal] == message.sender;
    supervisor->seen[message.signal] = to_group ? supervisor->seen[message.signal] - 1 : 0;
    /* After fg and a quick Ctrl-Z, the report of SIGCONT can come when SIGTSTP has cancelled it here. */
    if (!to_group && cancel_opposites(supervisor, message.signal))
        return;
    /*
     * A signal from the terminal (sender 0) is only for its foreground group, so a task that has left the
     * group does not get it. The exception is a proxy that leads the group: without berth, a command such as
     * timeout would have been the leader, and making a group of its own would have changed nothing.
     */
    if (!to_group || message.sender || getpgrp() == job->proxy)
        tasks_signal(job->tasks, message.signal, to_group);
}

static bool start_timer(struct supervisor *supervisor, int64_t limit)
{
    struct itimerspec once = {.it_value = {.tv_sec = limit / 1000, .tv_nsec = limit % 1000 * 1000000}};

    if (limit < 0)
        return true;
    message_send(supervisor->job, (struct message){.kind = MESSAGE_TIMED});
    supervisor->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    return supervisor->timer >= 0 && timerfd_settime(supervisor->timer, 0, &once, NULL) == 0;
}

/* Returns whether the time limit has been changed. */
static bool follow_time_limit(struct supervisor *supervisor)
{
    int64_t expires = supervisor->checks.grant->expires;

    if (expires == supervisor->expires || supervisor->checks.outcome)
        return false;
    supervisor->expires = expires;
    closep(&supervisor->timer);
    supervisor->timer = -1;
    start_timer(supervisor, expires ? MAX(expires * 1000 - milliseconds_now(), 1) : NONE);
    return true;
}

static void enforce_time_limit(struct supervisor *supervisor)
{
    follow_grant(&supervisor->checks);
    if (follow_time_limit(supervisor))
        return;
    close(take_descriptor(&supervisor->timer));
    checks_end_for_time(&supervisor->checks);
}

/* Of two timeouts of poll(). */
static int sooner(int one, int other)
{
    return one < 0 || (other >= 0 && other < one) ? other : one;
}

static int run_launch(struct supervisor *supervisor)
{
    const struct checks *checks = &supervisor->checks;

    return launch_run(&supervisor->job->launch, checks->roots, checks->grant->name, checks->error_stream);
}

static int run_hook(struct supervisor *supervisor)
{
    struct supervised_job *job = supervisor->job;

    return job->hooks ? job->hooks->check(job, &supervisor->checks) : -1;
}

/* Waits for `timeout` milliseconds at most, unless that is -1. */
static void handle_events(struct supervisor *supervisor, int timeout)
{
    struct launch *launch = &supervisor->job->launch;

    timeout = sooner(timeout, run_hook(supervisor));
    timeout = sooner(timeout, checks_run(&supervisor->checks));
    follow_time_limit(supervisor);
    struct pollfd sources[] = {{.fd = supervisor->signals, .events = POLLIN},
                               {.fd = supervisor->job->channel, .events = POLLIN},
                               {.fd = supervisor->timer, .events = POLLIN},
                               {.fd = launch->relay_link, .events = POLLIN},
                               {.fd = launch->failures[0], .events = POLLIN}};
    poll(sources, LENGTH(sources), sooner(timeout, run_launch(supervisor)));
    if (sources[3].revents)
        close(take_descriptor(&launch->relay_link));
    read_signals(supervisor);
    if (sources[1].revents)
        read_message(supervisor);
    if (sources[2].revents)
        enforce_time_limit(supervisor);
    reap(supervisor);
}

static void wait_for_tasks(struct supervisor *supervisor)
{
    struct supervised_job *job = supervisor->job;

    for (reap(supervisor); job->tasks->running && supervisor->has_children;)
        handle_events(supervisor, -1);
    run_hook(supervisor);
    run_launch(supervisor);
    if (job->launch.failure.rank == NONE)
        return;
    while (supervisor->has_children)
        handle_events(supervisor, -1);
    job->tasks->exit_status = exit_status_of_wait(job->launch.failure.wait_status);
}

static void wait_for_labelled_output(struct supervisor *supervisor)
{
    const struct launch *launch = &supervisor->job->launch;

    if (launch->relay_link >= 0)
        shutdown(launch->relay_link, SHUT_WR);
    while (launch->relay_link >= 0)
        handle_events(supervisor, -1);
}

/*
 * A helper process, such as MPI's, often ends a moment after the command. If the proxy exited first, the
 * caller's next job would find the grant still held.
 */
static void wait_for_exiting_helpers(struct supervisor *supervisor)
{
    enum { PATIENCE_MS = 250 };
    int64_t end = milliseconds_steady() + PATIENCE_MS;

    for (int64_t left = PATIENCE_MS; supervisor->has_children && left > 0; left = end - milliseconds_steady())
        handle_events(supervisor, (int)left);
}

/* The tasks have ended, but processes that they started still use the grant. The proxy exits now. */
static void wait_for_orphans(struct supervisor *supervisor)
{
    setsid();
    closep(&supervisor->checks.error_stream);
    supervisor->checks.error_stream = -1;
    message_send(supervisor->job, (struct message){.kind = MESSAGE_ENDED});
    while (supervisor->has_children)
        handle_events(supervisor, -1);
}

/* Commands that have joined one grant share its limits, so each keeper counts the processes of all. */
static int run_tasks(struct supervised_job *job, berth_answer *grant, int lease, enum outcome *outcome)
{
    struct supervisor supervisor = {
        .job = job, .signals = block_signals_to_fd(), .timer = -1, .expires = grant->grant.expires};
    struct checks *checks = &supervisor.checks;

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (supervisor.signals < 0 || !start_timer(&supervisor, berth_answer_time_limit(grant))) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    TRY_OR_REPORT(job->invocation, launch_prepare(&job->launch, job->invocation, &grant->grant));
    if (!tasks_start(job, grant, lease))
        return EXIT_FAILURE;
    /* The descendants of mpirun may be of any task. */
    size_t known_tasks = job->invocation->launcher == LAUNCH_MPI ? 0 : job->tasks->count;
    *checks = (struct checks){job->invocation->ledger,
                              &grant->grant,
                              {job->tasks->pids, known_tasks, grant->joined ? &grant->grant : NULL},
                              .error_stream = -1,
                              .has_user_scope = job->has_user_scope};
    if (berth_answer_time_limit(grant) >= 0 || watch_memory_limit(&grant->grant) ||
        job->invocation->fail_fast)
        checks->error_stream = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    checks_start(checks);
    become_keeper(job->invocation->arguments);
    detach_from_caller();
    leave_working_folder();
    wait_for_tasks(&supervisor);
    checks_explain_exit(checks, job->tasks->exit_status);
    wait_for_exiting_helpers(&supervisor);
    wait_for_labelled_output(&supervisor);
    if (supervisor.has_children)
        wait_for_orphans(&supervisor);
    *outcome = checks->outcome;
    checks_free(checks);
    closep(&checks->error_stream);
    return job->tasks->exit_status;
}

/*
 * Jobs that were submitted from a user's scope cannot go back to the session, and the user's manager would
 * end with the session's last process. So the supervisor stays there for as long as they run.
 */
static void outlast_submitted_jobs(struct supervised_job *job)
{
    if (waitpid(-1, NULL, WNOHANG) < 0)
        return;
    setsid();
    message_send(job, (struct message){.kind = MESSAGE_ENDED});
    while (wait(NULL) > 0)
        continue;
}

/*
 * Until there are tasks, Ctrl-C kills the supervisor, and the ledger cleans up as after any crash. Stop
 * signals stay blocked: they would stop the supervisor without the proxy, and perhaps with the ledger locked.
 */
static void unblock_fatal_signals(const struct supervised_job *job)
{
    sigset_t mask = job->mask;

    sigaddset(&mask, SIGTSTP);
    sigaddset(&mask, SIGTTIN);
    sigaddset(&mask, SIGTTOU);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* The peak is the largest resident size of any reaped child. Should this fail, the next process to use the
 * ledger finds the job gone. */
static void report_end(const struct supervised_job *job, const berth_answer *grant, enum outcome outcome,
                       int exit_status)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_CHILDREN, &usage);
    ledger_finish(job->invocation->ledger, grant,
                  (struct job_end){.outcome = outcome,
                                   .exit_status = exit_status,
                                   .peak_memory = (int64_t)usage.ru_maxrss * KIB,
                                   .cpu_time = MAX(cpu_time_of(&usage) - job->others_cpu_time, 0)},
                  NULL);
}

int supervisor_run(struct supervised_job *job)
{
    struct invocation *invocation = job->invocation;
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
    enum outcome outcome = OUTCOME_UNKNOWN;
    int lease = -1;

    invocation->record = &job->tasks->record;
    unblock_fatal_signals(job);
    /* If the proxy dies while the request waits, the caller no longer wants the job. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != job->proxy)
        return EXIT_FAILURE;
    berth_status status = job->source(invocation, &grant, &lease);
    prctl(PR_SET_PDEATHSIG, 0);
    if (status != BERTH_OK)
        return report_failure(invocation, status);
    if (berth_answer_status(grant) != BERTH_OK)
        return report_answer(invocation, grant);
    job_record_set(invocation->record, grant);
    int exit_status = report_answer(invocation, grant);
    await_room(invocation, grant);
    if (exit_status == EXIT_SUCCESS)
        exit_status = fflush(stdout) == 0 ? run_tasks(job, grant, lease, &outcome) : EXIT_FAILURE;
    if (job->launch.program)
        launch_free(&job->launch);
    report_end(job, grant, outcome, exit_status);
    invocation->record->granted = false;
    if (job->hooks)
        job->hooks->on_end(invocation, exit_status);
    if (job->has_user_scope) {
        closep(&lease);
        close_ledger(invocation);
        outlast_submitted_jobs(job);
    }
    return exit_status;
}
