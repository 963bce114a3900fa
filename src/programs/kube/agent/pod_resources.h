/* The kubelet's PodResources API. A set of ids is a JSON object, as a pool may have ids by the ten thousand.
 */
#pragma once

#include <jansson.h>

#include "programs/kube/grpc/grpc.h"

/* By resource, the set of its healthy devices. NULL, with the reason, if the kubelet does not tell in time.
 */
json_t *pod_resources_pools(const char *kubelet_dir, int64_t deadline, berth_error *error);

/*
 * The pods that the kubelet has admitted or is admitting, as an array of {namespace, name, containers}. For
 * each container but the plain init containers, `containers` has the set of its devices by resource. NULL
 * likewise.
 */
json_t *pod_resources_list(const char *kubelet_dir, int64_t deadline, berth_error *error);

/* The same from the replies. */
json_t *pod_resources_read_pools(const Kubelet__Allocatable *reply);
json_t *pod_resources_read_list(const Kubelet__Pods *reply);

/* Adds to a set the devices of a resource that a pod's `containers` have. */
void containers_add_devices(json_t *containers, const char *resource, json_t *set);

/* The member of an object that is itself an object, which is made if need be. */
json_t *object_within(json_t *object, const char *key);

json_t *id_set_from(char *const *ids, size_t count);
struct strings id_set_list(struct arena *arena, json_t *set);
