#include "cli/cli.h"

static int list(struct invocation *invocation)
{
    return report_ledger(invocation, berth_ledger_list);
}

const struct command list_command = {
    .name = "list",
    .summary = "list the grants",
    .usage = "[OPTIONS]",
    .description =
        "Lists the running jobs and the named grants, and says which ledger holds them.\n"
        "With --json, prints an array of their answers.",
    .examples =
        "  berth list\n"
        "  berth list --json | jq -r '.[] | .name + \" \" + .cpus'\n",
    .takes = TAKES_STATE,
    .run = list,
};
