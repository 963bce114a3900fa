/* The kernel's files for the affinities of interrupts. */
#pragma once

#include "util/arena.h"
#include "util/idset.h"

struct interrupt {
    const char *name; /* its number, or "default" */
    const char *path;
    struct idset original, current, wanted;
    bool refused;
};

struct interrupts {
    struct interrupt *item; /* the default is first */
    int count;
};

/* The movable ones, each with all three sets as it is now. None on a kernel that has no affinities. */
struct interrupts interrupts_list(struct arena *arena);

/* Changes `mask`. */
struct idset interrupt_parse_mask(char *mask);
bool interrupt_read_mask(const char *path, struct idset *cpus);

/* False with errno. */
bool interrupt_write_mask(const char *path, const struct idset *cpus);
