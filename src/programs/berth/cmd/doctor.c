/* berth doctor: reports what this host can enforce. */
#include "programs/berth/cli.h"

static int doctor(struct invocation *invocation)
{
    CLEANUP(freep) char *text = NULL;
    bool conflict = false;

    TRY_OR_REPORT(invocation, open_ledger_to_read(invocation));
    TRY_OR_REPORT(invocation, berth_ledger_doctor(invocation->ledger, invocation->root, invocation->format,
                                                  &text, &conflict, &invocation->error));
    return report_check(text, conflict);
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
