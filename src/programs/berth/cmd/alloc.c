#include "programs/berth/cli.h"

static int alloc(struct invocation *invocation)
{
    berth_answer *answer = NULL;
    berth_status status = invocation->name
                              ? open_ledger(invocation, BERTH_OPEN_CREATE)
                              : berth_error_set(&invocation->error, BERTH_INVALID,
                                                "--name is missing; a grant is released by its name");

    if (status == BERTH_OK)
        status = berth_ledger_allocate(invocation->ledger,
                                       &BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = invocation->name,
                                                         .job = invocation->job, .flags = BERTH_EXPLAIN),
                                       &answer, NULL, &invocation->error);
    return report_outcome(invocation, status, answer);
}

const struct command alloc_command = {
    .name = "alloc",
    .summary = "hold a named grant until it is released",
    .usage = "--name NAME [REQUEST] [OPTIONS]",
    .description =
        "Holds a grant until berth release, across reboots. Repeating the command prints the same grant;\n"
        "the same name with another request is an error.",
    .examples =
        "  berth alloc --name db --cores 8 --mem 32G --policy single-numa-node\n"
        "  docker run $(berth alloc --name web --cpus 2 --mem 1G --format docker) nginx\n",
    .takes = TAKES_STATE | TAKES_REQUEST | TAKES_NAME,
    .formats = FORMATS_FOR_TOOLS,
    .run = alloc,
};
