/* Counts as users write them: "8", "4-8", "4-", "2,4-8". */
#pragma once

#include "util/strbuf.h"

#define RANGE_OPEN INT64_MAX
enum { MAX_SPANS = 32 };

struct span {
    int64_t low, high;
};

/* Sorted, with no two spans touching. A count of 0 means that none was given. */
struct range {
    int count;
    struct span span[MAX_SPANS];
};

/* Reads one value and moves `cursor` past it. */
typedef bool scanner(const char **cursor, int64_t *value);

bool number_scan(const char **cursor, int64_t *value);

/* Also takes "8.0" and "1.5e+3", as programs write a whole number that was once a float. */
bool count_scan(const char **cursor, int64_t *value);

/* The whole of `word`, but for blanks at its ends. */
bool scan_whole(const char *word, scanner *scan, int64_t *value);

bool span_scan(const char **cursor, scanner *scan, struct span *span);

/* Adds the spans in `list` to those in `range`. */
bool range_parse(const char *list, scanner *scan, struct range *range);

struct range range_exactly(int64_t value);
bool range_has(const struct range *range, int64_t value);
void strbuf_add_range(struct strbuf *text, const struct range *range);

static inline int64_t range_least(const struct range *range)
{
    return range->span[0].low;
}

static inline int64_t range_most(const struct range *range)
{
    return range->span[range->count - 1].high;
}

static inline bool range_is_exact(const struct range *range)
{
    return range->count == 1 && range->span[0].low == range->span[0].high;
}
