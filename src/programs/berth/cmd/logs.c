/* berth logs: prints what a queued job has written. */
#include <fcntl.h>
#include <sys/stat.h>

#include "programs/berth/queue/queue.h"

/* Other jobs may have written to the same file before and after this one. */
static berth_status copy_news(const struct spool_job *job, int log, int64_t *offset, berth_error *error)
{
    FILE *stream = log ? stderr : stdout;
    char bytes[1 << 16];
    struct stat status;

    if (!job->logs[log] || (log && strcmp(job->logs[0], job->logs[1]) == 0))
        return BERTH_OK;
    CLEANUP(closep) int file = open(job->logs[log], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0 || fstat(file, &status) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot read %s", job->logs[log]);
    int64_t end = job->log_to[log] == NONE ? status.st_size : job->log_to[log];
    for (*offset = MAX(*offset, job->log_from[log]); *offset < end;) {
        ssize_t count = pread(file, bytes, (size_t)MIN((int64_t)sizeof bytes, end - *offset), *offset);

        if (count < 0)
            return fail_errno(error, BERTH_FAILED, "cannot read %s", job->logs[log]);
        if (!count)
            break;
        fwrite(bytes, 1, (size_t)count, stream);
        *offset += count;
    }
    return fflush(stream) == 0 ? BERTH_OK : fail_errno(error, BERTH_FAILED, "cannot write the log");
}

static berth_status print_job(struct invocation *invocation, struct spool *spool, struct spool_target target)
{
    CLEANUP(job_list_free) struct job_list job = {0};
    int64_t offsets[2] = {0};

    for (int pause = 0;; queue_pause(invocation, spool, &pause)) {
        TRY(job_list_read(spool, SPOOL_EACH_JOB, target, &job, &invocation->error));
        for (int log = 0; job.count && log < 2; log++)
            TRY(copy_news(job.item, log, &offsets[log], &invocation->error));
        if (!job.count || !invocation->follow || job.item->state == JOB_ENDED)
            return BERTH_OK;
    }
}

static int logs(struct invocation *invocation)
{
    CLEANUP(spool_close) struct spool spool = {0};
    CLEANUP(job_list_free) struct job_list jobs = {0};
    struct spool_target target;

    TRY_OR_REPORT(invocation, open_queue(invocation, &spool));
    TRY_OR_REPORT(invocation, queue_require(&spool, invocation->operand, &target, &invocation->error));
    TRY_OR_REPORT(invocation, job_list_read(&spool, SPOOL_EACH_JOB, target, &jobs, &invocation->error));
    for (int i = 0; i < jobs.count; i++)
        if (invocation->follow || jobs.item[i].tries)
            TRY_OR_REPORT(invocation, print_job(invocation, &spool, jobs.item[i].target));
    return EXIT_SUCCESS;
}

const struct command logs_command = {
    .name = "logs",
    .summary = "print the output of a job that you queued on this host",
    .usage = "NAME [OPTIONS]",
    .operand = "NAME",
    .description =
        "Prints what the job has written so far, in all its tries. Errors with a file of their own go to "
        "standard\n"
        "error. For an array it prints each job in turn, and NAME[N] is one of them.",
    .examples =
        "  berth logs -f train\n"
        "  berth logs 'sweep[7]'\n",
    .takes = TAKES_STATE | TAKES_FOLLOW | WITHOUT_JSON,
    .run = logs,
};
