/* The library's arenas as a sanitized build has them, where each allocation is a malloc() of its own. */
#ifndef __SANITIZE_ADDRESS__
#define __SANITIZE_ADDRESS__ 1
#endif

#include "base/arena.c" /* NOLINT(bugprone-suspicious-include) */
