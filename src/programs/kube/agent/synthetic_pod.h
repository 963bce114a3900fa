/*
 * Placing a pod without its Pod object: with --standalone, and for a static pod that has no mirror yet.
 *
 * The runtime knows the pod's annotations, but the resources of only one container at a time. So the agent
 * makes up a pod of that one container, and each container gets a grant of its own.
 */
#pragma once

#include "programs/kube/agent/agent.h"

/* A trimmed pod, as from pod_object_trim(), with this container alone. NULL on failure. */
json_t *synthetic_pod_new(const struct nri_pod *pod, const struct nri_container *reported);

/*
 * Frees, in the snapshot, the grants of the pod's containers that no longer run, and sets `any` if there was
 * one.
 *
 * Without the Pod, an init container that has finished looks like a container that will restart. So this is
 * only for when a later container finds no room. The ledger ends those grants only if it books the new one.
 */
berth_status replace_stopped_siblings(const struct agent *agent, const char *pod_uid,
                                      berth_snapshot *snapshot, bool *any, berth_error *error);
