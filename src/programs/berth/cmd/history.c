/* berth history: lists past jobs. Those that ended in the spool, unknown to the ledger, go between the
 * ledger's. */
#include "programs/berth/queue/queue.h"
#include "report/report.h"
#include "util/duration.h"
#include "util/moment.h"
#include "util/user.h"

struct selection {
    struct invocation *invocation;
    int64_t since, until; /* milliseconds since 1970 */
    struct job_list never_ran;
    int next; /* of those */
    bool name_is_known;
    history_visitor *visit;
    void *context;
};

static void selection_free(struct selection *selection)
{
    job_list_free(&selection->never_ran);
}

/* The name of an array stands for its jobs. */
static bool has_name(const char *name, const char *wanted)
{
    return strncmp(name, wanted, strlen(wanted)) == 0 && strchr("[", name[strlen(wanted)]);
}

static berth_status offer(struct selection *selection, const struct past_job *job, berth_error *error)
{
    const char *name = selection->invocation->name;
    const char *user = selection->invocation->user;
    uid_t uid = job->grant.uid;

    if (name && !has_name(job->grant.name, name))
        return BERTH_OK;
    selection->name_is_known = true;
    if (job->ended < selection->since / 1000 || job->grant.created > selection->until / 1000 ||
        (user && strcmp(user, number_text(uid).text) != 0 && strcmp(user, user_name(uid).text) != 0))
        return BERTH_OK;
    return selection->visit(selection->context, job, error);
}

static berth_status offer_spooled(struct selection *selection, int64_t ended_before, berth_error *error)
{
    for (; selection->next < selection->never_ran.count; selection->next++) {
        const struct spool_job *job = &selection->never_ran.item[selection->next];
        const struct past_job past = {{.name = job->name,
                                       .kind = BERTH_GRANT_JOB,
                                       .uid = geteuid(),
                                       .created = job->created,
                                       .command = job->command},
                                      job->reason,
                                      job->ended,
                                      job->outcome,
                                      NONE,
                                      NONE,
                                      0};

        if (job->ended >= ended_before)
            break;
        if (!job->grant_name)
            TRY(offer(selection, &past, error));
    }
    return BERTH_OK;
}

static berth_status offer_in_order(void *selection, const struct past_job *job, berth_error *error)
{
    TRY(offer_spooled(selection, job->ended, error));
    return offer(selection, job, error);
}

static berth_status visit_selected(void *source, history_visitor *visit, void *context, berth_error *error)
{
    struct selection *selection = source;
    berth_ledger *ledger = selection->invocation->ledger;

    selection->visit = visit;
    selection->context = context;
    TRY(ledger->ops->history(ledger, NULL, offer_in_order, selection, error));
    TRY(offer_spooled(selection, FOREVER, error));
    if (selection->invocation->name && !selection->name_is_known)
        return fail(error, BERTH_INVALID, "no past job is called \"%s\"", selection->invocation->name);
    return BERTH_OK;
}

static berth_status read_moment(struct invocation *invocation, const char *option, const char *text,
                                int64_t *moment)
{
    if (text && !moment_parse(text, MOMENT_AGO, moment))
        return reject(invocation, "%s: found \"%s\"; expected " MOMENT_FORMS, option, text);
    return BERTH_OK;
}

static int history(struct invocation *invocation)
{
    CLEANUP(selection_free) struct selection selection = {invocation, .until = FOREVER};
    CLEANUP(spool_close) struct spool spool = {0};
    CLEANUP(freep) char *text = NULL;
    berth_error *error = &invocation->error;

    TRY_OR_REPORT(invocation, read_moment(invocation, "--since", invocation->since, &selection.since));
    TRY_OR_REPORT(invocation, read_moment(invocation, "--until", invocation->until, &selection.until));
    TRY_OR_REPORT(invocation, open_queue(invocation, &spool));
    TRY_OR_REPORT(invocation, job_list_read(&spool, SPOOL_NEVER_RAN, (struct spool_target){0},
                                            &selection.never_ran, error));
    TRY_OR_REPORT(invocation, report_history(visit_selected, &selection, invocation->format, &text, error));
    report_warnings(invocation);
    return report_text(text);
}

const struct command history_command = {
    .name = "history",
    .summary = "list past jobs",
    .usage = "[OPTIONS]",
    .description =
        "Lists the last 10,000 jobs, oldest first, with their placement, exit status, peak memory and CPU\n"
        "time, and then the totals by user. Efficiency is CPU time as a share of what was granted.\n"
        "The peak is that of the whole job under cgroups, and otherwise that of its largest process.",
    .examples =
        "  berth history --name sweep --since 2h\n"
        "  berth history --json | jq '.[] | select(.exit_status != 0) | .name'\n",
    .takes = TAKES_STATE | TAKES_FILTERS,
    .run = history,
};
