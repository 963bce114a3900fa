/* Tells the dispatcher of a change, and starts one where there is none. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "programs/berth/queue/queue.h"

struct queue_path wake_path(const struct spool *spool)
{
    struct queue_path path;

    snprintf(path.text, sizeof path.text, "%s/wake", spool_folder(spool));
    return path;
}

bool wake_send(const struct spool *spool, enum wake wake)
{
    const struct queue_path path = wake_path(spool);
    CLEANUP(closep) int probe = open(path.text, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

    if (probe < 0)
        return false;
    /* As a reader too, so that a dispatcher which exits now causes no SIGPIPE. */
    CLEANUP(closep) int fifo = open(path.text, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    return fifo >= 0 && (write(fifo, &(char){(char)wake}, 1) == 1 || errno == EAGAIN);
}

static berth_status start_dispatcher(const struct invocation *invocation, berth_error *error)
{
    const char *const options[][2] = {{"--state", invocation->state}, {"--config", config_file(invocation)}};
    const char *words[8] = {"berth", "dispatch", "--detach"};
    struct sigaction on_child;
    pid_t child;
    int status = 0;

    for (size_t i = 0, count = 3; i < LENGTH(options); i++) {
        if (options[i][1]) {
            words[count++] = options[i][0];
            words[count++] = options[i][1];
        }
    }
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    int failure = posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *const *)words, environ);
    while (!failure && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    sigaction(SIGCHLD, &on_child, NULL);
    if (failure || status != 0)
        return fail(error, BERTH_FAILED, "your jobs stay queued, since berth dispatch did not start: %s",
                    failure ? strerror(failure) : "it failed");
    return BERTH_OK;
}

berth_status wake_dispatcher(const struct invocation *invocation, const struct spool *spool,
                             berth_error *error)
{
    if (!spool_folder(spool) || access(spool_folder(spool), F_OK) != 0 || wake_send(spool, WAKE_TO_RETRY))
        return BERTH_OK;
    return start_dispatcher(invocation, error);
}

berth_status wake_for_submission(const struct invocation *invocation, const struct spool *spool,
                                 berth_error *error)
{
    return dispatcher_is_more_limited(spool) ? start_dispatcher(invocation, error)
                                             : wake_dispatcher(invocation, spool, error);
}

void queue_resume(const struct invocation *invocation)
{
    CLEANUP(spool_close) struct spool spool = {0};

    if (spool_locate(invocation->ledger, &spool, NULL) != BERTH_OK || !spool_folder(&spool))
        return;
    CLEANUP(closep) int fifo = open(wake_path(&spool).text, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fifo < 0 && errno == ENXIO)
        start_dispatcher(invocation, NULL);
}
