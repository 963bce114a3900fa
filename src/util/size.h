/* Amounts of memory. K, M, G, T and P are powers of 1024, with or without i or B. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KIB INT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)
#define MAX_SIZE (GIB * MIB)

/* Ordinary memory is counted in pages of this size, whatever the kernel's own. */
#define BASE_PAGE (4 * KIB)

/* Ordinary memory and up to seven sizes of huge page. */
enum { MAX_POOLS = 8 };

static inline bool is_huge_page_size(int64_t size)
{
    return size > BASE_PAGE && size <= MAX_SIZE && !(size & (size - 1));
}

/* A `scanner`. A fraction needs a unit, and is rounded up to a byte. */
bool size_scan(const char **cursor, int64_t *bytes);

struct size_text {
    char text[32];
};

/* "1536Mi": reads back as the same amount. */
struct size_text size_exact(int64_t bytes);

/* "1.5Gi": for people. Rounded down, so that what is shown as free can be asked for. */
struct size_text size_rounded(int64_t bytes);
