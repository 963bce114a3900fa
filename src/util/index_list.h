/* The indexes of a job array, as batch systems write them: "1-200", "0-30:2,45" or "1-200%8". */
#pragma once

#include <stdint.h>

#include "util/arena.h"

enum { MAX_INDEX = 1000 * 1000 * 1000 };

struct index_run {
    int64_t first, last, step;
};

struct index_list {
    struct index_run *run;
    int count;
    int64_t most_running; /* the number after %, or 0 */
};

/* False if it is malformed. Lack of memory shows in the arena. */
bool index_list_parse(struct arena *arena, const char *text, struct index_list *list);

/* An index that several runs have counts for each. */
int64_t index_list_size(const struct index_list *list);

/* The least index above `after`, or -1. */
int64_t index_list_next(const struct index_list *list, int64_t after);
