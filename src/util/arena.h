/* Memory that is freed all at once, or back to a mark. A zeroed arena is ready for use. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

struct arena {
    struct arena_block *block;
    struct arena_block *spare; /* kept by a rewind, so that a loop does not call malloc each turn */
    size_t size;               /* of the blocks in use */
    bool failed;               /* stays set, so that a run of allocations needs one check */
};

struct arena_mark {
    struct arena_block *block;
    size_t used;
};

/* Zeroed memory; NULL only on failure, even for a count of 0. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
#define arena_array(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))
#define arena_new(arena, type) arena_array(arena, type, 1)

/* Makes room for one more item in an array that only this function has grown. NULL on failure. */
void *arena_grow(struct arena *arena, void *items, int count, size_t size);

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);

/* NULL gives NULL. */
char *arena_string(struct arena *arena, const char *string);
char *arena_substring(struct arena *arena, const char *start, size_t length);
char *arena_printf(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* A copy that is safe to show: escaped, and no longer than an error message. NULL gives NULL. */
char *arena_shown(struct arena *arena, const char *string);

struct arena_mark arena_mark(const struct arena *arena);
void arena_rewind(struct arena *arena, struct arena_mark mark);
void arena_free(struct arena *arena);

/* A growing list of strings that live in an arena. */
struct strings {
    const char **item;
    int count;
};

/* Copies `string`. A failure shows in the arena. */
void strings_add(struct arena *arena, struct strings *list, const char *string);

/* The index of `string`, or -1. */
int strings_find(const struct strings *list, const char *string);

/* The index of `string`, which is added if it is new; -1 on failure. */
int strings_intern(struct arena *arena, struct strings *list, const char *string);
