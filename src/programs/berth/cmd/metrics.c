/* berth metrics: prints the ledger for Prometheus. */
#include "programs/berth/cli.h"

static int metrics(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    return report_ledger(invocation, berth_ledger_metrics);
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "print the ledger as Prometheus text",
    .usage = "[OPTIONS]",
    .description =
        "Prints gauges of the CPUs, memory and devices that are held and free, and of the grants and "
        "waiters.",
    .examples = "  berth metrics >berth.prom.new && mv berth.prom.new berth.prom\n",
    .takes = TAKES_STATE,
    .run = metrics,
};
