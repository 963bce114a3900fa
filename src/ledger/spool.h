/*
 * The spool: one user's batch jobs for one ledger, from their submission until long after their end.
 *
 * It is a database of its own in that user's private folder, so nobody who shares the ledger can read a job's
 * environment or change its command. A queued job is only a row. The dispatcher (programs/berth/queue/)
 * takes rows in order, and each then waits for room in the ledger as any other request does.
 *
 *   queued -> starting -> running -> ended      A job that is starting has run nothing, and may go back to
 *      ^---------'-----------'                  queued at any time. One that ran goes back only for a retry.
 */
#pragma once

#include "ledger/ledger.h"
#include "util/index_list.h"

enum { NO_INDEX = -1, MAX_SPOOLED_JOBS = 1000 * 1000 };

/* The database stores these numbers. */
enum job_state { JOB_QUEUED, JOB_STARTING, JOB_RUNNING, JOB_ENDED };

struct spool {
    berth_ledger file; /* only its database and folder are set, for store/sql.h */
};

/* The jobs of a submission, or one of them. */
struct spool_target {
    int64_t submission; /* 0 for none */
    int64_t index;      /* NO_INDEX for all */
};

enum dependency_kind { AFTER_START, AFTER_OK, AFTER_NOT_OK, AFTER_ANY };

struct dependency {
    enum dependency_kind kind;
    const char *name;
    int64_t count; /* of an array's jobs; 0 for all */
    bool reversed; /* whether the named job is to wait for the new one */
};

/* One job, or an array of jobs. */
struct spool_submission {
    const char *name;    /* that commands take */
    const char *label;   /* qsub's -N */
    const char *command; /* as one line, for people */
    struct strings work, environment;
    struct index_list array; /* empty for one job */
    int retries;
    bool held;
    int64_t not_before, give_up_at; /* milliseconds since 1970, or 0 */
    const struct dependency *dependencies;
    int dependency_count;
    int64_t awaited; /* the dependencies that later jobs will add */
};

/* Its strings last only as long as the call that hands it out. Those of the last two lines may be NULL. */
struct spool_job {
    int64_t id;
    struct spool_target target;
    enum job_state state;
    enum outcome outcome;
    int tries, exit_status;                    /* the status is NONE if it is not known */
    int64_t created, started, ended;           /* seconds since 1970, or 0 */
    bool is_array, is_held;                    /* held also by a dependency or a start time */
    int64_t queued, active, succeeded, failed; /* the jobs of its submission */
    int next_batch_size;                       /* for spool_end(); 0 leaves it */
    int64_t log_from[2], log_to[2];            /* offsets; the ends are NONE until it has ended */
    const char *name, *submission_name, *label, *command;
    const char *reason; /* why it waits, or why it ended without running */
    const char *grant_name, *logs[2];
};

typedef berth_status spool_visitor(void *context, const struct spool_job *job, berth_error *error);

/* Sets the folder, and touches nothing. The caller closes the spool either way. */
berth_status spool_locate(const berth_ledger *ledger, struct spool *spool, berth_error *error);

/* Without `create`, a spool that does not exist stays closed, and reads as empty. */
berth_status spool_connect(struct spool *spool, bool create, berth_error *error);

/* Both of those. */
berth_status spool_open(const berth_ledger *ledger, bool create, struct spool *spool, berth_error *error);

/* A child of fork() must not inherit an open database. */
void spool_disconnect(struct spool *spool);
void spool_close(struct spool *spool);

static inline const char *spool_folder(const struct spool *spool)
{
    return spool->file.place.folder;
}

/* ---- For users' commands ---- */

/* Survives a loss of power once it has returned. */
berth_status spool_submit(struct spool *spool, const struct spool_submission *submission, berth_error *error);

/* The latest submission of this name. NAME[N] is one job of an array, and NAME[] all of them. */
berth_status spool_find(struct spool *spool, const char *name, struct spool_target *target,
                        berth_error *error);

enum spool_selection {
    SPOOL_EACH_JOB,   /* of a target */
    SPOOL_SUMMARY,    /* of a target: its first job that has not ended, or else its last */
    SPOOL_UNFINISHED, /* such a summary of each submission that has not ended */
    SPOOL_ACTIVE,     /* each job that is starting or running, but for those that a batch has claimed */
    SPOOL_READY,      /* the next job of the first few submissions that could start */
    SPOOL_NEVER_RAN,  /* the latest jobs that ended without a try, oldest first */
};

berth_status spool_visit(struct spool *spool, enum spool_selection selection, struct spool_target target,
                         spool_visitor *visit, void *context, berth_error *error);

/*
 * Ends the target's jobs that have not run, and takes their retries from those that run. A submission of 0
 * stands for all. `count` gets the number of both.
 */
berth_status spool_cancel(struct spool *spool, struct spool_target target, int64_t *count,
                          berth_error *error);

/* Holds back all jobs of a submission that have not run, or lets them go. */
berth_status spool_hold(struct spool *spool, int64_t submission, bool held, berth_error *error);

/* ---- For the dispatcher and its jobs ---- */

/* Lifts the start times that have come, and ends the jobs that have waited too long. `next` may be FOREVER.
 */
berth_status spool_apply_times(struct spool *spool, int64_t *next, berth_error *error);

/* Copies a submission's lists into `arena`. */
berth_status spool_read_work(struct spool *spool, int64_t submission, struct arena *arena,
                             struct strings *work, struct strings *environment, berth_error *error);

/* Moves a job between queued and starting. `moved` is false if it was in neither of those. */
berth_status spool_move(struct spool *spool, int64_t job, enum job_state to, bool *moved, berth_error *error);

/* Notes why a starting job waits. `is_wanted` is false if it has been cancelled or held since. */
berth_status spool_note_waiting(struct spool *spool, int64_t job, const char *grant_name, const char *reason,
                                bool *is_wanted, berth_error *error);

enum { MAX_BATCH = MAX_EARLIER_JOBS + 1 };

/* Short jobs of an array that are to run in one grant, one after another. */
struct spool_batch {
    int count;
    struct {
        int64_t id, index;
    } job[MAX_BATCH];
};

/* How many of the submission's jobs the next batch should have. */
berth_status spool_batch_size(struct spool *spool, int64_t submission, int64_t *size, berth_error *error);

/*
 * Makes a starting job running, with `job`'s grant and logs. Unless `batch` is NULL, it gets that job and the
 * next queued ones, up to its `count`, and these count as running too. This survives a loss of power, so no
 * job runs twice.
 */
berth_status spool_start(struct spool *spool, const struct spool_job *job, struct spool_batch *batch,
                         bool *is_wanted, berth_error *error);

/*
 * Dissolves the batch that began with job `first`. Of the jobs in `started`, all but the last have ended, and
 * the last runs on as any other job does. The batch's other jobs are queued again. With a `count` of 0 it is
 * not known which have started, and all count as running.
 */
berth_status spool_dissolve_batch(struct spool *spool, int64_t first, const struct spool_job *started,
                                  int count, berth_error *error);

/* Ends a job that is in `job->state` as `job` says, or queues it again if it ran, failed and has retries
 * left. */
berth_status spool_end(struct spool *spool, const struct spool_job *job, berth_error *error);
