/*
 * Listing folders. With no memory left, opendir() makes a folder look empty and glibc's glob() frees a block
 * twice, so neither is used.
 */
#pragma once

#include <stdint.h>

#include "util/arena.h"

struct dir {
    int descriptor; /* or -1 */
    size_t at, end;
    char entries[4096];
};

/* It has no entries, and errno tells why, if it cannot be opened. `path` may be NULL. */
struct dir dir_open(const char *path);

/* The next name that matches a shell pattern, until the next call. NULL at the end, where it is closed. */
const char *dir_next(struct dir *folder, const char *pattern);

/* Likewise the next name that is a number, as in /proc. */
bool dir_next_id(struct dir *folder, int64_t *id);

/* The paths under `top` that match a pattern, which may have slashes, in order of name and number. */
struct strings dir_match(struct arena *arena, const char *top, const char *pattern);
