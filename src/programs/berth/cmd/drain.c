#include "programs/berth/cli.h"

static int drain(struct invocation *invocation)
{
    berth_status status = open_ledger(invocation, BERTH_OPEN_CREATE);

    if (status == BERTH_OK)
        status = berth_ledger_drain(invocation->ledger, invocation->operand, &invocation->error);
    return status == BERTH_OK ? report_done(invocation, "drained", invocation->operand)
                              : report_failure(invocation, status);
}

static int resume(struct invocation *invocation)
{
    berth_status status = open_ledger(invocation, 0);

    if (status == BERTH_OK)
        status = berth_ledger_resume(invocation->ledger, invocation->operand, &invocation->error);
    return status == BERTH_OK ? report_done(invocation, "resumed", invocation->operand)
                              : report_failure(invocation, status);
}

const struct command drain_command = {
    .name = "drain",
    .summary = "keep new jobs off a part of the machine",
    .usage = "TARGET [OPTIONS]",
    .operand = "TARGET",
    .description =
        "TARGET is host, socket:N, numa:N, cpu:LIST or device:NAME. Running jobs stay.\n"
        "A drained node gives no CPUs or memory; its devices stay usable. A drain survives a reboot.",
    .examples =
        "  berth drain socket:1\n"
        "  berth drain cpu:4-7\n"
        "  berth drain device:ens1f0\n",
    .takes = TAKES_STATE,
    .run = drain,
};

const struct command resume_command = {
    .name = "resume",
    .summary = "lift a drain",
    .usage = "TARGET [OPTIONS]",
    .operand = "TARGET",
    .description =
        "TARGET is host, socket:N, numa:N, cpu:LIST or device:NAME.\n"
        "Clears all that lies inside the target, also out of a wider drain.",
    .examples =
        "  berth resume socket:1\n"
        "  berth resume host\n",
    .takes = TAKES_STATE,
    .run = resume,
};
