/* Finding all the processes of a job. */
#pragma once

#include "ledger/liveness.h"

struct members {
    struct arena arena;
    struct job_marks job;
    /* Every process ever found, so that one stays known after its parent has ended. */
    struct process *item;
    int count;
};

/* Adds the marked processes and their descendants. A failure shows in the arena. */
void members_find(struct members *members);
bool members_have(const struct members *members, const struct process *process);
