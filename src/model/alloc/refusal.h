/* Why a job was not placed, and what would fit instead. */
#pragma once

#include "model/machine/machine.h"

struct refusal {
    struct arena arena;
    const berth_machine *machine; /* in a cluster, the host that the reason is about, if there is one */
    const char *name;             /* of the request; NULL for a plan */
    const char *reason;
    const char *resource;     /* the one that is short; may be NULL */
    struct strings would_fit; /* flags, each of which was tried */
    bool explained;           /* whether `would_fit` was looked for */
};
