/* The two things that berth asks of systemd. */
#pragma once

#include "util/idset.h"

/* A delegated scope in the root slice, with one process. */
berth_status systemd_start_scope(const char *unit, pid_t pid, berth_error *error);

/* systemd rewrites a unit's cpuset at each reload, so it has to know of it. The empty set lifts the limit. */
berth_status systemd_allow_cpus(const char *unit, const struct idset *cpus, berth_error *error);
