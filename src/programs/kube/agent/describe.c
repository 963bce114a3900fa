/* berth-kube describe: prints the annotations that the agent would put on its Node. */
#include <stdio.h>

#include "programs/kube/agent/hardware.h"
#include "programs/kube/publication.h"

berth_status describe_run(const struct options *options, berth_error *error)
{
    CLEANUP(hardware_free) struct hardware hardware = {0};
    berth_machine *earlier;

    TRY(hardware_refresh(&hardware, options, &earlier, error));
    CLEANUP(berth_snapshot_freep) berth_snapshot *idle = snapshot_new(hardware.machine);
    json_auto_t *annotations =
        idle ? publication_make(hardware.machine, publication_state(idle, (struct agent_health){0})) : NULL;
    if (!annotations)
        return fail_memory(error);
    if (json_dumpf(annotations, stdout, 0) != 0 || putchar('\n') == EOF || fflush(stdout) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot write the answer");
    return BERTH_OK;
}
