/* What the proxy, the supervisor and the standby each do to their own process. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "programs/berth/supervise/supervise.h"

/*
 * Otherwise `pkill -f berth` or `pkill -f app` would match both the proxy and the supervisor, and so look
 * like a signal to the whole group.
 */
void become_keeper(char **arguments)
{
    static const char name[] = KEEPER_NAME;
    size_t room = strlen(arguments[0]);

    for (char **argument = arguments; *argument; argument++)
        memset(*argument, 0, strlen(*argument));
    memcpy(arguments[0], name, room < strlen(name) ? room : strlen(name));
    prctl(PR_SET_NAME, name);
}

/* berth's own descriptors are those that close on exec. */
static void close_descriptors(int flags)
{
    DIR *descriptors = opendir("/proc/self/fd");

    for (const struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int descriptor = (int)strtol(entry->d_name, NULL, 10);

        if (descriptor > STDERR_FILENO && descriptor != dirfd(descriptors) &&
            fcntl(descriptor, F_GETFD) == flags)
            close(descriptor);
    }
    if (descriptors)
        closedir(descriptors);
}

/* A reader of the job's output must not have to wait for a keeper. */
void detach_from_caller(void)
{
    close_descriptors(0);
    detach_streams();
}

void close_own_descriptors(void)
{
    close_descriptors(FD_CLOEXEC);
}

int64_t cpu_time_of(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * INT64_C(1000000) + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

void leave_working_folder(void)
{
    (void)!chdir("/");
}

void message_send(const struct supervised_job *job, struct message message)
{
    send(job->channel, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void detach_streams(void)
{
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);

    for (int descriptor = 0; descriptor <= STDERR_FILENO && nowhere >= 0; descriptor++)
        dup2(nowhere, descriptor);
    if (nowhere >= 0)
        close(nowhere);
}

int block_signals_to_fd(void)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    return signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
}
