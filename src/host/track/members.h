/* Finding all the processes of a grant. */
#pragma once

#include "host/track/liveness.h"

struct members {
    struct arena arena;
    const struct grant *grant;
    /* Every process ever found, so that one stays known after its parent has ended. */
    struct process *item;
    int count;
};

static inline void members_free(struct members *members)
{
    arena_free(&members->arena);
}

/* Adds the marked processes and their descendants, but no independent job. A failure shows in the arena. */
void members_find(struct members *members);
bool members_have(const struct members *members, const struct process *process);

/*
 * Finds them anew, and returns how many took the signal. It spares the process `spared`, and unless `user` is
 * root it signals only processes that are wholly that user's.
 */
int members_signal(struct members *members, uid_t user, pid_t spared, int signal);
