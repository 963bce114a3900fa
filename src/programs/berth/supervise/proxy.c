/*
 * The proxy: forks the supervisor, and then mirrors the job's signals, stops and exit status to the caller.
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"

struct proxy {
    struct supervised_job *job;
    pid_t supervisor; /* 0 once it has ended */
    pid_t standby;    /* 0 unless there is one */
    int killed_by;    /* the signal that ended the supervisor, or 0 */
    int signals;
    bool done;
    int exit_status;
    bool keyboard_interrupt;
};

/* All signals are blocked. Unblocking one for a moment lets it take its default action, if it is pending. */
static void deliver_pending(int signal)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/*
 * Stops the proxy because the tasks have stopped. They may continue at any moment, so the stop signal is made
 * pending first. If they continue after that, the supervisor's SIGCONT cancels it. If they continued before,
 * a message is waiting, and the proxy cancels it itself.
 */
static void stop_with_job(const struct proxy *proxy, int signal)
{
    struct pollfd channel = {.fd = proxy->job->channel, .events = POLLIN};

    /* SIGSTOP cannot be blocked, and so cannot be left pending. */
    if (signal == SIGSTOP)
        signal = SIGTSTP;
    proxy->job->tasks->proxy_stopping = true;
    raise(signal);
    if (poll(&channel, 1, 0) > 0)
        raise(SIGCONT);
    deliver_pending(signal);
    proxy->job->tasks->proxy_stopping = false;
}

static void ensure_standby(struct proxy *proxy)
{
    struct supervised_job *job = proxy->job;

    if (!proxy->standby && job->tasks->record.granted)
        proxy->standby =
            standby_start(job->invocation, &job->tasks->record, proxy->supervisor ? job->channel : -1, -1);
}

static void read_message(struct proxy *proxy)
{
    struct message message;

    if (recv(proxy->job->channel, &message, sizeof message, MSG_DONTWAIT) != sizeof message) {
        close(proxy->job->channel);
        proxy->job->channel = -1;
    } else if (message.kind == MESSAGE_STOPPED) {
        stop_with_job(proxy, message.signal);
    } else if (message.kind == MESSAGE_TIMED) {
        /* Now, in case the proxy is killed together with the supervisor. */
        ensure_standby(proxy);
    } else if (message.kind == MESSAGE_ENDED) {
        proxy->done = true;
        proxy->exit_status = proxy->job->tasks->exit_status;
    }
}

static void reap(struct proxy *proxy)
{
    struct task_table *tasks = proxy->job->tasks;
    int status;
    pid_t pid;

    while (!proxy->done && (pid = waitpid(-1, &status, WNOHANG)) != 0) {
        if (pid > 0 && pid == proxy->supervisor) {
            proxy->supervisor = 0;
            proxy->done = WIFEXITED(status) || !tasks->started;
            proxy->exit_status = exit_status_of_wait(status);
            proxy->killed_by = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
            tasks->interrupted |= !tasks->started && proxy->killed_by == SIGINT;
            if (!proxy->done)
                ensure_standby(proxy);
        } else if (pid > 0 && pid == proxy->standby) {
            proxy->standby = 0;
            if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)
                ensure_standby(proxy);
        } else if (pid > 0) {
            tasks_record_status(tasks, pid, status);
        }
        /* If the supervisor is killed, the proxy inherits the tasks. */
        if (!proxy->done && !proxy->supervisor && (pid < 0 || !tasks->running)) {
            proxy->done = true;
            proxy->exit_status = tasks->exit_status;
        }
    }
}

static void forward_signal(const struct proxy *proxy, int signal, pid_t sender)
{
    message_send(proxy->job, (struct message){MESSAGE_SIGNAL, signal, sender});
    /* A supervisor that waits for the ledger reads no messages, so it gets the signal itself. */
    if (!proxy->job->tasks->started)
        kill(proxy->supervisor, signal);
}

/* Ctrl-Z while the job waits: the shell gets its prompt back, and the supervisor stays in the queue. */
static void stop_while_queued(void)
{
    raise(SIGTSTP);
    deliver_pending(SIGTSTP);
}

static void read_signals(struct proxy *proxy)
{
    struct signalfd_siginfo info;

    while (!proxy->done && read(proxy->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;
        pid_t sender = (pid_t)info.ssi_pid;

        proxy->keyboard_interrupt |= signal == SIGINT && info.ssi_code == SI_KERNEL;
        if (signal == SIGCHLD)
            reap(proxy);
        else if (sender == getpid() || (sender && sender == proxy->supervisor))
            continue;
        else if (signal == SIGTSTP && proxy->job->tasks->record.queued && !proxy->job->tasks->started)
            stop_while_queued();
        else if (proxy->supervisor)
            forward_signal(proxy, signal, sender);
        else if (info.ssi_code != SI_KERNEL)
            tasks_signal(proxy->job->tasks, signal, false);
    }
}

/* Tells the history what the supervisor no longer can. */
static void report_end(const struct proxy *proxy)
{
    const struct task_table *tasks = proxy->job->tasks;
    struct invocation *invocation = proxy->job->invocation;
    bool interrupted = signal_interrupts(proxy->killed_by);
    struct job_end end =
        job_end_of(tasks->record.name, tasks->record.token, REPORTER_WITNESS, OUTCOME_CANCELLED);

    if (tasks->record.joined || !*end.token || (tasks->started ? tasks->running > 0 : !interrupted))
        return;
    if (tasks->started) {
        end.outcome = OUTCOME_UNKNOWN;
        end.exit_status = tasks->exit_status;
    }
    if (open_ledger(invocation, 0) == BERTH_OK)
        invocation->ledger->ops->finish(invocation->ledger, &end, NULL);
}

static int proxy_run(struct proxy *proxy)
{
    /* Other descriptors stay, since closing one would drop a record lock that the caller left on it. */
    detach_streams();
    while (!proxy->done) {
        struct pollfd sources[] = {{.fd = proxy->signals, .events = POLLIN},
                                   {.fd = proxy->job->channel, .events = POLLIN}};

        poll(sources, 2, -1);
        read_signals(proxy);
        if (sources[1].revents && !proxy->done)
            read_message(proxy);
    }
    if (proxy->killed_by)
        report_end(proxy);
    /* A shell leaves its loop or script after Ctrl-C only if its child was killed by SIGINT. */
    if (proxy->keyboard_interrupt && proxy->job->tasks->interrupted) {
        raise(SIGINT);
        deliver_pending(SIGINT);
    }
    return proxy->exit_status;
}

int supervise_job(struct invocation *invocation, grant_source *source, const struct job_hooks *hooks)
{
    struct supervised_job job = {
        .hooks = hooks, .invocation = invocation, .source = source, .proxy = getpid()};
    struct proxy proxy = {.job = &job};
    int channel[2];

    export_settings(invocation);
    job.tasks = mmap(NULL, sizeof *job.tasks, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sigprocmask(SIG_SETMASK, NULL, &job.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &job.on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (job.tasks == MAP_FAILED || (proxy.signals = block_signals_to_fd()) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0 ||
        (proxy.supervisor = fork()) < 0) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    bool is_supervisor = proxy.supervisor == 0;
    job.channel = channel[is_supervisor];
    close(channel[!is_supervisor]);
    if (!is_supervisor)
        return proxy_run(&proxy);
    close(proxy.signals);
    return supervisor_run(&job);
}
