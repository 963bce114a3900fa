/*
 * Whether a job still exists. No one sign is enough, so any of these keeps its grant:
 *  - its lease, a lock that all its processes inherit and the kernel drops with the last of them;
 *  - in the lease's place, the process that berthd gave it to: a lease would let that process lock any other;
 *  - a process in its cgroup;
 *  - its first processes, known by start time as well as number;
 *  - without a cgroup, any process with its token in the environment, for those that closed their
 * descriptors.
 */
#pragma once

#include "host/enforcement.h"
#include "util/process.h"

enum {
    GRACE_MS = 5000,            /* between SIGTERM and SIGKILL */
    OVERTIME_MS = 2 * GRACE_MS, /* that berthd leaves a job's keeper to end it gently */
};

struct token {
    char text[17];
};

berth_status token_new(struct token *token, berth_error *error);

/* Locks the token's byte in the file of leases, for as long as any copy of the descriptor is open. */
berth_status lease_take(int leases, const char *token, berth_error *error);

/* `leases` may be -1. */
bool lease_is_held(int leases, const char *token);

/* A pidref list has each process with its start time, so that a reused pid is not mistaken for it. NULL on
 * failure. */
const char *pidref_list_make(struct arena *arena, const pid_t *pids, size_t count);

/* The first of them that lives, or 0. `list` may be NULL. */
pid_t pidref_list_first_alive(const char *list);

/* Whether it is surely the grant's: a first process, a child of its keeper, or in its cgroup, or with its
 * token. */
bool process_is_marked(const struct process *process, const struct grant *grant);

/* For a job of this boot. */
bool job_is_alive(int leases, const struct grant *grant);
