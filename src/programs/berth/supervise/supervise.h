/*
 * Runs a job's processes inside a grant. That takes two processes besides the tasks, all in the caller's
 * process group:
 *
 *   the proxy       (proxy.c) is the process that the caller started. To the caller it behaves as the
 *                   command would: it forwards signals, stops when the command stops, and exits when the
 *                   command exits.
 *   the supervisor  (supervisor.c) is the proxy's child, and "(keeper)" in ps. It takes the grant, starts
 *                   the tasks (tasks.c), reaps their orphans, and releases the grant after the last of
 *                   them, which may be long after the proxy has exited.
 *
 * The two exchange messages over a socket pair, and share the task table. While the job runs, the supervisor
 * holds it to its grant (checks.c). If the supervisor is killed, a standby (standby.c) does that in its
 * place.
 */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "host/watch/overdraft.h"
#include "host/watch/watch.h"
#include "model/request/job.h"
#include "programs/berth/launch/launch.h"

/* Above the numbers that scripts redirect. */
enum { LEASE_DESCRIPTOR = 100 };

/* In shared memory, so that the proxy can still signal and reap the tasks if the supervisor is killed. */
struct task_table {
    size_t count, running, stopped;
    struct job_record record;
    _Atomic bool started;
    _Atomic bool proxy_stopping; /* set while the proxy is stopped, or about to be */
    int exit_status;             /* the highest so far */
    bool interrupted;            /* whether SIGINT ended a task */
    pid_t pids[MAX_TASKS];       /* 0 once reaped */
    bool is_stopped[MAX_TASKS];
};

enum message_kind {
    MESSAGE_SIGNAL,  /* proxy to supervisor */
    MESSAGE_STOPPED, /* the rest go supervisor to proxy */
    MESSAGE_CONTINUED,
    MESSAGE_ENDED, /* the tasks have ended, and the supervisor stays for their orphans */
    MESSAGE_TIMED, /* the job has a time limit */
};

struct message {
    enum message_kind kind;
    int signal;
    pid_t sender;
};

/*
 * How the supervisor gets the grant. `lease` is a descriptor for the tasks to inherit, which shows the ledger
 * that the job lives; -1 if there is none.
 */
typedef berth_status grant_source(struct invocation *invocation, berth_answer **grant, int *lease);

struct supervised_job;
struct checks;

/* What a queued job adds to the supervisor's work. */
struct job_hooks {
    /* In a task's process, just before the exec. It may run the task itself, and then does not return. */
    void (*run_task)(struct supervised_job *job);
    /* While the tasks run, and once after their end. Returns the milliseconds until it is due again, or -1.
     */
    int (*check)(struct supervised_job *job, struct checks *checks);
    /* Once the ledger has been told of the job's end. */
    void (*on_end)(struct invocation *invocation, int exit_status);
};

struct supervised_job {
    const struct job_hooks *hooks; /* may be NULL */
    int64_t others_cpu_time;       /* of earlier jobs of a batch, in microseconds */
    struct invocation *invocation;
    grant_source *source;
    struct task_table *tasks;
    pid_t proxy;
    int channel;
    bool has_user_scope;
    struct launch launch;
    /* As the caller left them, for the tasks to get back. */
    sigset_t mask;
    struct sigaction on_child;
};

/* Each returns an exit status. supervise_job() forks, and returns in both the proxy and the supervisor. */
int supervise_job(struct invocation *invocation, grant_source *source, const struct job_hooks *hooks);
int supervisor_run(struct supervised_job *job);

/* Returns only if the command could not be executed. */
int replace_with_command(struct invocation *invocation);

/* Starts the tasks if all of them could be bound, and otherwise says why. */
bool tasks_start(struct supervised_job *job, const berth_answer *grant, int lease);

/* Records what waitpid() said of a child, which need not be a task. Returns its task, or NONE. */
int tasks_record_status(struct task_table *tasks, pid_t pid, int wait_status);

/* Signals each task. With `to_group`, skips those in the caller's process group, which have had it. */
void tasks_signal(const struct task_table *tasks, int signal, bool to_group);

void message_send(const struct supervised_job *job, struct message message);

/* Blocks all signals, and returns a descriptor that reads them without blocking; -1 on failure. */
int block_signals_to_fd(void);

/* Shows the process as "(keeper)" in ps. It overwrites the arguments, and so all strings that point into
 * them. */
void become_keeper(char **arguments);

/* Closes the streams and all else that was inherited from the caller. */
void detach_from_caller(void);

/* Closes what an exec would. */
void close_own_descriptors(void);

/* In microseconds. */
int64_t cpu_time_of(const struct rusage *usage);

/* So as not to keep a mount busy. */
void leave_working_folder(void);

/* Points the standard streams at /dev/null, so that a pipe closes when the job closes it. */
void detach_streams(void);

/* Whether it is one by which people ask a program to end. */
static inline bool signal_interrupts(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

/* A wait status as a shell reports it. */
int exit_status_of_wait(int wait_status);

/* Prints errno after a failed exec, and returns the exit status that a shell would. */
int report_exec_failure(const char *program);

/* ---- checks.c ---- */

/* How old a keeper's knowledge of the other jobs' bookings may be. */
enum { MAX_BOOKINGS_AGE_MS = 2000 };

/* Set the first five, and call checks_start(). */
struct checks {
    berth_ledger *ledger;
    struct grant *grant; /* follows the ledger, when it is resized or moved */
    struct tree_roots roots;
    int error_stream; /* where to say why the job was ended; or -1 */
    bool has_user_scope;

    enum outcome outcome; /* once the job has been ended for passing a limit */
    struct watch watch;
    struct overdraft overdraft;
    int64_t cgroup_oom_kills; /* at the start */
    int64_t host_oom_kills;   /* at the last check; NONE unless the kernel has a reason to pick this job */
    int64_t next_glance, next_check, next_bookings, next_steering,
        oom_explains_until; /* on the steady clock */

    /* For follow.c. */
    int64_t next_reload, alert_until, next_settling; /* on the steady clock */
    bool settles_pages;
    int64_t faults; /* of the job's processes, when their pages were last settled */
};

void checks_start(struct checks *checks);
void checks_free(struct checks *checks);

/* Does what is due. Returns the milliseconds until more is, or -1 if nothing ever will be. */
int checks_run(struct checks *checks);

/* After the tasks have ended: finds out whether the kernel killed them for lack of memory. */
void checks_explain_exit(struct checks *checks, int exit_status);

/* Sets the checks up again, for a grant that has changed. */
void checks_restart(struct checks *checks);

/* Ends the job gently, or else by force. */
void checks_end_for_time(struct checks *checks);

/* ---- follow.c ---- */

/* Reads the grant from the ledger again, and returns whether its placement has changed. */
bool follow_grant(struct checks *checks);

/* After CHANGE_SIGNAL: reads it at once, and then at intervals, in case the sender dies before its next. */
void follow_alert(struct checks *checks);

/* Reads it if that is due. */
void follow_run(struct checks *checks);

/* For a job whose memory policy, or lack of one, does not put its pages where they are booked. */
void follow_pages(struct checks *checks, const struct process_tree *tree);

/* ---- standby.c ---- */

/*
 * Forks a process that waits until the other end of the socket `channel` is closed. If `record` then has a
 * grant, the process keeps that job. `other_end` is -1 unless the caller has it, and `channel` is -1 if it is
 * closed already. The caller has to have a machine loaded and no ledger open. Returns 0 on failure.
 */
pid_t standby_start(struct invocation *invocation, const struct job_record *record, int channel,
                    int other_end);

/*
 * The same, for a caller that will not supervise the job. The keeper is no child of the caller, and begins
 * when that exits or executes another program. Returns the record for the caller to fill in; NULL on failure.
 */
struct job_record *standby_start_detached(struct invocation *invocation);
