/* A job's processes, as the descendants of the keeper that started them, or by their mark. */
#pragma once

#include "host/track/liveness.h"

struct tree_process {
    struct process id;
    struct process_usage usage;
    int task; /* the task that it descends from; NONE for an orphan */
};

/* In order of pid. */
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

/* Where to look, besides among the caller's descendants. */
struct tree_roots {
    const pid_t *tasks; /* the first process of each task, or 0 */
    size_t task_count;
    const struct grant *marked_by; /* unless NULL, all processes of the host with this grant's mark */
};

/* Independent jobs are left out. A failure shows in the arena. */
void process_tree_read(struct process_tree *tree, struct tree_roots roots);

/* The process with this pid, or NULL. */
const struct tree_process *process_tree_find(const struct process_tree *tree, int64_t pid);
void process_tree_signal(const struct process_tree *tree, int signal);

/* Whether the caller's children are known, and are all the keepers of independent jobs. */
bool children_are_independent(void);
