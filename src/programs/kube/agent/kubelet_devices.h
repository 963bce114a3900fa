/* What the kubelet knows of devices: those behind each resource, and which container has which. */
#pragma once

#include "compat/pod/pod.h"
#include "model/machine/machine.h"
#include "programs/kube/agent/checkpoint.h"
#include "programs/kube/agent/pod_resources.h"

/* In the ledger's folder, the proxy keeps this file for the agent. It has `steered`, below. */
#define STEERED_FILE "steered-pools.json"

struct kubelet_devices {
    const char *kubelet_dir;
    const char *ledger_folder; /* may be NULL */
    json_t *pools;             /* by resource, the set of its devices */
    json_t *steered;     /* for each resource that the proxy steers: by id, whether the device is healthy */
    json_t *listed;      /* from pod_resources_list(); NULL if the last call failed */
    json_t *last_listed; /* from the last call that did not */
    int64_t listed_at;
    struct checkpoint checkpoint;
    uint64_t stamp; /* the checkpoint's, when the pools were last read */
};

/* Reads the pools if they may have changed, or in any case with `anew`. Returns whether they have. */
bool kubelet_devices_refresh(struct kubelet_devices *devices, bool anew);
void kubelet_devices_free(struct kubelet_devices *devices);

berth_status kubelet_devices_apply_to_machine(const struct kubelet_devices *devices, berth_machine *machine,
                                              berth_error *error);

/* Sets `listed` anew, and returns whether the kubelet has answered within that time. */
bool kubelet_devices_list(struct kubelet_devices *devices, int timeout_ms);

/* Tells the pod's containers which devices they had at the last list. A failure shows in the arena. */
void kubelet_devices_apply_to_pod(struct kubelet_devices *devices, struct pod *pod, struct arena *arena);

/* Whether any of its containers asks for an extended resource. */
bool pod_asks_for_devices(const struct pod *pod);
