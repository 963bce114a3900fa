/* A growing string. A zeroed one is empty; a failure to grow shows when it is taken. */
#pragma once

#include <string.h>

#include "util/arena.h"
#include "util/error.h"

struct text {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

void text_append(struct text *text, const char *bytes, size_t length);

static inline void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds `word` so that a POSIX shell reads it back as one word. */
void text_add_quoted(struct text *text, const char *word);

/* Adds `string` so that HTML or XML shows it as text, also within quotes. */
void text_add_markup(struct text *text, const char *string);

/* Adds `separator` unless nothing has been added since the length was `start`. */
void text_separate(struct text *text, size_t start, const char *separator);

/* Never NULL. */
const char *text_string(const struct text *text);

void text_clear(struct text *text);

/* Hands the string to the caller, and leaves `text` empty even on failure. */
berth_status text_take(struct text *text, char **string, berth_error *error);
void text_free(struct text *text);

/* Moves the string of `text` into the arena, where a failure shows. It is then "". */
static inline const char *arena_take(struct arena *arena, struct text *text)
{
    const char *kept = arena_string(arena, text_string(text));

    arena->failed |= text->failed;
    text_free(text);
    return kept ? kept : "";
}
