/* berth list: shows all grants and waiters, or one grant. */
#include "programs/berth/cli.h"

static int list(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;

    if (!invocation->operand && invocation->format > BERTH_FORMAT_JSON)
        return report_failure(invocation,
                              reject(invocation, "this format describes one grant; expected its NAME"));
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    if (!invocation->operand)
        return report_ledger(invocation, berth_ledger_list);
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
