/* berth plan: places a request without taking anything. */
#include "programs/berth/cli.h"

static int plan(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    TRY_OR_REPORT(invocation, open_ledger_to_read(invocation));
    TRY_OR_REPORT(invocation, berth_ledger_plan_job(invocation->ledger, invocation->job, BERTH_EXPLAIN,
                                                    &answer, &invocation->error));
    return wants_picture(invocation) ? report_picture(invocation, answer) : report_answer(invocation, answer);
}

const struct command plan_command = {
    .name = "plan",
    .summary = "say where a request would go, without taking anything",
    .usage = "[REQUEST] [OPTIONS]",
    .description = "Answers a request against what is free now. A refusal says why, and what would fit.",
    .examples =
        "  berth plan --cores 4 --mem 8G --policy single-numa-node\n"
        "  berth plan --cores 2 --format html > plan.html\n"
        "  berth plan --machine examples/machines/edge.yaml --cpus 8 --hugepages 1Gi=32Gi --device vf=1 \\\n"
        "      --policy cpu=single-numa-node,memory=single-numa-node,vf=best-effort\n",
    .takes = TAKES_STATE | TAKES_REQUEST,
    .formats = FORMATS_FOR_TOOLS | FORMAT_SVG | FORMAT_HTML,
    .run = plan,
};
