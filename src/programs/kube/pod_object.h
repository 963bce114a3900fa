/* Reads a Pod as the API server has it. A trimmed pod is a copy with only what placing it needs. */
#pragma once

#include <jansson.h>

#include "compat/pod/pod.h"
#include "model/request/request.h"

/* A runtime with NRI's validator creates no container of a pod unless the plugins that this lists are there.
 */
#define REQUIRED_PLUGINS_ANNOTATION "required-plugins.noderesource.dev"

/* "" if the path of keys, which NULL ends, leads to no string. */
const char *object_string(const json_t *object, ...) __attribute__((sentinel));

/* `text` is "" if there is none, or if it is too large, which is a failure. */
berth_status object_annotation(const json_t *object, const char *key, const char **text, berth_error *error);

/* The same for one that a pod can do without: a failure is logged. */
const char *pod_object_annotation(const json_t *pod, const char *key);

/* Its names, berth's annotations and its resources: all that placing it needs. NULL on failure. */
json_t *pod_object_trim(const json_t *object);

/* An entry of a list of requests or limits: CPUs in thousandths, and anything else in units. 0 if it has
 * none. */
int64_t object_quantity(const json_t *list, const char *resource);

/* What a container or a pod's spec requests. A limit stands in for a request that is left out. */
int64_t object_requested(const json_t *owner, const char *resource);

/* The container or init container of this name, or NULL. */
const json_t *pod_object_container(const json_t *pod, const char *name);

/* Equal for trimmed pods that place alike, such as replicas. */
uint64_t pod_object_shape(const json_t *trimmed);

/* Fills an empty request, whose `pod` the caller may complete. The caller frees its arena either way. */
berth_status pod_object_request(json_t *trimmed, berth_request *request, struct pod **pod,
                                berth_error *error);
