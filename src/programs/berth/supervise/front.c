#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs/berth/supervise/supervise.h"

struct front {
    struct supervised_job *job;
    pid_t keeper; /* 0 once it has ended */
    int signals;
    bool done;
    int exit_status;
    bool keyboard_interrupt;
};

static void raise_now(int signal)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, signal);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* The stop is made pending first: the keeper's SIGCONT cancels it from then on, and a message shows one
 * before. */
static void stop_with_job(const struct front *front, int signal)
{
    struct pollfd channel = {.fd = front->job->channel, .events = POLLIN};

    signal = signal == SIGSTOP ? SIGTSTP : signal;
    front->job->crew->front_stops = true;
    raise(signal);
    if (poll(&channel, 1, 0) > 0)
        raise(SIGCONT);
    raise_now(signal);
    front->job->crew->front_stops = false;
}

static void read_message(struct front *front)
{
    struct message message;

    if (recv(front->job->channel, &message, sizeof message, MSG_DONTWAIT) != sizeof message) {
        close(front->job->channel);
        front->job->channel = -1;
    } else if (message.kind == MESSAGE_STOPPED) {
        stop_with_job(front, message.signal);
    } else if (message.kind == MESSAGE_ENDED) {
        front->done = true;
        front->exit_status = front->job->crew->exit_status;
    }
}

static void reap(struct front *front)
{
    struct crew *crew = front->job->crew;
    int status;
    pid_t pid;

    while (!front->done && (pid = waitpid(-1, &status, WNOHANG)) != 0) {
        if (pid > 0 && pid == front->keeper) {
            front->keeper = 0;
            front->done = WIFEXITED(status) || !crew->started;
            front->exit_status = exit_status_of_wait(status);
            crew->interrupted |= !crew->started && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
        } else if (pid > 0) {
            crew_note(crew, pid, status);
        }
        /* A killed keeper leaves its tasks to this process, and the grant to whoever next opens the ledger.
         */
        if (!front->done && !front->keeper && (pid < 0 || !crew->running)) {
            front->done = true;
            front->exit_status = crew->exit_status;
        }
    }
}

static void pass_on(const struct front *front, int signal, pid_t sender)
{
    message_send(front->job, (struct message){MESSAGE_SIGNAL, signal, sender});
    /* While it waits for the ledger, the keeper reads no messages, and dies of what would end the command. */
    if (!front->job->crew->started)
        kill(front->keeper, signal);
}

/* The shell gets its prompt back, and the keeper keeps the place in the queue. */
static void stop_alone(void)
{
    raise(SIGTSTP);
    raise_now(SIGTSTP);
}

static void read_signals(struct front *front)
{
    struct signalfd_siginfo info;

    while (!front->done && read(front->signals, &info, sizeof info) == sizeof info) {
        int signal = (int)info.ssi_signo;
        pid_t sender = (pid_t)info.ssi_pid;

        front->keyboard_interrupt |= signal == SIGINT && info.ssi_code == SI_KERNEL;
        if (signal == SIGCHLD)
            reap(front);
        else if (sender == getpid() || (sender && sender == front->keeper))
            continue;
        else if (signal == SIGTSTP && front->job->crew->queued && !front->job->crew->started)
            stop_alone();
        else if (front->keeper)
            pass_on(front, signal, sender);
        else if (info.ssi_code != SI_KERNEL)
            crew_signal(front->job->crew, signal, false);
    }
}

static int stand_in(struct front *front)
{
    /* Other descriptors stay, since closing one would drop a record lock that the caller left on it. */
    let_go_of_streams();
    while (!front->done) {
        struct pollfd sources[] = {{.fd = front->signals, .events = POLLIN},
                                   {.fd = front->job->channel, .events = POLLIN}};

        poll(sources, 2, -1);
        read_signals(front);
        if (sources[1].revents && !front->done)
            read_message(front);
    }
    /* A shell leaves its loop or script only if Ctrl-C was the very death of its child. */
    if (front->keyboard_interrupt && front->job->crew->interrupted) {
        raise(SIGINT);
        raise_now(SIGINT);
    }
    return front->exit_status;
}

int job_run(struct invocation *invocation, grant_source *source)
{
    struct supervised_job job = {.invocation = invocation, .source = source, .front = getpid()};
    struct front front = {.job = &job};
    int channel[2];

    job.crew = mmap(NULL, sizeof *job.crew, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sigprocmask(SIG_SETMASK, NULL, &job.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &job.on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (job.crew == MAP_FAILED || (front.signals = take_over_signals()) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) != 0 || (front.keeper = fork()) < 0) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    bool is_keeper = front.keeper == 0;
    job.channel = channel[is_keeper];
    close(channel[!is_keeper]);
    if (!is_keeper)
        return stand_in(&front);
    close(front.signals);
    return keeper_run(&job);
}
