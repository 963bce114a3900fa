#include "util/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(struct text *text, size_t more)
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

void text_append(struct text *text, const char *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_printf(struct text *text, const char *format, ...)
{
    for (size_t needed = 0; reserve(text, needed);) {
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

void text_add_quoted(struct text *text, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";

    if (*word && !word[strspn(word, plain)]) {
        text_add(text, word);
        return;
    }
    text_add(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            text_add(text, "'\\''");
        else
            text_append(text, word, 1);
    }
    text_add(text, "'");
}

void text_separate(struct text *text, size_t start, const char *separator)
{
    if (text->length > start)
        text_add(text, separator);
}

const char *text_string(const struct text *text)
{
    return text->data ? text->data : "";
}

void text_clear(struct text *text)
{
    text->length = 0;
    if (text->data)
        text->data[0] = '\0';
}

berth_status text_take(struct text *text, char **string, berth_error *error)
{
    text_append(text, "", 0);
    *string = NULL;
    if (text->failed) {
        text_free(text);
        return fail_memory(error);
    }
    *string = text->data;
    *text = (struct text){0};
    return BERTH_OK;
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

void text_add_markup(struct text *text, const char *string)
{
    for (; *string; string++) {
        if (strchr("&<>\"'", *string))
            text_printf(text, "&#%d;", *string);
        else
            text_append(text, string, 1);
    }
}
