/* berth wait: waits for jobs to end. */
#include <inttypes.h>

#include "programs/berth/queue/queue.h"

static void tell_of_failure(const char *name, enum outcome outcome, int exit_status, const char *reason)
{
    berth_error line;

    if (exit_status == NONE)
        berth_error_set(&line, BERTH_OK, "%s: %s%s%s", name, outcome_name(outcome), reason ? ": " : "",
                        reason ? reason : "");
    else
        berth_error_set(&line, BERTH_OK, "%s: %s, with status %d", name, outcome_name(outcome), exit_status);
    fprintf(stderr, "berth: %s\n", line.message);
}

struct failures {
    int64_t count;
    int exit_status;
};

enum { MAX_TOLD = 10 };

static berth_status note_failure(void *context, const struct spool_job *job, berth_error *error)
{
    struct failures *failures = context;

    (void)error;
    if (job->outcome == OUTCOME_COMPLETED)
        return BERTH_OK;
    if (failures->count++ < MAX_TOLD)
        tell_of_failure(job->name, job->outcome, job->exit_status, job->reason);
    failures->exit_status = MAX(job->exit_status, EXIT_FAILURE);
    return BERTH_OK;
}

/* Each line replaces the last. The terminal does not wrap meanwhile, or only its end would be replaced. */
static void show_progress(const struct spool_job *job, bool is_whole_array)
{
    berth_error line;

    if (is_whole_array)
        berth_error_set(&line, BERTH_OK,
                        "%s: %" PRId64 " of %" PRId64 " have ended, and %" PRId64 " of them failed",
                        job->submission_name, job->succeeded + job->failed,
                        job->succeeded + job->failed + job->active + job->queued, job->failed);
    else
        berth_error_set(&line, BERTH_OK, "%s %s%s", job->name,
                        job->state == JOB_RUNNING ? "runs"
                        : job->reason             ? "waits: "
                                                  : "starts",
                        job->reason ? job->reason : "");
    fprintf(stderr, "\r\033[K\033[?7l%s\033[?7h", line.message);
}

berth_status wait_for_spooled(struct invocation *invocation, struct spool *spool, struct spool_target target,
                              int *exit_status)
{
    CLEANUP(job_list_free) struct job_list summary = {0};
    struct failures failures = {0, *exit_status};
    bool has_shown = false;

    for (int pause = 0;; queue_pause(invocation, spool, &pause)) {
        TRY(job_list_read(spool, SPOOL_SUMMARY, target, &summary, &invocation->error));
        if (!summary.count || summary.item->state == JOB_ENDED)
            break;
        if ((has_shown = isatty(STDERR_FILENO)))
            show_progress(summary.item, summary.item->is_array && target.index == NO_INDEX);
    }
    if (has_shown)
        fputs("\r\033[K", stderr);
    if (summary.count && summary.item->failed)
        TRY(spool_visit(spool, SPOOL_EACH_JOB, target, note_failure, &failures, &invocation->error));
    if (failures.count > MAX_TOLD)
        fprintf(stderr, "berth: and %" PRId64 " more\n", failures.count - MAX_TOLD);
    *exit_status = failures.exit_status;
    return BERTH_OK;
}

static berth_status is_in_ledger(struct invocation *invocation, const char *name, bool *is_there)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;

    TRY(berth_ledger_snapshot(invocation->ledger, &snapshot, &invocation->error));
    const struct grant *grant = snapshot_find(snapshot, name);
    const struct waiter *waiter = snapshot_find_waiter(snapshot, name);
    *is_there = (grant && grant_is_job(grant)) || (waiter && waiter->command);
    return BERTH_OK;
}

/* For a job of berth run's. With no `exit_status`, it only makes sure that there is one. */
static berth_status wait_in_ledger(struct invocation *invocation, struct spool *spool, const char *name,
                                   int *exit_status)
{
    struct last_end end;
    bool is_there;

    for (int pause = 0;; queue_pause(invocation, spool, &pause)) {
        TRY(is_in_ledger(invocation, name, &is_there));
        if (is_there && !exit_status)
            return BERTH_OK;
        if (!is_there)
            break;
    }
    TRY(history_find_last(invocation->ledger, name, &end, &invocation->error));
    if (!end.outcome)
        return reject(invocation, "there is no job called \"%s\"", name);
    if (exit_status && end.outcome != OUTCOME_COMPLETED) {
        tell_of_failure(name, end.outcome, end.exit_status, NULL);
        *exit_status = EXIT_FAILURE;
    }
    return BERTH_OK;
}

/* berth run may have taken the name of a spooled job that has ended. */
static berth_status find_spooled(struct invocation *invocation, struct spool *spool, const char *name,
                                 struct spool_target *target)
{
    CLEANUP(job_list_free) struct job_list summary = {0};
    struct last_end end;
    bool is_there;

    TRY(queue_find(spool, name, target, &invocation->error));
    if (target->submission)
        TRY(job_list_read(spool, SPOOL_SUMMARY, *target, &summary, &invocation->error));
    if (!summary.count || summary.item->state != JOB_ENDED || summary.item->is_array)
        return BERTH_OK;
    TRY(is_in_ledger(invocation, name, &is_there));
    TRY(history_find_last(invocation->ledger, name, &end, &invocation->error));
    if (summary.item->grant_name && strcmp(summary.item->grant_name, name) != 0)
        return BERTH_OK;
    if ((is_there && summary.item->tries) || end.started > summary.item->ended)
        target->submission = 0;
    return BERTH_OK;
}

static berth_status wait_for_each(struct invocation *invocation, struct spool *spool, int *exit_status)
{
    for (int i = 0; i < invocation->operands.count; i++) {
        struct spool_target target;

        TRY(find_spooled(invocation, spool, invocation->operands.item[i], &target));
        if (!target.submission)
            TRY(wait_in_ledger(invocation, spool, invocation->operands.item[i], exit_status));
        else if (exit_status)
            TRY(wait_for_spooled(invocation, spool, target, exit_status));
    }
    return BERTH_OK;
}

static int wait_for_jobs(struct invocation *invocation)
{
    CLEANUP(spool_close) struct spool spool = {0};
    int exit_status = EXIT_SUCCESS;

    TRY_OR_REPORT(invocation, open_queue(invocation, &spool));
    /* A mistyped name is told of now, and not hours later. */
    TRY_OR_REPORT(invocation, wait_for_each(invocation, &spool, NULL));
    TRY_OR_REPORT(invocation, wait_for_each(invocation, &spool, &exit_status));
    return exit_status ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command wait_command = {
    .name = "wait",
    .summary = "wait until jobs have ended",
    .usage = "NAME... [OPTIONS]",
    .operand = "NAME",
    .description =
        "Waits for jobs on this host, or for all jobs of an array. The exit status is 0 if all succeeded.\n"
        "Otherwise it is 1, and berth says how the others ended. On a terminal it shows their progress.",
    .examples = "  berth wait sweep && ./plot\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | WITHOUT_JSON,
    .run = wait_for_jobs,
};
