/* The one way to say "only within this": what of a host a placement may use. */
#pragma once

#include "model/alloc/usage.h"

struct berth_mask {
    const berth_machine *machine;
    struct idset cpus;
    bool *devices;               /* by index */
    int64_t (*pages)[MAX_POOLS]; /* by node and pool, the most that may be taken */
};

DEFINE_CLEANUP(berth_mask *, berth_mask_free)

/* Makes all that lies outside the mask count as held. */
void usage_restrict(struct host_usage *usage, const berth_mask *mask);
