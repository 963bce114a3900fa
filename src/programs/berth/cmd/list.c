#include "programs/berth/cli.h"

static int list(struct invocation *invocation)
{
    berth_answer *grant = NULL;

    if (!invocation->operand && invocation->format > BERTH_FORMAT_JSON)
        return report_failure(invocation,
                              berth_error_set(&invocation->error, BERTH_INVALID,
                                              "this format describes one grant; expected its NAME"));
    berth_status status = open_ledger(invocation, 0);
    if (!invocation->operand)
        return report_ledger(invocation, status, berth_ledger_list);
    if (status == BERTH_OK)
        status = berth_ledger_find(invocation->ledger, invocation->operand, &grant, &invocation->error);
    return report_outcome(invocation, status, grant);
}

const struct command list_command = {
    .name = "list",
    .summary = "list the grants",
    .usage = "[NAME] [OPTIONS]",
    .operand = "NAME",
    .description =
        "Lists the running jobs and the named grants, and says which ledger holds them.\n"
        "With --json, prints an array of their answers. With a NAME, shows that one grant in full.",
    .examples =
        "  berth list\n"
        "  numactl $(berth list db --format numactl) ./app\n"
        "  berth list --json | jq -r '.[] | .name + \" \" + .cpus'\n",
    .takes = TAKES_STATE | TAKES_NO_OPERAND_TOO,
    .formats = FORMATS_FOR_TOOLS,
    .run = list,
};
