/* berth history: lists past jobs. */
#include "programs/berth/cli.h"

static int history(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    return report_ledger(invocation, berth_ledger_history);
}

const struct command history_command = {
    .name = "history",
    .summary = "list past jobs",
    .usage = "[OPTIONS]",
    .description =
        "Lists the last 10,000 jobs, oldest first, with their placement, exit status and peak memory.\n"
        "The peak is that of the whole job under cgroups, and otherwise that of its largest process.",
    .examples =
        "  berth history | tail\n"
        "  berth history --json | jq '.[] | select(.exit_status != 0) | .name'\n",
    .takes = TAKES_STATE,
    .run = history,
};
