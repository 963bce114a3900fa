/* The machine, with what the kubelet has recorded about its devices. */
#pragma once

#include "programs/kube/agent/kubelet_devices.h"
#include "programs/kube/options.h"

struct hardware {
    berth_config *config;
    berth_machine *machine;
    struct kubelet_devices devices;
    int64_t loaded; /* when the machine was last loaded */
};

/*
 * Loads whatever may have changed. If that makes a new machine, `earlier` is the old one, which the caller
 * frees.
 */
berth_status hardware_refresh(struct hardware *hardware, const struct options *options,
                              berth_machine **earlier, berth_error *error);
void hardware_free(struct hardware *hardware);

/* Once it has been refreshed. */
const char *hardware_ledger_folder(const struct hardware *hardware, const struct options *options);
