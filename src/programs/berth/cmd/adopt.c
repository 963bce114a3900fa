/* berth adopt: makes a job of a process that already runs. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "programs/berth/supervise/supervise.h"

static int adopt(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    char *end;
    long pid = strtol(invocation->operand, &end, 10);

    if (*end || pid < 1 || pid > INT_MAX)
        return report_failure(invocation, reject(invocation, "expected the number of a process, found \"%s\"",
                                                 invocation->operand));
    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, load_and_compile(invocation));
    struct job_record *record = standby_start_detached(invocation);
    if (!record) {
        perror("berth: cannot start the job's keeper");
        return EXIT_FAILURE;
    }
    TRY_OR_REPORT(invocation, open_ledger(invocation, BERTH_OPEN_CREATE));
    TRY_OR_REPORT(invocation, berth_ledger_adopt_job(invocation->ledger, invocation->name, invocation->job,
                                                     (pid_t)pid, BERTH_EXPLAIN | invocation->enforcement,
                                                     &answer, &invocation->error));
    if (berth_answer_status(answer) == BERTH_OK)
        job_record_set(record, answer);
    return report_answer(invocation, answer);
}

const struct command adopt_command = {
    .name = "adopt",
    .summary = "give a running process a grant, and move it there",
    .usage = "PID [REQUEST] [OPTIONS]",
    .operand = "PID",
    .description =
        "Makes a job of the process and its descendants, and moves their threads and pages to its grant.\n"
        "The grant is released when they have ended.",
    .examples = "  berth adopt 4242 --cores 4 --mem 8G --policy single-numa-node\n",
    .takes = TAKES_STATE | TAKES_REQUEST | TAKES_NAME | TAKES_ENFORCEMENT,
    .formats = FORMATS_FOR_TOOLS,
    .run = adopt,
};
