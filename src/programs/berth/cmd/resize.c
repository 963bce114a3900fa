/* berth resize: changes a grant, and moves what runs in it. */
#include "programs/berth/cli.h"

/* The request is only a part of one, so the ledger compiles it. */
static int resize(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, load_machine(invocation));
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, berth_ledger_resize(invocation->ledger, invocation->operand,
                                                  invocation->request, &answer, &invocation->error));
    return report_answer(invocation, answer);
}

const struct command resize_command = {
    .name = "resize",
    .summary = "change a grant's CPUs, memory or time limit",
    .usage = "NAME REQUEST [OPTIONS]",
    .operand = "NAME",
    .description =
        "Changes the keys given, and keeps all that it can of the grant. The threads and pages that run in\n"
        "it follow. A refusal changes nothing. A time limit counts from the start of the grant.",
    .examples =
        "  berth resize db --cores 12 --mem 48G\n"
        "  berth resize solver --time 6h\n"
        "  berth resize solver --on numa:1\n",
    .takes = TAKES_STATE | TAKES_REQUEST,
    .formats = FORMATS_FOR_TOOLS,
    .run = resize,
};
