/* The extender's copy of what DRA's allocator chooses from. Every function but the watchers' hooks needs the
 * lock. */
#pragma once

#include "programs/kube/client/watch.h"
#include "programs/kube/dra/dra.h"

enum dra_collection { DRA_CLASSES, DRA_SLICES, DRA_CLAIMS, DRA_COLLECTIONS };

/* A zeroed one is that of a cluster without DRA. */
struct dra_cache {
    json_t *classes;   /* by name, each one's spec */
    json_t *slices;    /* by host and name, each one's devices as text, which is far smaller */
    json_t *claims;    /* by UID, the labels of the devices that each has */
    json_t *allocated; /* by label, the UID of the claim */
    _Atomic bool is_listing[DRA_COLLECTIONS];
};

/* The context of their hooks is the cluster. */
extern const struct watch_target dra_targets[DRA_COLLECTIONS];
extern const struct watch_hooks dra_hooks[DRA_COLLECTIONS];

void dra_cache_free(struct dra_cache *cache);

/* Whether the pod has claims, or asks for an extended resource that DRA may serve. */
bool dra_concerns(const struct dra_cache *cache, const json_t *trimmed, const struct pod *pod);

/* As claims_outcomes(), on one host. */
json_t *dra_outcomes(const struct dra_cache *cache, const char *host, const berth_machine *machine,
                     const json_t *trimmed, const struct pod *pod);
