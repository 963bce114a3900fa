/*
 * Whether a job still exists. No one sign is enough, so any of these keeps its grant:
 *  - its lease, a lock that all its processes inherit and the kernel drops with the last of them;
 *  - in the lease's place, the process that berthd gave it to: a lease would let that process lock any other;
 *  - a process in its cgroup;
 *  - its first processes, known by start time as well as number;
 *  - without a cgroup, any process with its mark (mark.h), or with its token in the environment.
 */
#pragma once

#include <signal.h>

#include "host/enforcement.h"
#include "util/process.h"

enum {
    GRACE_MS = 5000,            /* between SIGTERM and SIGKILL */
    OVERTIME_MS = 2 * GRACE_MS, /* that a keeper has to end its job gently, before any other berth kills it */
};

struct token {
    char text[17];
};

berth_status token_new(struct token *token, berth_error *error);

/* What ps shows for a process that supervises a job. */
#define KEEPER_NAME "(keeper)"

/* Tells a keeper that its grant is being changed. Any other program ignores it by default. */
#define CHANGE_SIGNAL SIGURG

/* A job holds the first. Whoever runs a further command in a grant holds the second. */
enum lease_kind { LEASE_OF_JOB, LEASE_OF_COMMAND };

/* Locks a byte in the file of leases, for as long as any copy of the descriptor is open. */
berth_status lease_take(int leases, const char *token, enum lease_kind kind, berth_error *error);

/* `leases` may be -1. */
bool lease_is_held(int leases, const char *token, enum lease_kind kind);

/* A pidref list has each process with its start time, so that a reused pid is not mistaken for it. NULL on
 * failure. */
const char *pidref_list_make(struct arena *arena, const pid_t *pids, size_t count);

/* Those of `list` that live, and `pid` unless it is 0. In each of these calls, `list` may be NULL. */
const char *pidref_list_extend(struct arena *arena, const char *list, pid_t pid);

/* The first of them that lives, or 0. */
pid_t pidref_list_first_alive(const char *list);
bool pidref_list_has(const char *list, int64_t pid);
void pidref_list_signal(const char *list, int signal);

/* Whether its numbers are of the caller's PID namespace. */
bool pidref_list_is_readable(const char *list);

/*
 * Whether it supervises a job that is no part of the one that it descends from. The keeper of a step has the
 * mark of its job, and any other keeper has none.
 */
bool process_is_independent(int64_t pid);

/* Another user may have copied a mark. But root's job may run as anyone, and anyone's as root. */
bool process_may_be_of(int64_t pid, uid_t owner);

/* Whether it is surely the grant's: a first process, a child of a keeper, in its cgroup, or marked. */
bool process_is_marked(const struct process *process, const struct grant *grant);

/* Whether anything runs that was started in the grant by joining it. */
bool grant_has_commands(int leases, const struct grant *grant);

/* For a grant of this boot. Its steps are not looked at. */
bool grant_is_in_use(int leases, const struct grant *grant);

/* Whether its time limit, and the time for ending it gently, have passed. */
bool grant_is_overdue(const struct grant *grant);
