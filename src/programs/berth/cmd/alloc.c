/* berth alloc: takes a named grant, which lasts until berth release. */
#include "programs/berth/cli.h"

static int alloc(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!invocation->name)
        return report_failure(invocation,
                              reject(invocation, "--name is missing; a grant is released by its name"));
    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, open_ledger(invocation, BERTH_OPEN_CREATE));
    const berth_allocation allocation = BERTH_ALLOCATION(.kind = BERTH_GRANT_NAMED, .name = invocation->name,
                                                         .job = invocation->job, .flags = BERTH_EXPLAIN);
    TRY_OR_REPORT(invocation,
                  berth_ledger_allocate(invocation->ledger, &allocation, &answer, NULL, &invocation->error));
    await_room(invocation, answer);
    return report_answer(invocation, answer);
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
