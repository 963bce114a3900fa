/* Small arithmetic that C lacks. */
#pragma once

#include <stdint.h>
#include <sys/param.h> /* MIN, MAX */

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* An index that names nothing. */
enum { NONE = -1 };

static inline int64_t divide_up(int64_t dividend, int64_t divisor)
{
    return (dividend + divisor - 1) / divisor;
}

/* Negative, zero or positive, as qsort wants it. */
static inline int compare(int64_t left, int64_t right)
{
    return (left > right) - (left < right);
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

struct number_text {
    char text[24];
};

/* In decimal, at a fraction of the cost of snprintf. */
struct number_text number_text(int64_t number);

void sort_ascending(int *values, int count);

/* The sum of the `wanted` least of `values`, which it reorders. */
int64_t sum_of_least(int64_t *values, int count, int wanted);
