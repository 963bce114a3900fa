/* berth convert: prints a request in berth's terms or in Slurm's. */
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "programs/berth/cli.h"

static int convert(struct invocation *invocation)
{
    const char *target = invocation->target ? invocation->target : "";
    bool slurm = strcasecmp(target, "slurm") == 0;
    CLEANUP(freep) char *losses = NULL;
    CLEANUP(freep) char *text = NULL;

    if (!slurm && strcasecmp(target, "berth") != 0)
        return report_failure(invocation, reject(invocation, "expected --to berth or --to slurm"));
    TRY_OR_REPORT(invocation, load_and_compile(invocation));
    TRY_OR_REPORT(invocation, berth_request_convert(invocation->request, invocation->machine,
                                                    slurm ? BERTH_DIALECT_SLURM : BERTH_DIALECT_NONE, &text,
                                                    &losses, &invocation->error));
    return report_document(text, slurm ? "Slurm cannot express " : "a request cannot express ", losses);
}

const struct command convert_command = {
    .name = "convert",
    .summary = "write a request in berth's own terms, or as a script for sbatch",
    .usage = "--to berth|slurm [REQUEST] [OPTIONS]",
    .description = "Prints the translation, and warns of all that the target cannot express.",
    .examples =
        "  berth convert --to berth -l nodes=2:ppn=8,pmem=2gb\n"
        "  berth convert --to slurm --request job.pbs > job.sbatch\n",
    .takes = TAKES_REQUEST | TAKES_TARGET | WITHOUT_JSON,
    .run = convert,
};
