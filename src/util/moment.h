/* Moments as people type them, in local time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MOMENT_FORMS "2030-01-31, 2030-01-31T14:00, 14:00, or a time from now such as 2h"

/* Which way a length of time counts from now, and on which day a bare time of day lies. */
enum moment_direction { MOMENT_AGO = -1, MOMENT_AHEAD = 1 };

/* Also takes sbatch's now+2hours. Gives milliseconds since 1970. */
bool moment_parse(const char *text, enum moment_direction direction, int64_t *moment);
