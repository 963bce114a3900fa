/* Binding a process, and moving one that already runs. */
#pragma once

#include "model/alloc/answer.h"

/* As berth_answer_bind(), to any CPUs and memory nodes. */
berth_status affinity_bind(const berth_machine *machine, const struct task_alloc *alloc, berth_error *error);

/*
 * Whether a task of the grant sets a memory policy for itself. No other process can change one, so a task
 * does without if its cpuset says as much, or if it is movable and has its memory where first touch puts it.
 */
bool affinity_needs_policy(const struct grant *grant, const struct task_alloc *alloc);

/* As affinity_bind(), for a process that is under the grant's enforcement. */
berth_status affinity_enter(const struct grant *grant, const struct task_alloc *alloc, berth_error *error);

/* Sets the affinity of all its threads, and reads it back. A process that has ended is no failure. */
berth_status affinity_move_threads(int64_t pid, const struct idset *cpus, berth_error *error);

/* Migrates what it has on other nodes, as far as the kernel can. Its memory policy is its own to change. */
void affinity_move_pages(int64_t pid, const berth_machine *machine, const struct task_alloc *alloc);
