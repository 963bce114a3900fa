/* berth cancel: ends a job, or a request that waits. */
#include "programs/berth/cli.h"

static int cancel(struct invocation *invocation)
{
    bool cancelled = false;

    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, berth_ledger_cancel(invocation->ledger, invocation->operand, &cancelled,
                                                  &invocation->error));
    return report_done(invocation,
                       cancelled ? "cancelled" : "nothing to cancel: there is no job or waiter called",
                       invocation->operand);
}

const struct command cancel_command = {
    .name = "cancel",
    .summary = "end a waiting request, or a job with all its processes",
    .usage = "NAME [OPTIONS]",
    .operand = "NAME",
    .description =
        "A job's processes get SIGTERM, and after 5 seconds SIGKILL. Only its owner and root may cancel it.\n"
        "For a named grant, it ends what berth exec has started there, and the grant stays.",
    .examples = "  berth cancel job-12\n",
    .takes = TAKES_STATE,
    .run = cancel,
};
