/* berth audit: compares the kernel's state with the ledger. */
#include "programs/berth/cli.h"

static int audit(struct invocation *invocation)
{
    CLEANUP(freep) char *text = NULL;
    bool broken = false;

    TRY_OR_REPORT(invocation, open_ledger(invocation, 0));
    TRY_OR_REPORT(invocation, berth_ledger_audit(invocation->ledger, invocation->repair, invocation->format,
                                                 &text, &broken, &invocation->error));
    return report_check(text, broken);
}

const struct command audit_command = {
    .name = "audit",
    .summary = "check the kernel's view against the ledger",
    .usage = "[OPTIONS]",
    .description =
        "Looks for threads and pages outside their grant, nodes overdrawn, huge pages used without a grant,\n"
        "strangers on granted cores, and hardware that has gone. Exits 1 if a guarantee is broken.",
    .examples =
        "  berth audit\n"
        "  berth audit --format html > audit.html\n"
        "  sudo berth audit --repair\n",
    .takes = TAKES_STATE | TAKES_REPAIR,
    .formats = FORMAT_SVG | FORMAT_HTML,
    .run = audit,
};
