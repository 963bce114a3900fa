/*
 * Runs the jobs of the spool (ledger/spool.h), with no daemon.
 *
 *   the dispatcher  (cmd/dispatch.c) is one process for each user and ledger, which lives while there are
 *                   jobs. It keeps no state: each pass reads the spool, so any command can start another.
 *   a worker        (worker.c) is its child, and takes one job through what berth run does, or a batch of
 *                   short ones (batch.h).
 *
 * Only one worker waits for room in the ledger. While it does, the jobs behind it are tried without waiting,
 * one at a time. A worker holds a lock on its job's byte of a file, so the dispatcher can tell when it has
 * died.
 */
#pragma once

#include "ledger/spool.h"
#include "programs/berth/cli.h"

/* ---- work.c: what a submission stores, as KEY=VALUE ---- */

/* Also takes down the caller's folder, CPUs, umask, priority and limits. */
berth_status work_describe(struct invocation *invocation, const berth_submission *submission,
                           struct arena *arena, struct strings *work);

/* NULL if it has no such key. */
const char *work_value(const struct strings *work, const char *key);

/* Makes the process like the submitter's. */
berth_status work_restore_process(const struct strings *work, const struct strings *environment,
                                  berth_error *error);

/* The file for a standard stream of one job. NULL for no input, or for errors that join the output. */
const char *work_file(struct arena *arena, const struct strings *work, int stream, int64_t index);

/* Points the standard streams at the job's files, and sets its `logs` and `log_from`. */
berth_status work_open_streams(const struct strings *work, struct spool_job *job, struct arena *arena,
                               berth_error *error);

/* Makes the invocation's program a shell that runs the script. */
berth_status use_script(struct invocation *invocation, const char *script);

/* Sets the variables that tell it. False if memory ran out. */
bool export_array_index(int64_t index);

/* ---- schedule.c ---- */

/* Sets when the submission's jobs may start, from berth's options and those of qsub and sbatch. */
berth_status schedule_read(struct invocation *invocation, const berth_submission *submission,
                           struct arena *arena, struct spool_submission *spooled);

/* ---- wake.c ---- */

enum wake {
    WAKE_TO_GO_ON = 'g', /* a worker has found no room */
    WAKE_TO_RETRY = 'r', /* a job that found none may fit now */
    WAKE_TO_QUIT = 'q',  /* another dispatcher is to take over */
};

struct queue_path {
    char text[PATH_MAX + 16];
};

/* The FIFO that the dispatcher reads. It exists for as long as there may be work. */
struct queue_path wake_path(const struct spool *spool);

/* False, with errno, if no dispatcher listens. */
bool wake_send(const struct spool *spool, enum wake wake);

/* Wakes the dispatcher, or starts one. */
berth_status wake_dispatcher(const struct invocation *invocation, const struct spool *spool,
                             berth_error *error);

/* The same for a new job, which also replaces a dispatcher that could not give it the caller's limits. */
berth_status wake_for_submission(const struct invocation *invocation, const struct spool *spool,
                                 berth_error *error);

/* Starts one if the last has died. */
void queue_resume(const struct invocation *invocation);

/* ---- locks.c ---- */

enum { DISPATCHER_LOCK = 0 }; /* the others are the ids of jobs */

/* A descriptor that holds the lock, also in children until they exec; -1 if another has it. */
int queue_lock(const struct spool *spool, int64_t lock);

/* Gives it up for all processes that have the descriptor. */
void queue_unlock(int lock);

/* The dispatcher notes its pid in the file, since such a lock does not tell its holder. */
void dispatcher_sign(int lock);

/* Whether the dispatcher has a lower priority or a lower hard limit than the caller, as its jobs then would.
 */
bool dispatcher_is_more_limited(const struct spool *spool);

/* ---- worker.c ---- */

/* Runs a job that is starting, in a new child of the dispatcher. Returns in each process that it has forked.
 */
void worker_run(struct invocation *invocation, struct spool *spool, const struct spool_job *job, int lock,
                bool may_wait);

/* ---- ending.c ---- */

/* Ends a job that ran as the ledger's history says. With no word there it is lost, or with `!is_gone` left
 * alone. */
berth_status end_from_history(berth_ledger *ledger, struct spool *spool, struct spool_job job, bool is_gone,
                              berth_error *error);

struct last_end {
    enum outcome outcome; /* OUTCOME_UNKNOWN if the history has no job of this name */
    int exit_status;
    int64_t started, ended;
    bool has_run;
};

berth_status history_find_last(berth_ledger *ledger, const char *name, struct last_end *end,
                               berth_error *error);

/* ---- jobs.c: for the commands ---- */

struct job_list {
    struct arena arena;
    struct spool_job *item;
    int count;
};

void job_list_free(struct job_list *list);

/* Replaces the list with copies of the selected jobs. */
berth_status job_list_read(struct spool *spool, enum spool_selection selection, struct spool_target target,
                           struct job_list *list, berth_error *error);

/* Opens the ledger and the caller's spool for it, and creates neither. */
berth_status open_queue(struct invocation *invocation, struct spool *spool);

/* As spool_find(), but a number also stands for job-NUMBER. */
berth_status queue_find(struct spool *spool, const char *name, struct spool_target *target,
                        berth_error *error);

/* The same, and it fails if there is none. */
berth_status queue_require(struct spool *spool, const char *name, struct spool_target *target,
                           berth_error *error);

/* Each is NULL on failure. The second is for a grant whose job's name another user of the ledger has too. */
const char *array_job_name(struct arena *arena, const char *array, int64_t index);
const char *name_for_namesake(struct arena *arena, const char *name);

/* Between two looks at a job that has not ended. It keeps a dispatcher running. */
void queue_pause(const struct invocation *invocation, const struct spool *spool, int *pause_ms);

/* ---- cmd/wait.c ---- */

/* Waits for a spooled job, and tells of it unless it succeeded. Sets the exit status of one that did not. */
berth_status wait_for_spooled(struct invocation *invocation, struct spool *spool, struct spool_target target,
                              int *exit_status);
