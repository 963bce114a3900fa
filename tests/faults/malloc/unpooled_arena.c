/* The library's arenas as a sanitized build has them, where each allocation is a malloc() of its own. */
#define UNPOOLED_ARENAS

#include "util/arena.c" /* NOLINT(bugprone-suspicious-include) */
