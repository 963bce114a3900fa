/*
 * Running a job takes two processes besides its tasks, all in the caller's process group:
 *
 *   the front    is the process that the caller started. It stands in for the command: it passes
 *                signals on, stops when the command stops, and exits when the command exits.
 *   the keeper   takes the grant, starts the tasks, adopts their orphans, and releases the grant
 *                after the last of them, however long after the front that is.
 */
#pragma once

#include <signal.h>

#include "programs/berth/cli.h"

enum { MOST_TASKS = 8192 };

/* In memory that front and keeper share, so that the front can carry on if the keeper is killed. */
struct crew {
    size_t count, running, stopped;
    _Atomic bool queued; /* whether the keeper has had to wait for room */
    _Atomic bool started;
    _Atomic bool front_stops; /* set while the front is stopped, or about to be */
    int exit_status;          /* the highest so far */
    bool interrupted;         /* whether SIGINT ended a task */
    pid_t pids[MOST_TASKS];   /* 0 once reaped */
    bool is_stopped[MOST_TASKS];
};

enum message_kind {
    MESSAGE_SIGNAL,  /* front to keeper */
    MESSAGE_STOPPED, /* the rest go keeper to front */
    MESSAGE_CONTINUED,
    MESSAGE_ENDED, /* the tasks have ended, and the keeper stays for their orphans */
};

struct message {
    enum message_kind kind;
    int signal;
    pid_t sender;
};

/* Sets `lease` to -1 if there is none for the tasks to inherit. */
typedef berth_status grant_source(struct invocation *invocation, berth_answer **grant, int *lease);

struct supervised_job {
    struct invocation *invocation;
    grant_source *source;
    struct crew *crew;
    pid_t front;
    int channel;
    /* As the caller left them, for the tasks to get back. */
    sigset_t mask;
    struct sigaction on_child;
};

/* Each returns an exit status: job_run() in both the front and the keeper. */
int job_run(struct invocation *invocation, grant_source *source);
int keeper_run(struct supervised_job *job);

/* Starts the tasks if all of them could be bound, and otherwise says why. */
bool crew_start(struct supervised_job *job, const berth_answer *grant, int lease);

/* Notes what waitpid() said of a child, which need not be a task. Returns whether it is one. */
bool crew_note(struct crew *crew, pid_t pid, int wait_status);

/* With `to_group`, the caller's process group has had the signal, and it goes to those that left it. */
void crew_signal(const struct crew *crew, int signal, bool to_group);

void message_send(const struct supervised_job *job, struct message message);

/* Blocks all signals, and returns a descriptor that reads them without blocking; -1 on failure. */
int take_over_signals(void);

/* Whoever waits for the job to close a standard stream must not wait for berth too. */
void let_go_of_streams(void);

/* A wait status as a shell reports it. */
int exit_status_of_wait(int wait_status);

/* Tells of errno, and returns the status that a shell would. */
int report_exec_failure(const char *program);
