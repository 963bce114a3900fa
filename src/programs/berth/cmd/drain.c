/* berth drain and berth resume: keep new jobs off a part of the machine, and let them back. */
#include "programs/berth/cli.h"

static int drain(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, open_ledger(invocation, BERTH_OPEN_CREATE));
    TRY_OR_REPORT(invocation,
                  berth_ledger_drain(invocation->ledger, invocation->operand, &invocation->error));
    return report_done(invocation, "drained", invocation->operand);
}

static int resume(struct invocation *invocation)
{
    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation,
                  berth_ledger_resume(invocation->ledger, invocation->operand, &invocation->error));
    return report_done(invocation, "resumed", invocation->operand);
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
