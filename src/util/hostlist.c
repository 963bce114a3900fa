#include "util/hostlist.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "util/range.h"
#include "util/word.h"

struct expansion {
    struct arena *arena;
    struct strings *names;
    char name[MAX_NAME_LENGTH + 1];
};

static bool expand(struct expansion *expansion, size_t used, const char *rest, const char *end);

/* `numbers` follows an opening bracket. The first number's digits set the width of all. */
static bool expand_numbers(struct expansion *expansion, size_t used, const char *numbers, const char *end)
{
    const char *close = memchr(numbers, ']', (size_t)(end - numbers));

    for (const char *cursor = numbers; close;) {
        int width = (int)strspn(cursor, "0123456789");
        int64_t low;
        int64_t high;

        if (!width || !number_scan(&cursor, &low))
            return false;
        high = low;
        if (*cursor == '-' && (*cursor++ != '-' || !number_scan(&cursor, &high) || high < low))
            return false;
        for (int64_t number = low; number <= high; number++) {
            size_t room = sizeof expansion->name - used;
            size_t length = (size_t)snprintf(expansion->name + used, room, "%0*" PRId64, width, number);

            if (length >= room || !expand(expansion, used + length, close + 1, end))
                return false;
        }
        if (*cursor++ != ',')
            return cursor == close + 1;
    }
    return false;
}

static bool expand(struct expansion *expansion, size_t used, const char *rest, const char *end)
{
    for (; rest < end && *rest != '['; rest++) {
        if (used == MAX_NAME_LENGTH || strchr("]/ ", *rest))
            return false;
        expansion->name[used++] = *rest;
    }
    if (rest < end)
        return expand_numbers(expansion, used, rest + 1, end);
    expansion->name[used] = '\0';
    if (!word_is_name(expansion->name) || expansion->names->count >= MAX_HOSTS)
        return false;
    strings_add(expansion->arena, expansion->names, expansion->name);
    return !expansion->arena->failed;
}

bool hostlist_expand(struct arena *arena, const char *list, struct strings *names)
{
    struct expansion expansion = {.arena = arena, .names = names};

    for (const char *start = list;;) {
        const char *end = start += strspn(start, " ");

        for (bool inside = false; *end && (inside || *end != ','); end++)
            inside = *end == '[' || (inside && *end != ']');
        if (!expand(&expansion, 0, start, end))
            return arena->failed;
        if (!*end)
            return true;
        start = end + 1;
    }
}

enum { MAX_DIGITS = 9 };

static int stem_length(const char *name)
{
    int length = (int)strlen(name);
    int stem = length;

    while (stem && length - stem < MAX_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return stem;
}

static int run_length(const struct strings *names, int first, int stem)
{
    const char *name = names->item[first];
    int width = (int)strlen(name) - stem;
    char next[MAX_NAME_LENGTH + 2];
    int64_t number;
    int count = 1;

    for (; width && scan_whole(name + stem, number_scan, &number) && first + count < names->count; count++) {
        snprintf(next, sizeof next, "%.*s%0*" PRId64, stem, name, width, number + count);
        if (strcmp(next, names->item[first + count]) != 0)
            break;
    }
    return count;
}

void strbuf_add_hostlist(struct strbuf *text, const struct strings *names)
{
    for (int first = 0; first < names->count;) {
        const char *name = names->item[first];
        int stem = stem_length(name);
        int count = run_length(names, first, stem);

        strbuf_add(text, first ? "," : "");
        if (count == 1)
            strbuf_add(text, name);
        else
            strbuf_printf(text, "%.*s[%s-%s]", stem, name, name + stem,
                          names->item[first + count - 1] + stem);
        first += count;
    }
}
