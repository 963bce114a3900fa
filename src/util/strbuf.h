/* A growing string. A zeroed one is empty; a failure to grow shows when it is taken. */
#pragma once

#include <string.h>

#include "util/arena.h"
#include "util/error.h"

struct strbuf {
    char *data;
    size_t length;
    size_t capacity;
    bool failed;
};

/* Makes room for so many more bytes. False if it cannot, or has failed before. */
bool strbuf_reserve(struct strbuf *text, size_t more);

/* Inline, since answers are written in many short and constant pieces. */
static inline void strbuf_append(struct strbuf *text, const char *bytes, size_t length)
{
    if ((text->failed || text->length + length >= text->capacity) && !strbuf_reserve(text, length))
        return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

static inline void strbuf_add(struct strbuf *text, const char *string)
{
    strbuf_append(text, string, strlen(string));
}

void strbuf_printf(struct strbuf *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds `word` so that a POSIX shell reads it back as one word. */
void strbuf_add_quoted(struct strbuf *text, const char *word);

/* Adds `string` so that HTML or XML shows it as text, also within quotes. */
void strbuf_add_markup(struct strbuf *text, const char *string);

/* Adds `separator` unless nothing has been added since the length was `start`. */
void strbuf_separate(struct strbuf *text, size_t start, const char *separator);

/* Never NULL. */
const char *strbuf_string(const struct strbuf *text);

void strbuf_clear(struct strbuf *text);

/* Hands the string to the caller, and leaves `text` empty even on failure. */
berth_status strbuf_take(struct strbuf *text, char **string, berth_error *error);

/* The same for two results of one call: both strings are set, or both are NULL. */
berth_status text_take_both(struct strbuf *first, char **first_string, struct strbuf *second,
                            char **second_string, berth_error *error);
void strbuf_free(struct strbuf *text);

/* Moves the string of `text` into the arena, where a failure shows. It is then "". */
static inline const char *arena_take(struct arena *arena, struct strbuf *text)
{
    const char *kept = arena_string(arena, strbuf_string(text));

    arena->failed |= text->failed;
    strbuf_free(text);
    return kept ? kept : "";
}
