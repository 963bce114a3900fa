/*
 * Reads the checkpoint of the kubelet's device manager: the devices of each resource, and who was given
 * which.
 */
#pragma once

#include <jansson.h>

#include "compat/pod/pod.h"
#include "model/machine/machine.h"

/* A zeroed one is empty. */
struct checkpoint {
    json_t *given;  /* the kubelet's entries, one for each container and resource */
    json_t *pools;  /* by resource, the set of its devices' ids */
    uint64_t stamp; /* changes with the file */
};

/* Returns whether the pools have changed. A file that cannot be read is logged, and changes nothing. */
bool checkpoint_refresh(struct checkpoint *checkpoint, const char *kubelet_dir);
void checkpoint_free(struct checkpoint *checkpoint);

berth_status checkpoint_apply_to_machine(const struct checkpoint *checkpoint, berth_machine *machine,
                                         berth_error *error);

/* Tells the pod's containers which devices the kubelet gave them. A failure shows in the arena. */
void checkpoint_apply_to_pod(const struct checkpoint *checkpoint, struct pod *pod, struct arena *arena);
