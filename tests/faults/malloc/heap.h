/* A heap that fails on request, for the library and all that it calls but hwloc, Expat and what spared.c
 * lists. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void heap_init(void);

/* Of the allocations made while it is armed, fails the one with this number, or all from it on. 0 is none. */
void heap_plan(long number, bool lasting);

/* Returns whether it was armed. */
bool heap_arm(bool armed);

/* Allocations while armed, since the plan was made. */
long heap_count(void);

/* Blocks. Under a sanitizer it misses some, and so may fall, but only a leak makes it rise. */
int64_t heap_in_use(void);

/* Prints the calls that led to the first failure, for addr2line. */
void heap_print_failure(void);
