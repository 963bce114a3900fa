/* What berth asks of systemd. */
#pragma once

#include "util/idset.h"

/* A delegated scope in the root slice, with one process. */
berth_status systemd_start_scope(const char *unit, pid_t pid, berth_error *error);

/* A job can do without the user's manager, and so does not wait long for it. */
enum { USER_MANAGER_PATIENCE_MS = 3000 };

/* A scope of the user's manager. `memory` is its limit in bytes, or 0. */
berth_status systemd_start_user_scope(const char *unit, const pid_t *pids, size_t count, int64_t memory,
                                      berth_error *error);

/* Changes that limit. */
berth_status systemd_limit_user_scope(const char *unit, int64_t memory, berth_error *error);

/* systemd rewrites a unit's cpuset at each reload, so it has to know of it. The empty set lifts the limit. */
berth_status systemd_allow_cpus(const char *unit, const struct idset *cpus, berth_error *error);
