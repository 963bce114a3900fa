/* Finds a number by its key in constant time. It lives in an arena, and a zeroed one is empty. */
#pragma once

#include <string.h>

#include "util/arena.h"

struct lookup {
    struct lookup_slot *slots;
    size_t count, capacity;
};

/* The key's number, or -1. */
int lookup_find_bytes(const struct lookup *lookup, const void *key, size_t length);

/*
 * Where the key's number is kept until the next key is added. It is -1 for a new key, which is not copied.
 * NULL on failure.
 */
int *lookup_add_bytes(struct arena *arena, struct lookup *lookup, const void *key, size_t length);

/*
 * As strings_intern(), for a list that may grow long. `known` starts empty, and serves this list alone; the
 * list may start with strings of its own.
 */
int strings_add_once(struct arena *arena, struct strings *list, struct lookup *known, const char *string);

/* Adds those of `others` that the list lacks. A failure shows in the arena. */
void strings_unite(struct arena *arena, struct strings *list, const struct strings *others);

static inline int lookup_find(const struct lookup *lookup, const char *key)
{
    return lookup_find_bytes(lookup, key, strlen(key));
}

static inline int *lookup_add(struct arena *arena, struct lookup *lookup, const char *key)
{
    return lookup_add_bytes(arena, lookup, key, strlen(key));
}
