/* Lengths of time, in milliseconds. */
#pragma once

#include "util/doc/doc.h"

#define FOREVER INT64_MAX

/* "90" (seconds), "1.5h", "1h30m", "[H:]M:S" or "forever". A NULL `doc` keeps the default. */
berth_status field_duration(const struct doc *doc, int64_t *milliseconds, berth_error *error);

/* Since 1970. */
int64_t milliseconds_now(void);

/* On a clock that nobody sets. */
int64_t milliseconds_steady(void);

/* A signal may cut it short. */
void milliseconds_sleep(int64_t duration);

/* What poll() takes, to wake at `moment`. */
int poll_timeout(int64_t moment);

static inline int64_t moment_after(int64_t moment, int64_t duration)
{
    return duration == FOREVER ? FOREVER : moment + duration;
}
