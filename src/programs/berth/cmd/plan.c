/* berth plan: places a request without taking anything. */
#include <stdio.h>

#include "compat/pod/place.h"
#include "programs/berth/launch/launch.h"

/* `role` names one of a workload's several templates, and may be NULL. */
static int plan_one(struct invocation *invocation, const char *role)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    TRY_OR_REPORT(invocation, berth_ledger_plan_job(invocation->ledger, invocation->job, BERTH_EXPLAIN,
                                                    &answer, &invocation->error));
    if (role && invocation->format == BERTH_FORMAT_TEXT)
        printf("%s:\n", role);
    else if (role)
        TRY_OR_REPORT(invocation, answer_set_name(answer, role, &invocation->error));
    return wants_picture(invocation) ? report_picture(invocation, answer) : report_answer(invocation, answer);
}

static int plan(struct invocation *invocation)
{
    const struct pod *largest = invocation->request->pod;
    int worst = EXIT_SUCCESS;

    TRY_OR_REPORT(invocation, open_ledger_to_read(invocation));
    TRY_OR_REPORT(invocation, share_free_machine(invocation));
    if (!largest || !largest->next || wants_picture(invocation))
        return plan_one(invocation, NULL);
    for (const struct pod *pod = largest; pod; pod = pod->next) {
        invocation->request->document = pod->doc;
        request_set_pod(invocation->request, pod);
        TRY_OR_REPORT(invocation, compile_request(invocation));
        int status = plan_one(invocation, pod->role);
        if (status != EXIT_SUCCESS && status != EXIT_BUSY && status != EXIT_NEVER)
            return status;
        if (status != EXIT_SUCCESS && worst != EXIT_NEVER)
            worst = status;
    }
    return worst;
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
    .takes = TAKES_STATE | TAKES_REQUEST | TAKES_LAUNCHER,
    .formats = FORMATS_FOR_TOOLS | FORMAT_SVG | FORMAT_HTML,
    .run = plan,
};
