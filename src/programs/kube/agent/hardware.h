/* The machine, with what the kubelet has recorded about its devices. */
#pragma once

#include "programs/kube/agent/checkpoint.h"
#include "programs/kube/options.h"

struct hardware {
    berth_config *config;
    berth_machine *machine;
    struct checkpoint checkpoint;
    int64_t loaded; /* when the machine was */
};

/* Loads what has changed or may have. If the machine is a new one, `earlier` is the old one, for the caller
 * to free. */
berth_status hardware_refresh(struct hardware *hardware, const struct options *options,
                              berth_machine **earlier, berth_error *error);
void hardware_free(struct hardware *hardware);
