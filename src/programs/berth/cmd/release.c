/* berth release: gives up a named grant. */
#include "programs/berth/cli.h"

static int release(struct invocation *invocation)
{
    bool released = false;

    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, berth_ledger_release(invocation->ledger, invocation->operand, &released,
                                                   &invocation->error));
    return report_done(invocation, released ? "released" : "nothing to release: there is no grant called",
                       invocation->operand);
}

const struct command release_command = {
    .name = "release",
    .summary = "give up a named grant",
    .usage = "NAME [OPTIONS]",
    .operand = "NAME",
    .description =
        "Gives up a grant made by berth alloc. Repeating the command is harmless.\n"
        "Commands that still run in it are not stopped, and keep its resources until they end.",
    .examples = "  berth release db\n",
    .takes = TAKES_STATE,
    .run = release,
};
