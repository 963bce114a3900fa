/* The machine, with what the kubelet has recorded about its devices. */
#pragma once

#include "programs/kube/agent/checkpoint.h"
#include "programs/kube/options.h"

struct hardware {
    berth_config *config;
    berth_machine *machine;
    struct checkpoint checkpoint;
    int64_t loaded; /* when the machine was last loaded */
};

/*
 * Loads whatever may have changed. If that makes a new machine, `earlier` is the old one, which the caller
 * frees.
 */
berth_status hardware_refresh(struct hardware *hardware, const struct options *options,
                              berth_machine **earlier, berth_error *error);
void hardware_free(struct hardware *hardware);
