/* berth topo: shows the machine and who holds each part. */
#include "programs/berth/cli.h"

static int topo(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, open_ledger_to_read(invocation));
    return wants_picture(invocation) ? report_picture(invocation, NULL)
                                     : report_ledger(invocation, berth_ledger_topology);
}

const struct command topo_command = {
    .name = "topo",
    .summary = "show the machine, what is free on it, and who holds the rest",
    .usage = "[OPTIONS]",
    .description =
        "Draws a line for each NUMA node, with a character for each core and a blank between L3 caches.\n"
        "Each grant has a letter. Colour is used on a terminal, unless NO_COLOR is set.",
    .examples =
        "  berth topo\n"
        "  berth topo --machine examples/machines/edge.yaml\n"
        "  berth topo --format svg > host.svg\n"
        "  berth topo --json | jq '.numa[] | {id, free_cpus}'\n",
    .takes = TAKES_STATE,
    .formats = FORMAT_SVG | FORMAT_HTML,
    .run = topo,
};
