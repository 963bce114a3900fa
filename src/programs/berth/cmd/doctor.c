#include "programs/berth/cli.h"

static int doctor(struct invocation *invocation)
{
    berth_status status = open_ledger_to_read(invocation);
    bool conflict = false;
    char *text = NULL;

    if (status == BERTH_OK)
        status = berth_ledger_doctor(invocation->ledger, invocation->root, invocation->format, &text,
                                     &conflict, &invocation->error);
    return report_check(invocation, status, text, conflict);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "say what this host can enforce, and how to mend the rest",
    .usage = "[OPTIONS]",
    .description =
        "Checks cgroups, huge pages, NUMA balancing, the locality of devices, interrupts on granted cores,\n"
        "and whether a kubelet or Slurm pins too. It prints the commands that would fix each, and runs "
        "none.\n"
        "Exits 1 if something else hands out the same cores or memory.",
    .examples =
        "  sudo berth doctor\n"
        "  berth doctor --json | jq -r '.[].fix[]'\n",
    .takes = TAKES_STATE | TAKES_ROOT,
    .run = doctor,
};
