/*
 * Short jobs of an array run in batches, since taking a grant and syncing the spool cost ten times as much as
 * a short job does.
 *
 * A worker that has a grant for one job claims the next ones too, in the same transaction. Its task is then
 * the runner (runner.c), which starts them one after another and notes each in the journal, a mapped file.
 * The batch is closed when it has run out or had its time. Then it is dissolved: the jobs that have ended go
 * to the history and the spool, those that have not started are queued again, and the grant passes to the
 * last job that has started. From there on that is a job like any other, however long it takes.
 *
 * The journal outlasts any process, so the dispatcher can dissolve a batch whose supervisor was killed. It
 * does not outlast a loss of power, after which all jobs of the batch count as lost.
 */
#pragma once

#include "programs/berth/queue/queue.h"

enum {
    BATCH_MS = 200,        /* what a batch is sized for */
    BATCH_CLOSES_MS = 400, /* after which it starts no further job */
    BATCH_CLOSED = 1 << 30,
};

struct journal_entry {
    int64_t started, ended; /* seconds since 1970 */
    int64_t exit_status, peak_memory, cpu_time;
    int64_t log_from[2], log_to[2];
};

struct journal {
    char boot[40], token[17];
    /* How many jobs have started, and BATCH_CLOSED. All entries but the last of those are complete. */
    _Atomic int progress;
    struct spool_batch batch;
    struct journal_entry entry[MAX_BATCH];
};

/* Its descriptor has a lock, which shows that the supervisor lives. */
struct journal_file {
    int descriptor;
    struct journal *journal; /* NULL if there is none */
};

void journal_close(struct journal_file *file);

/* Starts the journal of a batch that begins with this job, and with `size` 1 only removes an old one. */
void journal_create(const struct spool *spool, const struct spool_job *first, const berth_ledger *ledger,
                    const char *token, int size, struct journal_file *file);

void journal_remove(const struct spool *spool, int64_t first);

/* Closes the batch, and returns how many of its jobs have started. */
int batch_close(struct journal *journal);

/* Closes and dissolves a batch, and removes its journal. `job` is the first, and becomes the last that has
 * started. */
berth_status batch_dissolve(berth_ledger *ledger, struct spool *spool, struct journal *journal,
                            struct spool_job *job, struct arena *arena, berth_error *error);

/* Whether the job has begun a batch whose supervisor has died. */
bool batch_is_abandoned(const struct spool *spool, const struct spool_job *job);

/* For a running job that has no supervisor: dissolves its batch, if it has begun one. */
berth_status batch_recover(berth_ledger *ledger, struct spool *spool, const struct spool_job *job,
                           berth_error *error);

/* Closes the batches of a target's submission, or of all, and waits a moment until they are dissolved. */
berth_status batches_end(const struct invocation *invocation, struct spool *spool, struct spool_target target,
                         berth_error *error);

/* In the task's process, once that is bound. The streams are the first job's. */
_Noreturn void runner_run(struct journal *journal, const struct strings *work, const struct spool_job *first,
                          char **program);
