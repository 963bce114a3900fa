/*
 * The supervisor: takes the grant, starts the tasks, waits for all of the job's processes, and releases the
 * grant. Where no cgroup holds the job to its grant, it has host/watch/ do so. Begin at supervisor_run(), at
 * the end.
 *
 * Each task has to get each signal once. A signal to the process group, such as Ctrl-C, reaches the tasks
 * directly; a signal to the proxy alone has to be forwarded. The proxy cannot tell the two apart, so it
 * reports every signal here. The supervisor is in the same group: if it has had the same signal from the
 * same sender, so have the tasks.
 */
#include <dirent.h>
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

#include "host/watch/watch.h"
#include "model/alloc/answer.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

struct supervisor {
    struct supervised_job *job;
    const berth_answer *grant;
    int signals;
    int timer;        /* of the time limit, or -1 */
    int error_stream; /* a copy of standard error, to report a limit; or -1 */
    struct watch watch;
    int64_t next_check; /* of the watch, on the steady clock */
    bool has_children;
    bool proxy_stopped;
    /* Signals that reached this process too, and so were sent to the whole group. */
    int seen[NSIG];
    pid_t seen_from[NSIG];
};

/*
 * Otherwise `pkill -f berth` or `pkill -f app` would match both the proxy and the supervisor, and so look
 * like a signal to the whole group.
 */
static void set_process_name(char **arguments)
{
    static const char name[] = KEEPER_NAME;
    size_t room = strlen(arguments[0]);

    for (char **argument = arguments; *argument; argument++)
        memset(*argument, 0, strlen(*argument));
    memcpy(arguments[0], name, room < strlen(name) ? room : strlen(name));
    prctl(PR_SET_NAME, name);
}

/*
 * Closes what was inherited from the caller, so that a reader of the job's output does not wait for the
 * supervisor. The supervisor's own descriptors are those that close on exec.
 */
static void detach_from_caller(void)
{
    DIR *descriptors = opendir("/proc/self/fd");

    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);

        if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0)
            close(descriptor);
    }
    if (descriptors)
        closedir(descriptors);
    detach_streams();
    if (chdir("/") != 0)
        return; /* it then only keeps a mount busy */
}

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

static void reap(struct supervisor *supervisor)
{
    int stop_signal = 0;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0)
        if (tasks_record_status(supervisor->job->tasks, pid, status) && WIFSTOPPED(status))
            stop_signal = WSTOPSIG(status);
    supervisor->has_children = pid == 0;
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

        if ((pid_t)info.ssi_pid == supervisor->job->proxy)
            continue;
        cancel_opposites(supervisor, signal);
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

static void enforce_time_limit(struct supervisor *supervisor)
{
    const char *name = berth_answer_name(supervisor->grant);
    bool cancelled;

    close(supervisor->timer);
    supervisor->timer = -1;
    dprintf(supervisor->error_stream, "berth: %s has reached its time limit\n", name);
    /* The limit has to hold even if the ledger is out of reach. */
    if (berth_ledger_cancel(supervisor->job->invocation->ledger, name, &cancelled, NULL) != BERTH_OK ||
        !cancelled)
        tasks_signal(supervisor->job->tasks, SIGKILL, false);
}

/* Returns the milliseconds until the next check, or -1 if there is none. */
static int enforce_grant(struct supervisor *supervisor)
{
    struct watch *watch = &supervisor->watch;
    const struct task_table *tasks = supervisor->job->tasks;
    int64_t remaining = supervisor->next_check - milliseconds_steady();
    bool was_over = watch->over_limit;

    if (!watch_is_needed(watch->grant))
        return -1;
    if (remaining > 0)
        return (int)remaining;
    watch_check(watch, tasks->pids, tasks->count);
    if (watch->over_limit)
        watch_kill_job();
    if (watch->over_limit && !was_over)
        dprintf(supervisor->error_stream, "berth: %s is out of memory: it used %s, and its limit is %s\n",
                watch->grant->name, size_rounded(watch->used).text,
                size_rounded(watch_memory_limit(watch->grant)).text);
    supervisor->next_check = milliseconds_steady() + WATCH_INTERVAL_MS;
    return WATCH_INTERVAL_MS;
}

/* Waits for `timeout` milliseconds at most, unless that is -1. */
static void handle_events(struct supervisor *supervisor, int timeout)
{
    struct pollfd sources[] = {{.fd = supervisor->signals, .events = POLLIN},
                               {.fd = supervisor->job->channel, .events = POLLIN},
                               {.fd = supervisor->timer, .events = POLLIN}};
    int until_check = enforce_grant(supervisor);

    poll(sources, 3, timeout < 0 || (until_check >= 0 && until_check < timeout) ? until_check : timeout);
    read_signals(supervisor);
    if (sources[1].revents)
        read_message(supervisor);
    if (sources[2].revents)
        enforce_time_limit(supervisor);
    reap(supervisor);
}

static void wait_for_tasks(struct supervisor *supervisor)
{
    for (reap(supervisor); supervisor->job->tasks->running && supervisor->has_children;)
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
    if (supervisor->error_stream >= 0)
        close(supervisor->error_stream);
    supervisor->error_stream = -1;
    message_send(supervisor->job, (struct message){.kind = MESSAGE_ENDED});
    while (supervisor->has_children)
        handle_events(supervisor, -1);
}

static bool start_timer(struct supervisor *supervisor)
{
    int64_t limit = berth_answer_time_limit(supervisor->grant);
    struct itimerspec once = {.it_value = {.tv_sec = limit / 1000, .tv_nsec = limit % 1000 * 1000000}};

    if (limit < 0)
        return true;
    supervisor->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    return supervisor->timer >= 0 && timerfd_settime(supervisor->timer, 0, &once, NULL) == 0;
}

static int run_tasks(struct supervised_job *job, const berth_answer *grant, int lease)
{
    struct supervisor supervisor = {.job = job,
                                    .grant = grant,
                                    .signals = block_signals_to_fd(),
                                    .timer = -1,
                                    .error_stream = -1,
                                    .watch = {.grant = &grant->grant}};

    if (berth_answer_time_limit(grant) >= 0 || watch_memory_limit(&grant->grant))
        supervisor.error_stream = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (supervisor.signals < 0 || !start_timer(&supervisor)) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    if (!tasks_start(job, grant, lease))
        return EXIT_FAILURE;
    set_process_name(job->invocation->arguments);
    detach_from_caller();
    supervisor.next_check = milliseconds_steady() + WATCH_INTERVAL_MS;
    wait_for_tasks(&supervisor);
    wait_for_exiting_helpers(&supervisor);
    if (supervisor.has_children)
        wait_for_orphans(&supervisor);
    watch_free(&supervisor.watch);
    return job->tasks->exit_status;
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

/* The largest resident size of any reaped child, in bytes. */
static int64_t child_peak_memory(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_CHILDREN, &usage) == 0 ? (int64_t)usage.ru_maxrss * 1024 : -1;
}

int supervisor_run(struct supervised_job *job)
{
    struct invocation *invocation = job->invocation;
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
    int lease = -1;

    invocation->queued = &job->tasks->queued;
    unblock_fatal_signals(job);
    /* If the proxy dies while the request waits, the caller no longer wants the job. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != job->proxy)
        return EXIT_FAILURE;
    berth_status status = job->source(invocation, &grant, &lease);
    prctl(PR_SET_PDEATHSIG, 0);
    int exit_status =
        status == BERTH_OK ? report_answer(invocation, grant) : report_failure(invocation, status);
    if (exit_status == EXIT_SUCCESS)
        exit_status = fflush(stdout) == 0 ? run_tasks(job, grant, lease) : EXIT_FAILURE;
    /* Should this fail, the next process to use the ledger finds the job gone. */
    if (grant && berth_answer_status(grant) == BERTH_OK)
        berth_ledger_finish(invocation->ledger, grant, exit_status, child_peak_memory(), NULL);
    return exit_status;
}
