/* What is in use on one host, and so what is free. It is derived from grants and drains, and never stored. */
#pragma once

#include "model/alloc/drains.h"
#include "model/alloc/placement.h"

struct node_use {
    int64_t booked[MAX_POOLS]; /* pages */
    int exclusive_holders;
};

struct host_usage {
    const berth_machine *machine;
    const struct drains *drains;
    struct idset held_cpus;
    struct node_use *nodes;
    bool *held_devices;
    int grants;
    int host_holders;
    bool restricted; /* by a mask */
};

/* An empty machine, with `drains` if they are not NULL. It lives in `arena`. False on failure. */
bool usage_init(struct host_usage *usage, const berth_machine *machine, const struct drains *drains,
                struct arena *arena);

bool usage_copy(struct host_usage *copy, const struct host_usage *usage, struct arena *arena);

/* Makes it count what another of the same machine counts, and keeps its own drains. */
void usage_assign(struct host_usage *usage, const struct host_usage *other);

/* Resources that the machine no longer has are passed over. */
void usage_book(struct host_usage *usage, const struct placement *placement);
void usage_unbook(struct host_usage *usage, const struct placement *placement);

/* The CPUs that are held, reserved or drained. Any one of them spoils its core for whole-core jobs. */
void usage_blocked_cpus(const struct host_usage *usage, struct idset *cpus);

/* How many of these CPUs are not blocked. */
int usage_count_free(const struct host_usage *usage, const struct idset *cpus);

int64_t usage_free_pages(const struct host_usage *usage, int node, int pool);
bool usage_device_is_free(const struct host_usage *usage, int device);

/* Whether no grant holds any of the placement. Drains do not count. */
bool usage_has_room(const struct host_usage *usage, const struct placement *placement);

/* Whether all the CPUs and memory of the placement count as in use. */
bool usage_includes(const struct host_usage *usage, const struct placement *placement);

/* Whether some job has booked memory on the node, or holds the node exclusively. */
bool usage_memory_in_use(const struct host_usage *usage, int node);

/* Adds a sentence for each resource of a booked placement that no longer holds. */
void usage_find_problems(const struct host_usage *usage, const struct placement *placement,
                         struct arena *arena, struct strings *problems);
