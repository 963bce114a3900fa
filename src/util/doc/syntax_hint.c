#include "util/doc/syntax_hint.h"

#include <stdio.h>
#include <string.h>

#include "util/numbers.h"

#define COMMENT_ADVICE " (comments start with #)"

/* Names may be in any script, so most strays are suspect only in some places of a name. */
#define NEVER_IN_NAMES "\u00a0\u202f\u200b\ufeff\u2011\uff0c"
#define NEVER_AT_ENDS NEVER_IN_NAMES "\u2003\u3000\u200e\u201c\u201d\u2018\u2019\u2013\u2014"
#define ALL_STRAYS NEVER_AT_ENDS "\uff1a"

/* `ends` applies to the first and the last character, and `inner` to the others. */
static struct shortstr find_stray(const char *text, size_t length, const char *ends, const char *inner)
{
    struct shortstr advice = {""};

    for (size_t at = 0; at < length && !*advice.text; at++) {
        uint32_t point;
        size_t size = (unsigned char)text[at] < 0x80 ? 0 : word_decode(text + at, &point);
        const char *strays = at == 0 || at + size == length ? ends : inner;

        if (size && at + size <= length && memmem(strays, strlen(strays), text + at, size))
            snprintf(advice.text, sizeof advice.text,
                     " (\"%.*s\" is U+%04X, not ASCII; retype it or remove it)", (int)size, text + at, point);
    }
    return advice;
}

struct shortstr syntax_hint_in_characters(const char *text)
{
    return find_stray(text, strlen(text), ALL_STRAYS, ALL_STRAYS);
}

struct shortstr syntax_hint_in_next_character(const char *text)
{
    uint32_t point;

    return find_stray(text, word_decode(text, &point), ALL_STRAYS, ALL_STRAYS);
}

struct shortstr syntax_hint_in_bare_word(const char *word)
{
    for (const char *slash = word; (slash = strchr(slash, '/')); slash++)
        if (slash == word ? slash[1] == '*' || (slash[1] == '/' && strchr(slash, ' '))
                          : slash[-1] == ' ' && (slash[1] == '*' || slash[1] == '/'))
            return (struct shortstr){COMMENT_ADVICE};
    return find_stray(word, strlen(word), NEVER_AT_ENDS, NEVER_IN_NAMES);
}

static struct shortstr syntax_hint_in_line(const char *line, size_t length)
{
    static const struct {
        const char *sign, *advice;
    } signs[] = {
        {"```", " (remove the Markdown fence)"},
        {"<<<<<<< ", " (there is a merge conflict)"},
        {"{{", " (fill in the template first)"},
        {"/*", COMMENT_ADVICE},
        {"// ", COMMENT_ADVICE},
        {" //", COMMENT_ADVICE},
        {"\t", " (YAML is indented with spaces, not tabs)"},
    };
    struct shortstr advice = find_stray(line, length, ALL_STRAYS, ALL_STRAYS);

    for (size_t i = 0; i < LENGTH(signs) && !*advice.text; i++)
        if (memmem(line, length, signs[i].sign, strlen(signs[i].sign)))
            snprintf(advice.text, sizeof advice.text, "%s", signs[i].advice);
    return advice;
}

/* A parser often stumbles only on the line after the fault. */
struct shortstr syntax_hint_near_line(const char *content, size_t length, size_t line)
{
    enum { LINES_BEFORE = 2, MAX_LINE = 4096 };
    const char *end = content + length;
    struct shortstr advice = {""};

    for (size_t number = 1; number <= line && content < end; number++) {
        const char *newline = memchr(content, '\n', (size_t)(end - content));
        size_t size = (size_t)((newline ? newline : end) - content);

        if (number + LINES_BEFORE >= line) {
            const struct shortstr found = syntax_hint_in_line(content, MIN(size, MAX_LINE));

            advice = *found.text ? found : advice;
        }
        content = newline ? newline + 1 : end;
    }
    return advice;
}
