/* A job's processes, as the descendants of the keeper that started them. */
#pragma once

#include "util/process.h"

/* What ps shows for the process that supervises a job. */
#define KEEPER_NAME "(keeper)"

struct tree_process {
    struct process id;
    struct process_usage usage;
    int task; /* the task that it descends from; NONE for an orphan */
};

/* Each parent comes before its children. */
struct process_tree {
    struct arena arena;
    struct tree_process *item;
    int count;
};

static inline void process_tree_free(struct process_tree *tree)
{
    arena_free(&tree->arena);
    *tree = (struct process_tree){0};
}

/*
 * Lists the caller's descendants. `tasks` has the first process of each task. Another keeper and its
 * descendants are left out, since they belong to another grant. A failure shows in the arena.
 */
void process_tree_read(struct process_tree *tree, const pid_t *tasks, size_t task_count);
