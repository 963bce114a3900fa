#include "programs/berth/queue/batch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/duration.h"

static struct queue_path journal_path(const struct spool *spool, int64_t first)
{
    struct queue_path path;

    snprintf(path.text, sizeof path.text, "%s/batch-%" PRId64, spool_folder(spool), first);
    return path;
}

static void journal_map(struct journal_file *file)
{
    struct stat status;

    if (fstat(file->descriptor, &status) != 0 || status.st_size != sizeof *file->journal)
        return;
    void *mapped = mmap(NULL, sizeof *file->journal, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0);
    file->journal = mapped == MAP_FAILED ? NULL : mapped;
}

void journal_close(struct journal_file *file)
{
    if (file->journal)
        munmap(TAKE(file->journal), sizeof(struct journal));
    closep(&(int){take_descriptor(&file->descriptor)});
}

void journal_remove(const struct spool *spool, int64_t first)
{
    unlink(journal_path(spool, first).text);
}

/*
 * Without a journal the job runs alone. The lock is of the kind that the runner does not inherit, and the
 * blocks are allocated now, so that a full disk causes no SIGBUS.
 */
void journal_create(const struct spool *spool, const struct spool_job *first, const berth_ledger *ledger,
                    const char *token, int size, struct journal_file *file)
{
    const struct queue_path path = journal_path(spool, first->id);

    unlink(path.text);
    file->descriptor = size > 1 ? open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file->descriptor < 0)
        return;
    if (lockf(file->descriptor, F_TLOCK, 0) == 0 &&
        posix_fallocate(file->descriptor, 0, sizeof *file->journal) == 0)
        journal_map(file);
    if (!file->journal) {
        unlink(path.text);
        return;
    }
    snprintf(file->journal->boot, sizeof file->journal->boot, "%s", ledger->boot);
    snprintf(file->journal->token, sizeof file->journal->token, "%s", token);
    file->journal->batch.count = MIN(size, MAX_BATCH);
    file->journal->progress = 1;
}

int batch_close(struct journal *journal)
{
    int started = atomic_fetch_or(&journal->progress, BATCH_CLOSED) & ~BATCH_CLOSED;

    return MIN(MAX(started, 1), MAX_BATCH);
}

/* The jobs that have started, as the spool is to have them. NULL on failure. */
static struct spool_job *list_started(const struct journal *journal, int count, const struct spool_job *first,
                                      const struct strings *work, struct arena *arena)
{
    struct spool_job *jobs = arena_array(arena, struct spool_job, count);

    for (int i = 0; jobs && i < count; i++) {
        const struct journal_entry *entry = &journal->entry[i];
        struct spool_job *job = &jobs[i];

        *job = *first;
        job->id = journal->batch.job[i].id;
        job->target.index = journal->batch.job[i].index;
        job->name = job->grant_name = array_job_name(arena, first->submission_name, job->target.index);
        job->state = JOB_RUNNING;
        job->reason = NULL;
        job->exit_status = (int)entry->exit_status;
        job->outcome = entry->exit_status ? OUTCOME_FAILED : OUTCOME_COMPLETED;
        for (int log = 0; log < 2; log++) {
            job->logs[log] = work_file(arena, work, STDOUT_FILENO + log, job->target.index);
            job->log_from[log] = i ? entry->log_from[log] : first->log_from[log];
            job->log_to[log] = entry->log_to[log];
        }
    }
    return arena->failed ? NULL : jobs;
}

/* Sets the last job's `grant_name`. If the ledger is out of reach, the grant keeps the name that it has. */
static void pass_grant_on(berth_ledger *ledger, const struct journal *journal, struct spool_job *jobs,
                          int count, const char *old_name, struct arena *arena)
{
    struct earlier_job earlier[MAX_EARLIER_JOBS];
    struct spool_job *last = &jobs[count - 1];
    struct succession succession = {journal->token, last->name, earlier, count - 1};

    for (int i = 0; i < succession.count; i++) {
        const struct journal_entry *entry = &journal->entry[i];

        earlier[i] = (struct earlier_job){jobs[i].name,       entry->started,     entry->ended,
                                          entry->exit_status, entry->peak_memory, entry->cpu_time};
    }
    berth_status status = count > 1 ? ledger->ops->pass_on(ledger, &succession, NULL) : BERTH_FAILED;
    if (status == BERTH_INVALID && (succession.name = name_for_namesake(arena, last->name)))
        status = ledger->ops->pass_on(ledger, &succession, NULL);
    last->grant_name = status == BERTH_OK ? succession.name : old_name;
}

berth_status batch_dissolve(berth_ledger *ledger, struct spool *spool, struct journal *journal,
                            struct spool_job *job, struct arena *arena, berth_error *error)
{
    int count = batch_close(journal);
    int64_t first = job->id;
    struct strings work;
    struct strings environment;

    TRY(spool_connect(spool, false, error));
    if (!spool->file.db)
        return fail(error, BERTH_FAILED, "the job has left the spool");
    TRY(spool_read_work(spool, job->target.submission, arena, &work, &environment, error));
    struct spool_job *jobs = list_started(journal, count, job, &work, arena);
    if (!jobs)
        return fail_memory(error);
    pass_grant_on(ledger, journal, jobs, count, job->grant_name, arena);
    TRY(spool_dissolve_batch(spool, first, jobs, count, error));
    *job = jobs[count - 1];
    journal_remove(spool, first);
    return BERTH_OK;
}

bool batch_is_abandoned(const struct spool *spool, const struct spool_job *job)
{
    CLEANUP(closep) int file = open(journal_path(spool, job->id).text, O_RDWR | O_CLOEXEC);
    struct stat status;

    /* A supervisor that is done removes the file before it gives up the lock. */
    return file >= 0 && lockf(file, F_TEST, 0) == 0 && fstat(file, &status) == 0 && status.st_nlink;
}

berth_status batch_recover(berth_ledger *ledger, struct spool *spool, const struct spool_job *job,
                           berth_error *error)
{
    const struct queue_path path = journal_path(spool, job->id);
    CLEANUP(journal_close) struct journal_file file = {open(path.text, O_RDWR | O_CLOEXEC), NULL};
    CLEANUP(arena_free) struct arena arena = {0};
    struct spool_job last = *job;

    journal_map(&file);
    if (file.journal && strncmp(file.journal->boot, ledger->boot, sizeof file.journal->boot) == 0)
        return batch_dissolve(ledger, spool, file.journal, &last, &arena, error);
    TRY(spool_dissolve_batch(spool, job->id, NULL, 0, error));
    unlink(path.text);
    return BERTH_OK;
}

berth_status batches_end(const struct invocation *invocation, struct spool *spool, struct spool_target target,
                         berth_error *error)
{
    enum { PATIENCE_MS = 5000 };
    CLEANUP(job_list_free) struct job_list active = {0};
    int64_t end = milliseconds_steady() + PATIENCE_MS;
    int pause = 0;

    TRY(job_list_read(spool, SPOOL_ACTIVE, target, &active, error));
    for (int waits = 0; waits < 2; waits++) {
        for (const struct spool_job *job = active.item; job < active.item + active.count; job++) {
            const struct queue_path path = journal_path(spool, job->id);

            if (job->state != JOB_RUNNING ||
                (target.submission && target.submission != job->target.submission))
                continue;
            CLEANUP(journal_close) struct journal_file file = {open(path.text, O_RDWR | O_CLOEXEC), NULL};
            journal_map(&file);
            if (file.journal)
                batch_close(file.journal);
            while (waits && access(path.text, F_OK) == 0 && milliseconds_steady() < end)
                queue_pause(invocation, spool, &pause);
        }
    }
    return BERTH_OK;
}
