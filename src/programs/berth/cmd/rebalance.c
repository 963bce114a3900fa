/* berth rebalance: moves movable jobs. */
#include "programs/berth/cli.h"

static int rebalance(struct invocation *invocation)
{
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, berth_ledger_rebalance(invocation->ledger, invocation->dry_run,
                                                     invocation->format, &text, &invocation->error));
    report_warnings(invocation);
    return report_text(text);
}

const struct command rebalance_command = {
    .name = "rebalance",
    .summary = "move jobs to better places, or to make room for a waiter",
    .usage = "[OPTIONS]",
    .description =
        "Moves your jobs that were started with --movable, pages and all; as root, those of every user.\n"
        "A job moves only to a better place, or to let a waiting job start.",
    .examples =
        "  berth rebalance --dry-run\n"
        "  berth rebalance\n",
    .takes = TAKES_STATE | TAKES_DRY_RUN,
    .run = rebalance,
};
