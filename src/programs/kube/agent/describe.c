/* berth-kube describe. */
#include <stdio.h>

#include "programs/kube/agent/hardware.h"
#include "programs/kube/publication.h"

berth_status describe_run(const struct options *options, berth_error *error)
{
    struct hardware hardware = {0};
    berth_machine *earlier;
    berth_status status = hardware_refresh(&hardware, options, &earlier, error);
    berth_snapshot *idle = status == BERTH_OK ? snapshot_new(hardware.machine) : NULL;
    json_t *annotations = idle ? publication_make(hardware.machine, idle) : NULL;

    if (status == BERTH_OK && !annotations)
        status = fail_memory(error);
    if (annotations &&
        (json_dumpf(annotations, stdout, 0) != 0 || putchar('\n') == EOF || fflush(stdout) != 0))
        status = fail_errno(error, BERTH_FAILED, "cannot write the answer");
    json_decref(annotations);
    berth_snapshot_free(idle);
    hardware_free(&hardware);
    return status;
}
