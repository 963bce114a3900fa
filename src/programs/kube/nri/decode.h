/* From the runtime's messages to what the hooks are given. Their strings live in the arena. */
#pragma once

#include <messages.pb-c.h>

#include "programs/kube/nri/nri.h"

/* The caller releases the annotations. A failure shows in the arena. */
struct nri_pod decode_pod(struct arena *arena, const Wire__Pod *pod);
struct nri_container decode_container(struct arena *arena, const Wire__Container *container);

/* What `resources` leaves out stays as it is in `container`, as in an update. */
void decode_resources(struct arena *arena, const Wire__Resources *resources, struct nri_container *container);

/* Its value is the container's id, a blank, and the cpuset that the container came with. */
#define MARK_ANNOTATION "berth/adjusted"
