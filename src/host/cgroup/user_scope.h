/*
 * A limit on memory for a user without root, from that user's own systemd. It has the memory controller but
 * as a rule no cpuset, so such a job is still enforced by affinity. The ledger knows nothing of the scope,
 * which systemd removes when it is empty.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/error.h"

/* Moves the processes into a new scope with that limit, if that can be done. Returns whether it was. */
bool user_scope_limit(const pid_t *pids, size_t count, int64_t memory);

/* Changes the limit of the scope that the process is in, if it is in one. 0 lifts it. */
berth_status user_scope_set_limit(pid_t pid, int64_t memory, berth_error *error);

/* If the caller is in such a scope, moves it to one with no limit. It has no right to go back to its session.
 */
void user_scope_leave(void);
