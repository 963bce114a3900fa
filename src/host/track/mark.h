/*
 * The mark by which berth knows a job's processes: a number made from the job's token, kept as the soft limit
 * RLIMIT_LOCKS. Linux has not enforced that limit since 2.4. Unlike a descriptor or a variable, a limit
 * outlasts all that a daemon does to detach itself, can be set on a running process, and can be read by any
 * user.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Never 0. */
int64_t mark_of_token(const char *token);

/* 0 if the process has none. A `pid` of 0 is the caller. */
int64_t mark_read(int64_t pid);

/* A cheaper test, for a scan of all processes. It is false for those that the caller may not change. */
bool mark_is_known(int64_t pid, int64_t mark);

/* Does nothing if the hard limit is too low, or the process is not the caller's to change. */
void mark_set(pid_t pid, const char *token);

/* Of the caller. */
void mark_clear(void);
