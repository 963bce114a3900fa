/* The task of a batch. It exits as the last job that it has started did, and so stands for that job. */
#include <spawn.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "programs/berth/queue/batch.h"
#include "programs/berth/supervise/supervise.h"
#include "util/duration.h"

/* Returns its wait status. A command that cannot be spawned becomes the runner, and so the batch's last job.
 */
static int run_job(char **program, struct journal_entry *entry)
{
    posix_spawnattr_t attributes;
    struct rusage usage = {0};
    sigset_t none;
    pid_t child;
    int status = 0;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    entry->started = milliseconds_now() / 1000;
    if (posix_spawnp(&child, program[0], NULL, &attributes, program, environ) != 0) {
        sigprocmask(SIG_SETMASK, &none, NULL);
        execvp(program[0], program);
        _exit(report_exec_failure(program[0]));
    }
    posix_spawnattr_destroy(&attributes);
    for (pid_t ended = 0; ended != child && ended >= 0;)
        ended = wait4(-1, &status, 0, &usage);
    entry->ended = milliseconds_now() / 1000;
    entry->exit_status = exit_status_of_wait(status);
    entry->peak_memory = (int64_t)usage.ru_maxrss * KIB;
    entry->cpu_time = cpu_time_of(&usage);
    for (int log = 0; log < 2; log++)
        entry->log_to[log] = lseek(STDOUT_FILENO + log, 0, SEEK_END);
    return status;
}

/* A job that was killed may have met a limit, and one that has left processes still needs the grant. */
static bool may_go_on(int wait_status)
{
    sigset_t pending;

    sigpending(&pending);
    return WIFEXITED(wait_status) && waitpid(-1, NULL, WNOHANG) < 0 && !sigismember(&pending, SIGTERM) &&
           !sigismember(&pending, SIGINT) && !sigismember(&pending, SIGHUP);
}

static bool prepare_job(const struct strings *work, struct spool_job job, struct journal_entry *entry)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *name = array_job_name(&arena, job.submission_name, job.target.index);

    if (!name || work_open_streams(work, &job, &arena, NULL) != BERTH_OK)
        return false;
    memcpy(entry->log_from, job.log_from, sizeof entry->log_from);
    return export_array_index(job.target.index) && setenv("BERTH_NAME", name, true) == 0;
}

void runner_run(struct journal *journal, const struct strings *work, const struct spool_job *first,
                char **program)
{
    int64_t closes = milliseconds_steady() + BATCH_CLOSES_MS;
    struct spool_job job = *first;
    int status = 0;

    prctl(PR_SET_NAME, "(runner)");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    close_own_descriptors();
    for (int started = 1;; started++) {
        status = run_job(program, &journal->entry[started - 1]);
        if (started == journal->batch.count || milliseconds_steady() >= closes || !may_go_on(status))
            break;
        job.target.index = journal->batch.job[started].index;
        if (!prepare_job(work, job, &journal->entry[started]) ||
            !atomic_compare_exchange_strong(&journal->progress, &(int){started}, started + 1))
            break;
    }
    _exit(exit_status_of_wait(status));
}
