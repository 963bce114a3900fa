/* The settings of berthd. */
#pragma once

#include "util/doc/field.h"

/* The most that one user may hold at a time. NONE leaves an amount open. */
struct caps {
    const char *user; /* a name or a number; NULL in those for everyone */
    int cpus, waiters;
    int64_t memory, huge_memory; /* bytes */
    int *devices;                /* by kind */
};

struct service_config {
    const char *socket; /* NULL for the usual place */
    const char *admins; /* a group's name or number; may be NULL */
    struct caps everyone;
    struct caps *users; /* each starts from `everyone` */
    int user_count;
    bool rebalances; /* whether it moves movable jobs by itself */
};

berth_status service_config_read(struct arena *arena, const struct doc *doc, const struct strings *kinds,
                                 struct service_config *service, berth_error *error);
