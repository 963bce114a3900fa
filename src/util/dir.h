/* Listing folders. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "util/arena.h"

struct dir {
    DIR *stream; /* NULL once it is closed */
    int fault;   /* the errno of a failure to open or read it, which ends the listing early; else 0 */
};

/* A NULL `path` gives an empty listing. */
struct dir dir_open(const char *path);

/* The next name that matches a shell pattern, valid until the next call. At the end it closes the folder, and
 * gives NULL. */
const char *dir_next(struct dir *folder, const char *pattern);

/* Likewise the next name that is a number, as in /proc. */
bool dir_next_id(struct dir *folder, int64_t *id);

/* For CLEANUP(), where a loop may leave before the end. */
void dir_close(struct dir *folder);

/*
 * The paths under `top` that match a pattern, which may have slashes, in order of name and number. `top` is
 * taken literally, and may be NULL. Folders that cannot be read are passed over, but a lack of memory shows
 * in the arena.
 */
struct strings dir_match(struct arena *arena, const char *top, const char *pattern);
