/* berth qhold and berth qrls: keep queued jobs from starting, and let them go. */
#include "programs/berth/queue/batch.h"
#include "programs/berth/queue/slurm.h"

static berth_status hold_each(struct invocation *invocation, struct spool *spool, bool acts)
{
    for (int i = 0; i < invocation->operands.count; i++) {
        struct spool_target target;

        TRY(queue_require(spool, invocation->operands.item[i], &target, &invocation->error));
        if (target.index != NO_INDEX)
            return reject(invocation, "%s is one job of an array; a hold is for all of them",
                          invocation->operands.item[i]);
        if (!acts)
            continue;
        TRY(spool_hold(spool, target.submission, invocation->command == &qhold_command, &invocation->error));
        TRY(batches_end(invocation, spool, target, &invocation->error));
    }
    return BERTH_OK;
}

static int hold(struct invocation *invocation)
{
    CLEANUP(spool_close) struct spool spool = {0};
    const char *const command[] = {"scontrol", invocation->command == &qhold_command ? "uhold" : "release",
                                   NULL};

    TRY_OR_REPORT(invocation,
                  berth_config_load(invocation->config_path, &invocation->config, &invocation->error));
    if (names_slurm_jobs(invocation))
        return slurm_act_on_jobs(invocation, command);
    TRY_OR_REPORT(invocation, open_queue(invocation, &spool));
    TRY_OR_REPORT(invocation, hold_each(invocation, &spool, false));
    TRY_OR_REPORT(invocation, hold_each(invocation, &spool, true));
    TRY_OR_REPORT(invocation, wake_dispatcher(invocation, &spool, &invocation->error));
    return EXIT_SUCCESS;
}

const struct command qhold_command = {
    .name = "qhold",
    .summary = "keep queued jobs from starting",
    .usage = "ID... [OPTIONS]",
    .operand = "ID",
    .description =
        "Holds jobs of Slurm's, or your own on this host. Jobs of an array that run already go on.",
    .examples = "  berth qhold sweep\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | WITHOUT_JSON,
    .run = hold,
};

const struct command qrls_command = {
    .name = "qrls",
    .summary = "let held jobs start",
    .usage = "ID... [OPTIONS]",
    .operand = "ID",
    .description =
        "Lifts the hold of qhold, qsub -h or sbatch --hold. A job still waits for those that it depends on.",
    .examples = "  berth qrls sweep\n",
    .takes = TAKES_STATE | TAKES_OPERANDS | WITHOUT_JSON,
    .run = hold,
};
