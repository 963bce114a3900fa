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

#include "programs/berth/supervise/supervise.h"

struct keeper {
    struct supervised_job *job;
    const berth_answer *grant;
    int signals;
    int timer;      /* of the time limit, or -1 */
    int complaints; /* standard error, kept only to tell of that limit; or -1 */
    bool has_children;
    bool front_stopped;
    /* Signals that reached this process too, and so were sent to the whole group. */
    int seen[NSIG];
    pid_t seen_from[NSIG];
};

/* `pkill -f berth` or `pkill -f app` would otherwise look like a signal to the whole group. */
static void take_own_name(char **arguments)
{
    static const char name[] = "(keeper)";
    size_t room = strlen(arguments[0]);

    for (char **argument = arguments; *argument; argument++)
        memset(*argument, 0, strlen(*argument));
    memcpy(arguments[0], name, room < strlen(name) ? room : strlen(name));
    prctl(PR_SET_NAME, name);
}

/* Whoever waits for the end of the job's output must not wait for the keeper. Its own descriptors close on
 * exec. */
static void let_go_of_caller(void)
{
    DIR *descriptors = opendir("/proc/self/fd");

    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);

        if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0)
            close(descriptor);
    }
    if (descriptors)
        closedir(descriptors);
    let_go_of_streams();
    if (chdir("/") != 0)
        return; /* it then only keeps a mount busy */
}

/* `signal` is what has just stopped a task, or 0. A task that went on and stopped again shows only the stop.
 */
static void mirror_stop(struct keeper *keeper, int signal)
{
    const struct crew *crew = keeper->job->crew;
    bool stopped = crew->running && crew->stopped == crew->running;

    if ((stopped == keeper->front_stopped && !(stopped && signal)) || getppid() != keeper->job->front)
        return;
    keeper->front_stopped = stopped;
    message_send(keeper->job, (struct message){stopped ? MESSAGE_STOPPED : MESSAGE_CONTINUED,
                                               signal ? signal : SIGSTOP, 0});
    /* A needless SIGCONT would cancel a Ctrl-Z that the front has yet to read. */
    if (!stopped && crew->front_stops)
        kill(keeper->job->front, SIGCONT);
}

static void reap(struct keeper *keeper)
{
    int stop_signal = 0;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0)
        if (crew_note(keeper->job->crew, pid, status) && WIFSTOPPED(status))
            stop_signal = WSTOPSIG(status);
    keeper->has_children = pid == 0;
    mirror_stop(keeper, stop_signal);
}

/* In the kernel, SIGCONT cancels the stop signals that are pending, and each of them cancels SIGCONT. */
static bool cancel_opposites(struct keeper *keeper, int signal)
{
    static const int stops[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    bool cancelled = false;

    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++) {
        int opposite = signal == SIGCONT ? stops[i] : signal == stops[i] ? SIGCONT : 0;

        cancelled |= keeper->seen[opposite] > 0;
        keeper->seen[opposite] = 0;
    }
    return cancelled;
}

static void read_signals(struct keeper *keeper)
{
    struct signalfd_siginfo info;

    while (read(keeper->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;

        if ((pid_t)info.ssi_pid == keeper->job->front)
            continue;
        cancel_opposites(keeper, signal);
        /* Real-time signals queue, and the others merge. */
        keeper->seen[signal] = signal >= SIGRTMIN ? keeper->seen[signal] + 1 : 1;
        keeper->seen_from[signal] = (pid_t)info.ssi_pid;
    }
}

/* The kernel signals a group's newest member first, so the keeper knows of a signal before the front tells
 * it. */
static void read_message(struct keeper *keeper)
{
    struct supervised_job *job = keeper->job;
    struct message message;

    if (recv(job->channel, &message, sizeof message, MSG_DONTWAIT) != sizeof message) {
        close(job->channel);
        job->channel = -1;
        return;
    }
    read_signals(keeper);
    bool to_group = keeper->seen[message.signal] && keeper->seen_from[message.signal] == message.sender;
    keeper->seen[message.signal] = to_group ? keeper->seen[message.signal] - 1 : 0;
    /* After fg and a quick Ctrl-Z, word of the first can come once the second has wiped out its trace. */
    if (!to_group && cancel_opposites(keeper, message.signal))
        return;
    /*
     * What the terminal sends is for its foreground group alone. But a command that makes a group of its own,
     * as timeout does, would have stayed in that group if it had led it in the front's place.
     */
    if (!to_group || message.sender || getpgrp() == job->front)
        crew_signal(job->crew, message.signal, to_group);
}

static void end_for_time(struct keeper *keeper)
{
    const char *name = berth_answer_name(keeper->grant);
    bool cancelled;

    close(keeper->timer);
    keeper->timer = -1;
    dprintf(keeper->complaints, "berth: %s has reached its time limit\n", name);
    /* This does not depend on the ledger, which may be out of reach. */
    if (berth_ledger_cancel(keeper->job->invocation->ledger, name, &cancelled, NULL) != BERTH_OK ||
        !cancelled)
        crew_signal(keeper->job->crew, SIGKILL, false);
}

static void await_news(struct keeper *keeper)
{
    struct pollfd sources[] = {{.fd = keeper->signals, .events = POLLIN},
                               {.fd = keeper->job->channel, .events = POLLIN},
                               {.fd = keeper->timer, .events = POLLIN}};

    poll(sources, 3, -1);
    read_signals(keeper);
    if (sources[1].revents)
        read_message(keeper);
    if (sources[2].revents)
        end_for_time(keeper);
    reap(keeper);
}

static void wait_for_tasks(struct keeper *keeper)
{
    for (reap(keeper); keeper->job->crew->running && keeper->has_children;)
        await_news(keeper);
}

static void wait_for_orphans(struct keeper *keeper)
{
    setsid();
    if (keeper->complaints >= 0)
        close(keeper->complaints);
    keeper->complaints = -1;
    message_send(keeper->job, (struct message){.kind = MESSAGE_ENDED});
    while (keeper->has_children)
        await_news(keeper);
}

static bool start_timer(struct keeper *keeper)
{
    int64_t limit = berth_answer_time_limit(keeper->grant);
    struct itimerspec once = {.it_value = {.tv_sec = limit / 1000, .tv_nsec = limit % 1000 * 1000000}};

    if (limit < 0)
        return true;
    keeper->complaints = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    keeper->timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    return keeper->timer >= 0 && timerfd_settime(keeper->timer, 0, &once, NULL) == 0;
}

static int keep(struct supervised_job *job, const berth_answer *grant, int lease)
{
    struct keeper keeper = {
        .job = job, .grant = grant, .signals = take_over_signals(), .timer = -1, .complaints = -1};

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (keeper.signals < 0 || !start_timer(&keeper)) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    if (!crew_start(job, grant, lease))
        return EXIT_FAILURE;
    take_own_name(job->invocation->arguments);
    let_go_of_caller();
    wait_for_tasks(&keeper);
    if (keeper.has_children)
        wait_for_orphans(&keeper);
    return job->crew->exit_status;
}

/*
 * Until there are tasks, Ctrl-C ends the keeper, which the ledger takes as it does any crash. Ctrl-Z waits
 * for the tasks: it would stop the keeper without the front, and perhaps with the ledger locked.
 */
static void heed_fatal_signals(const struct supervised_job *job)
{
    sigset_t mask = job->mask;

    sigaddset(&mask, SIGTSTP);
    sigaddset(&mask, SIGTTIN);
    sigaddset(&mask, SIGTTOU);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* In bytes. */
static int64_t largest_child(void)
{
    struct rusage usage;

    return getrusage(RUSAGE_CHILDREN, &usage) == 0 ? (int64_t)usage.ru_maxrss * 1024 : -1;
}

int keeper_run(struct supervised_job *job)
{
    struct invocation *invocation = job->invocation;
    berth_answer *grant = NULL;
    int lease = -1;

    invocation->queued = &job->crew->queued;
    heed_fatal_signals(job);
    /* Nobody would be left to want what a keeper waits for. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != job->front)
        return EXIT_FAILURE;
    berth_status status = job->source(invocation, &grant, &lease);
    prctl(PR_SET_PDEATHSIG, 0);
    int exit_status =
        status == BERTH_OK ? report_answer(invocation, grant) : report_failure(invocation, status);
    if (exit_status == EXIT_SUCCESS)
        exit_status = fflush(stdout) == 0 ? keep(job, grant, lease) : EXIT_FAILURE;
    /* Should this fail, the next process to use the ledger finds the job gone. */
    if (grant && berth_answer_status(grant) == BERTH_OK)
        berth_ledger_finish(invocation->ledger, grant, exit_status, largest_child(), NULL);
    berth_answer_free(grant);
    return exit_status;
}
