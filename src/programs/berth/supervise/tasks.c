/*
 * Starts the job's tasks inside the grant, and keeps the task table.
 *
 * The supervisor forks a process for each task, and has berth_ledger_confine() put them in the grant's
 * cgroup, if it has one. Each then binds itself with enter_task(). No task executes the command until
 * all are bound, so a job starts whole or not at all.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/cgroup/user_scope.h"
#include "host/track/mark.h"
#include "programs/berth/supervise/supervise.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

/*
 * Each task waits for a byte on `confined`, since entering a cpuset resets its binding. It then binds itself,
 * writes a byte to `ready`, and waits for one on `go`.
 */
struct start_barriers {
    int confined[2], ready[2], go[2];
};

static berth_status prepare_task(const struct supervised_job *job, const berth_answer *grant, size_t rank,
                                 int lease, berth_error *error)
{
    TRY(launch_enter(&job->launch, job->invocation, &grant->grant, (int)rank, error));
    if (lease >= 0 && fcntl(lease, F_DUPFD, LEASE_DESCRIPTOR) < 0)
        fcntl(lease, F_SETFD, 0);
    /* As under mpirun, only the first task reads the input. */
    if (rank > 0 && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return berth_error_set(error, BERTH_FAILED, "cannot open /dev/null: %s", strerror(errno));
    return BERTH_OK;
}

int report_exec_failure(const char *program)
{
    bool missing = errno == ENOENT;
    berth_error error;

    berth_error_set(&error, BERTH_FAILED, "%s: %s", program,
                    missing && !strchr(program, '/') ? "command not found" : strerror(errno));
    fprintf(stderr, "berth: %s\n", error.message);
    return missing ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

_Noreturn static void exec_task(struct supervised_job *job, const berth_answer *grant, size_t rank, int lease,
                                const struct start_barriers *barriers)
{
    char **program = job->launch.program;
    berth_error error;
    char byte = 0;

    close(barriers->confined[1]);
    close(barriers->go[1]);
    if (read(barriers->confined[0], &byte, 1) != 1)
        _exit(EXIT_FAILURE);
    if (prepare_task(job, grant, rank, lease, &error) != BERTH_OK) {
        fprintf(stderr, "berth: %s\n", error.message);
        _exit(EXIT_FAILURE);
    }
    if (write(barriers->ready[1], &byte, 1) != 1 || close(barriers->ready[1]) != 0 ||
        read(barriers->go[0], &byte, 1) != 1)
        _exit(EXIT_FAILURE);
    if (job->hooks)
        job->hooks->run_task(job);
    sigaction(SIGCHLD, &job->on_child, NULL);
    sigprocmask(SIG_SETMASK, &job->mask, NULL);
    execvp(program[0], program);
    _exit(report_exec_failure(program[0]));
}

static bool release_barrier(const struct task_table *tasks, int barrier)
{
    static const char bytes[MAX_TASKS];

    return write(barrier, bytes, tasks->count) == (ssize_t)tasks->count;
}

/* Inside another job, a scope would take the tasks out of that job's cgroup. */
static bool wants_user_scope(const struct invocation *invocation, const struct grant *grant)
{
    const berth_config *config = invocation->config;

    return !grant->cgroup && watch_memory_limit(grant) &&
           !(invocation->enforcement & BERTH_ENFORCE_AFFINITY) &&
           !(config->enforcement_stated && config->enforcement == ENFORCE_AFFINITY) && !grant->step_of &&
           !mark_read(0);
}

static bool confine(struct supervised_job *job, const berth_answer *grant)
{
    struct invocation *invocation = job->invocation;
    static pid_t pids[MAX_TASKS];

    /* mpirun stands for all tasks. */
    for (size_t task = 0; task < berth_answer_tasks(grant); task++)
        pids[task] = job->tasks->pids[MIN(task, job->tasks->count - 1)];
    berth_status status =
        berth_ledger_confine(invocation->ledger, grant, pids, berth_answer_tasks(grant), &invocation->error);
    if (status != BERTH_OK)
        report_failure(invocation, status);
    else if (wants_user_scope(invocation, &grant->grant))
        job->has_user_scope =
            user_scope_limit(job->tasks->pids, job->tasks->count, watch_memory_limit(&grant->grant));
    return status == BERTH_OK;
}

static size_t processes_to_start(const struct supervised_job *job, const berth_answer *grant)
{
    return job->invocation->launcher == LAUNCH_MPI ? 1 : berth_answer_tasks(grant);
}

/* Returns how many tasks are bound and waiting. */
static size_t fork_tasks(struct supervised_job *job, const berth_answer *grant, int lease,
                         const struct start_barriers *barriers)
{
    struct task_table *tasks = job->tasks;
    size_t ready = 0;
    char bytes[256];

    for (size_t rank = 0; rank < processes_to_start(job, grant) && rank < MAX_TASKS; rank++) {
        pid_t pid = fork();

        if (pid == 0)
            exec_task(job, grant, rank, lease, barriers);
        if (pid < 0) {
            perror("berth: cannot start a task");
            break;
        }
        tasks->pids[rank] = pid;
        tasks->running = tasks->count = rank + 1;
    }
    if (tasks->count == processes_to_start(job, grant) && confine(job, grant))
        release_barrier(tasks, barriers->confined[1]);
    close(barriers->confined[0]);
    close(barriers->confined[1]);
    close(barriers->ready[1]);
    for (ssize_t length; (length = read(barriers->ready[0], bytes, sizeof bytes)) > 0;)
        ready += (size_t)length;
    return ready;
}

/* Signals that came before the fork never reached the tasks, so they must not count as delivered. */
static void discard_pending_signals(void)
{
    sigset_t all;

    sigfillset(&all);
    sigdelset(&all, CHANGE_SIGNAL);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        continue;
}

bool tasks_start(struct supervised_job *job, const berth_answer *grant, int lease)
{
    struct task_table *tasks = job->tasks;
    struct start_barriers barriers;

    if (pipe2(barriers.confined, O_CLOEXEC) != 0 || pipe2(barriers.ready, O_CLOEXEC) != 0 ||
        pipe2(barriers.go, O_CLOEXEC) != 0) {
        perror("berth: cannot start the job");
        return false;
    }
    bool ready = fork_tasks(job, grant, lease, &barriers) == processes_to_start(job, grant);
    discard_pending_signals();
    /* A caller that has killed the proxy does not expect the command to start afterwards. */
    ready = ready && getppid() == job->proxy;
    tasks->started = ready;
    ready = ready && release_barrier(tasks, barriers.go[1]);
    close(barriers.ready[0]);
    close(barriers.go[0]);
    close(barriers.go[1]);
    for (size_t task = 0; !ready && task < tasks->count; task++)
        waitpid(tasks->pids[task], NULL, 0);
    return ready;
}

int exit_status_of_wait(int wait_status)
{
    return WIFSIGNALED(wait_status) ? EXIT_SIGNALLED + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int tasks_record_status(struct task_table *tasks, pid_t pid, int wait_status)
{
    size_t task = 0;

    while (task < tasks->count && tasks->pids[task] != pid)
        task++;
    if (task == tasks->count)
        return NONE;
    tasks->stopped -= tasks->is_stopped[task];
    tasks->is_stopped[task] = WIFSTOPPED(wait_status);
    tasks->stopped += tasks->is_stopped[task];
    if (!WIFEXITED(wait_status) && !WIFSIGNALED(wait_status))
        return (int)task;
    if (exit_status_of_wait(wait_status) > tasks->exit_status)
        tasks->exit_status = exit_status_of_wait(wait_status);
    tasks->interrupted |= WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGINT;
    tasks->pids[task] = 0;
    tasks->running--;
    return (int)task;
}

void tasks_signal(const struct task_table *tasks, int signal, bool to_group)
{
    for (size_t task = 0; task < tasks->count; task++) {
        pid_t pid = tasks->pids[task];
        pid_t group = pid && to_group ? getpgid(pid) : 0;

        if (pid && !(to_group && group == getpgrp()))
            kill(group == pid ? -pid : pid, signal);
    }
}
