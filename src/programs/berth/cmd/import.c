/* berth import: describes a cluster from a batch system's files. */
#include "programs/berth/cli.h"

static int import(struct invocation *invocation)
{
    CLEANUP(freep) char *warnings = NULL;
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, berth_import(invocation->operand, invocation->layouts, &text, &warnings,
                                           &invocation->error));
    return report_document(text, "", warnings);
}

const struct command import_command = {
    .name = "import",
    .summary = "describe a cluster from the files of Slurm or Torque",
    .usage = "FILE [OPTIONS]",
    .operand = "FILE",
    .description =
        "Reads slurm.conf, the output of sinfo -N or Torque's server_priv/nodes, and prints a cluster for\n"
        "--machine. From a mom.layout alone it prints the groups for a site's config.",
    .examples =
        "  berth import /etc/slurm/slurm.conf > cluster.yaml\n"
        "  sinfo -N -o '%N %R %z %m %w %f %G' | berth import - > cluster.yaml\n"
        "  berth import server_priv/nodes --layout smp=mom.layout > cluster.yaml\n",
    .takes = TAKES_LAYOUTS | WITHOUT_JSON | WITHOUT_MACHINE,
    .run = import,
};
