/* What is free on a machine. It is always derived from the grants and the drains, and never stored. */
#pragma once

#include "model/alloc/drains.h"
#include "model/alloc/placement.h"

struct node_use {
    int64_t booked[MAX_POOLS]; /* pages */
    int seals;
};

struct vacancy {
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
bool vacancy_init(struct vacancy *vacancy, const berth_machine *machine, const struct drains *drains,
                  struct arena *arena);

bool vacancy_copy(struct vacancy *copy, const struct vacancy *vacancy, struct arena *arena);

/* Makes it count what another of the same machine counts, and keeps its own drains. */
void vacancy_assign(struct vacancy *vacancy, const struct vacancy *other);

/* Parts of a grant that the machine no longer has are passed over. */
void vacancy_book(struct vacancy *vacancy, const struct placement *placement);
void vacancy_unbook(struct vacancy *vacancy, const struct placement *placement);

/* The CPUs that are held, reserved or drained. Any one of them spoils its core for whole-core jobs. */
void vacancy_blocked_cpus(const struct vacancy *vacancy, struct idset *cpus);

int64_t vacancy_free_pages(const struct vacancy *vacancy, int node, int pool);
bool vacancy_device_is_free(const struct vacancy *vacancy, int device);

/* Whether no grant holds any of the placement. Drains do not count. */
bool vacancy_has_room(const struct vacancy *vacancy, const struct placement *placement);

/* Whether some job has booked or sealed memory on the node. */
bool vacancy_memory_in_use(const struct vacancy *vacancy, int node);

/* Adds a sentence for each part of a booked grant that no longer holds. */
void vacancy_find_problems(const struct vacancy *vacancy, const struct placement *placement,
                           struct arena *arena, struct strings *problems);
