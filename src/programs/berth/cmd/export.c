/* berth export: prints a machine as a description, or for Slurm. */
#include <string.h>

#include "programs/berth/cli.h"

static int export(struct invocation *invocation)
{
    static const char *const names[] = {"slurm.conf", "gres.conf", "machine"};
    static const berth_format formats[] = {BERTH_FORMAT_SLURM_CONF, BERTH_FORMAT_GRES_CONF,
                                           BERTH_FORMAT_MACHINE};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(invocation->operand, names[i]) == 0) {
            invocation->format = formats[i];
            TRY_OR_REPORT(invocation, open_ledger_to_read(invocation));
            return report_ledger(invocation, berth_ledger_topology);
        }
    }
    return report_failure(
        invocation,
        reject(invocation, "found \"%s\"; expected slurm.conf, gres.conf or machine", invocation->operand));
}

const struct command export_command = {
    .name = "export",
    .summary = "describe a host to Slurm, or for a cluster's file",
    .usage = "slurm.conf|gres.conf|machine [OPTIONS]",
    .operand = "what to export",
    .description =
        "Prints the lines of a host or a cluster for slurm.conf or gres.conf, less what is reserved or "
        "drained,\n"
        "or a host's description for --machine.",
    .examples =
        "  berth export slurm.conf > /etc/slurm/hosts/$(hostname -s).conf\n"
        "  berth export gres.conf --machine cluster.yaml > /etc/slurm/gres.conf\n"
        "  berth export machine > medium.yaml\n",
    .takes = TAKES_STATE | WITHOUT_JSON,
    .run = export,
};
