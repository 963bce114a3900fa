/* How a spooled job has ended. The ledger knows best, since it also hears of limits and of other users'
 * cancels. */
#include <sys/stat.h>

#include "programs/berth/queue/queue.h"

static berth_status keep_end(void *context, const struct past_job *job, berth_error *error)
{
    (void)error;
    *(struct last_end *)context = (struct last_end){job->outcome, (int)job->exit_status, job->grant.created,
                                                    job->ended, past_job_has_run(job)};
    return BERTH_OK;
}

berth_status history_find_last(berth_ledger *ledger, const char *name, struct last_end *end,
                               berth_error *error)
{
    *end = (struct last_end){.exit_status = NONE};
    return ledger->ops->history(ledger, name, keep_end, end, error);
}

berth_status end_from_history(berth_ledger *ledger, struct spool *spool, struct spool_job job, bool is_gone,
                              berth_error *error)
{
    struct last_end end;
    struct stat log;

    TRY(history_find_last(ledger, job.grant_name, &end, error));
    bool is_known = end.has_run && end.started == job.started;
    if (!is_known && !is_gone)
        return BERTH_OK;
    job.state = JOB_RUNNING;
    job.outcome = is_known ? end.outcome : OUTCOME_LOST;
    job.exit_status = is_known ? end.exit_status : NONE;
    job.reason = NULL;
    for (int i = 0; i < 2; i++)
        job.log_to[i] = job.logs[i] && stat(job.logs[i], &log) == 0 ? log.st_size : NONE;
    return spool_end(spool, &job, error);
}
