/* berth exec --replace: this process becomes the command, and a standby holds it to the grant. */
#include <stdio.h>

#include "ledger/ledger.h"
#include "programs/berth/supervise/supervise.h"

/* berthd's cgroup would take a service out of its unit, where systemd could no longer find or stop it. */
static unsigned enforcement_of(const struct invocation *invocation)
{
    const char *main_process = getenv("SYSTEMD_EXEC_PID");
    bool is_service = main_process && strcmp(main_process, number_text(getpid()).text) == 0;

    return !invocation->enforcement && is_service && invocation->ledger->socket ? BERTH_ENFORCE_AFFINITY
                                                                                : invocation->enforcement;
}

static berth_status join(struct invocation *invocation, berth_answer **grant)
{
    TRY(open_ledger(invocation, 0));
    TRY(berth_ledger_join(invocation->ledger, invocation->operand, enforcement_of(invocation), grant,
                          &invocation->error));
    if (berth_answer_tasks(*grant) > 1)
        return reject(invocation, "%s has %zu tasks, and --replace runs one process", invocation->operand,
                      berth_answer_tasks(*grant));
    return BERTH_OK;
}

int replace_with_command(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
    berth_error *error = &invocation->error;
    pid_t self = getpid();

    if (invocation->label)
        return report_failure(invocation,
                              reject(invocation, "--replace leaves no process to --label the output"));
    TRY_OR_REPORT(invocation, leave_job_first(invocation));
    TRY_OR_REPORT(invocation, load_machine(invocation));
    TRY_OR_REPORT(invocation, berth_machine_check_live(invocation->machine, error));
    struct job_record *record = standby_start_detached(invocation);
    if (!record) {
        perror("berth: cannot start the job's keeper");
        return EXIT_FAILURE;
    }
    TRY_OR_REPORT(invocation, join(invocation, &grant));
    int status = report_answer(invocation, grant);
    if (status != EXIT_SUCCESS || fflush(stdout) != 0)
        return MAX(status, EXIT_FAILURE);
    TRY_OR_REPORT(invocation, berth_ledger_confine(invocation->ledger, grant, &self, 1, error));
    job_record_set(record, grant);
    export_settings(invocation);
    TRY_OR_REPORT(invocation, enter_task(&grant->grant, 0, LAUNCH_NONE, error));
    execvp(invocation->program[0], invocation->program);
    return report_exec_failure(invocation->program[0]);
}
