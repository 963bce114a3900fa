#include "util/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/numbers.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* Under AddressSanitizer each allocation gets its own block, so that overruns show. */
#if defined(UNPOOLED_ARENAS) || defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { BLOCK_SIZE = 0, ALIGNMENT = 1 };
#else
enum { BLOCK_SIZE = 16 * 1024, ALIGNMENT = alignof(max_align_t) };
#endif

struct arena_block {
    struct arena_block *previous;
    size_t size;
    size_t used;
    alignas(max_align_t) char data[];
};

static bool add_block(struct arena *arena, size_t needed)
{
    struct arena_block *block = arena->spare;

    if (block && block->size >= needed) {
        arena->spare = NULL;
    } else {
        size_t size = MAX(needed, (size_t)BLOCK_SIZE);
        block = malloc(sizeof *block + size);
        if (!block)
            return false;
        block->size = size;
    }
    block->used = 0;
    block->previous = arena->block;
    arena->block = block;
    arena->size += block->size;
    return true;
}

/* As arena_alloc(), for memory that is about to be overwritten. */
static void *take(struct arena *arena, size_t count, size_t size)
{
    size_t bytes;

    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        arena->failed = true;
        return NULL;
    }
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    bool fits = BLOCK_SIZE > 0 && arena->block && arena->block->size - arena->block->used >= bytes;
    if (!fits && !add_block(arena, bytes)) {
        arena->failed = true;
        return NULL;
    }
    void *memory = arena->block->data + arena->block->used;
    arena->block->used += bytes;
    return memory;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    void *memory = take(arena, count, size);

    return memory ? memset(memory, 0, count * size) : NULL;
}

void *arena_grow(struct arena *arena, void *items, int count, size_t size)
{
    /* The capacity is the next power of two, so it need not be stored. */
    if (count & (count - 1))
        return items;
    void *larger = arena_alloc(arena, count ? 2 * (size_t)count : 1, size);
    if (larger && count)
        memcpy(larger, items, (size_t)count * size);
    return larger;
}

void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = take(arena, count, size);

    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

char *arena_substring(struct arena *arena, const char *start, size_t length)
{
    char *copy = take(arena, length + 1, 1);

    if (!copy)
        return NULL;
    copy[length] = '\0';
    return memcpy(copy, start, length);
}

char *arena_string(struct arena *arena, const char *string)
{
    return string ? arena_substring(arena, string, strlen(string)) : NULL;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list arguments)
{
    va_list copy;

    va_copy(copy, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, copy) + 1;
    va_end(copy);
    char *string = arena_alloc(arena, size, 1);
    if (string)
        vsnprintf(string, size, format, arguments);
    return string;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *string = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return string;
}

char *arena_shown(struct arena *arena, const char *string)
{
    berth_error shown;

    if (!string)
        return NULL;
    error_write(&shown, "%s", string);
    return arena_string(arena, shown.message);
}

struct arena_mark arena_mark(const struct arena *arena)
{
    return (struct arena_mark){arena->block, arena->block ? arena->block->used : 0};
}

void arena_rewind(struct arena *arena, struct arena_mark mark)
{
    while (arena->block != mark.block) {
        struct arena_block *block = arena->block;

        arena->block = block->previous;
        arena->size -= block->size;
        if (BLOCK_SIZE > 0 && !arena->spare)
            arena->spare = block;
        else
            free(block);
    }
    if (mark.block)
        mark.block->used = mark.used;
}

void arena_free(struct arena *arena)
{
    arena_rewind(arena, (struct arena_mark){0});
    free(arena->spare);
    *arena = (struct arena){0};
}

void strings_add(struct arena *arena, struct strings *list, const char *string)
{
    const char *copy = arena_string(arena, string);
    const char **items = copy ? arena_grow(arena, list->item, list->count, sizeof *items) : NULL;

    if (items) {
        list->item = items;
        list->item[list->count++] = copy;
    }
}

int strings_find(const struct strings *list, const char *string)
{
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->item[i], string) == 0)
            return i;
    return NONE;
}

int strings_intern(struct arena *arena, struct strings *list, const char *string)
{
    int index = strings_find(list, string);
    int count = list->count;

    if (index != NONE)
        return index;
    strings_add(arena, list, string);
    return list->count > count ? count : NONE;
}
