/* berth list: shows all grants and waiters, or one grant. */
#include <inttypes.h>

#include "programs/berth/queue/queue.h"
#include "report/report.h"
#include "util/doc/json.h"

/* An array shows as one waiter, for all its jobs that the ledger does not know of yet. */
static void add_queued(berth_snapshot *snapshot, const struct job_list *unfinished)
{
    struct arena *arena = &snapshot->arena;
    struct waiter *waiters = arena_array(arena, struct waiter, snapshot->waiter_count + unfinished->count);
    int count = 0;

    for (; waiters && count < snapshot->waiter_count; count++)
        waiters[count] = snapshot->waiters[count];
    for (const struct spool_job *job = unfinished->item;
         waiters && job < unfinished->item + unfinished->count; job++) {
        const char *name = job->grant_name ? job->grant_name : job->name;
        bool is_known = job->state == JOB_RUNNING || snapshot_find(snapshot, name) ||
                        snapshot_find_waiter(snapshot, name);
        struct waiter waiter = {job->name, geteuid(), job->created, job->command, .reason = job->reason};

        if (job->is_array && job->queued) {
            waiter.name = job->submission_name;
            waiter.reason = arena_printf(arena, "%" PRId64 " of its jobs are queued%s%s", job->queued,
                                         job->is_held && job->state == JOB_QUEUED ? ": " : "",
                                         job->is_held && job->state == JOB_QUEUED ? job->reason : "");
        } else if (is_known) {
            continue;
        }
        waiters[count++] = waiter;
    }
    snapshot->waiters = waiters;
    snapshot->waiter_count = count;
}

/* The spool is read first, so a job that starts meanwhile is in the ledger. */
static int list_all(struct invocation *invocation, struct spool *spool)
{
    CLEANUP(job_list_free) struct job_list unfinished = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(strbuf_free) struct strbuf text = {0};
    berth_error *error = &invocation->error;

    TRY_OR_REPORT(invocation,
                  job_list_read(spool, SPOOL_UNFINISHED, (struct spool_target){0}, &unfinished, error));
    TRY_OR_REPORT(invocation, berth_ledger_snapshot(invocation->ledger, &snapshot, error));
    if (unfinished.count)
        add_queued(snapshot, &unfinished);
    if (invocation->format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&text, list_to_json(snapshot));
        strbuf_add(&text, "\n");
    } else {
        strbuf_add_list(&text, snapshot);
    }
    TRY_OR_REPORT(invocation, text.failed || snapshot->arena.failed ? fail_memory(error) : BERTH_OK);
    report_warnings(invocation);
    return report_text(strbuf_string(&text));
}

static int list(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
    CLEANUP(spool_close) struct spool spool = {0};

    if (!invocation->operand && invocation->format > BERTH_FORMAT_JSON)
        return report_failure(invocation,
                              reject(invocation, "this format describes one grant; expected its NAME"));
    TRY_OR_REPORT(invocation, open_queue(invocation, &spool));
    if (!invocation->operand)
        return list_all(invocation, &spool);
    TRY_OR_REPORT(invocation,
                  berth_ledger_find(invocation->ledger, invocation->operand, &grant, &invocation->error));
    return report_answer(invocation, grant);
}

const struct command list_command = {
    .name = "list",
    .summary = "list the grants",
    .usage = "[NAME] [OPTIONS]",
    .operand = "NAME",
    .description =
        "Lists the running jobs, the named grants and what waits, and says which ledger holds them.\n"
        "With --json, prints an array of their answers. With a NAME, shows that one grant in full.",
    .examples =
        "  berth list\n"
        "  numactl $(berth list db --format numactl) ./app\n"
        "  berth list --json | jq -r '.[] | .name + \" \" + .cpus'\n",
    .takes = TAKES_STATE | TAKES_NO_OPERAND_TOO,
    .formats = FORMATS_FOR_TOOLS,
    .run = list,
};
