#include "util/strbuf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool strbuf_reserve(struct strbuf *text, size_t more)
{
    if (text->failed)
        return false;
    if (text->data && text->length + more < text->capacity)
        return true;
    size_t capacity = 2 * (text->length + more) + 256;
    char *data = realloc(text->data, capacity);
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void strbuf_printf(struct strbuf *text, const char *format, ...)
{
    for (size_t needed = 0; strbuf_reserve(text, needed);) {
        size_t room = text->capacity - text->length;
        va_list arguments;

        va_start(arguments, format);
        needed = (size_t)vsnprintf(text->data + text->length, room, format, arguments);
        va_end(arguments);
        if (needed < room) {
            text->length += needed;
            return;
        }
    }
}

void strbuf_add_quoted(struct strbuf *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";

    if (*word && !word[strspn(word, plain)]) {
        strbuf_add(text, word);
        return;
    }
    strbuf_add(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            strbuf_add(text, "'\\''");
        else
            strbuf_append(text, word, 1);
    }
    strbuf_add(text, "'");
}

void strbuf_separate(struct strbuf *text, size_t start, const char *separator)
{
    if (text->length > start)
        strbuf_add(text, separator);
}

const char *strbuf_string(const struct strbuf *text)
{
    return text->data ? text->data : "";
}

void strbuf_clear(struct strbuf *text)
{
    text->length = 0;
    if (text->data)
        text->data[0] = '\0';
}

berth_status strbuf_take(struct strbuf *text, char **string, berth_error *error)
{
    strbuf_append(text, "", 0);
    *string = NULL;
    if (text->failed) {
        strbuf_free(text);
        return fail_memory(error);
    }
    *string = text->data;
    *text = (struct strbuf){0};
    return BERTH_OK;
}

berth_status text_take_both(struct strbuf *first, char **first_string, struct strbuf *second,
                            char **second_string, berth_error *error)
{
    strbuf_append(first, "", 0);
    strbuf_append(second, "", 0);
    first->failed = second->failed = first->failed || second->failed;
    strbuf_take(first, first_string, error);
    return strbuf_take(second, second_string, error);
}

void strbuf_free(struct strbuf *text)
{
    int cause = errno;

    free(text->data);
    *text = (struct strbuf){0};
    errno = cause;
}

void strbuf_add_markup(struct strbuf *text, const char *string)
{
    for (; *string; string++) {
        if (strchr("&<>\"'", *string))
            strbuf_printf(text, "&#%d;", *string);
        else
            strbuf_append(text, string, 1);
    }
}
