#include "util/doc/syntax_hint.h"

#include <stdbool.h>
#include <string.h>

#include "util/numbers.h"

#define COMMENT_ADVICE " (comments start with #)"

enum place { ANYWHERE, AT_AN_END, NOWHERE };

/* Names may hold some of these on purpose, so each has a place where it spoils one. */
static const struct {
    const char *sign, *advice;
    enum place spoils;
} lookalikes[] = {
    {"\u00a0", " (there is a no-break space, U+00A0; type a plain space)", ANYWHERE},
    {"\u202f", " (there is a no-break space, U+202F; type a plain space)", ANYWHERE},
    {"\u2003", " (there is a wide space, U+2003; type a plain space)", AT_AN_END},
    {"\u3000", " (there is a wide space, U+3000; type a plain space)", AT_AN_END},
    {"\u200b", " (there is an invisible character, U+200B; remove it)", ANYWHERE},
    {"\u200e", " (there is an invisible character, U+200E; remove it)", AT_AN_END},
    {"\ufeff", " (there is an invisible character, a byte order mark; remove it)", ANYWHERE},
    {"\u201c", " (there are curly quotes; type straight ones)", AT_AN_END},
    {"\u201d", " (there are curly quotes; type straight ones)", AT_AN_END},
    {"\u2018", " (there are curly quotes; type straight ones)", AT_AN_END},
    {"\u2019", " (there are curly quotes; type straight ones)", AT_AN_END},
    {"\u2011", " (there is a typographic dash; type a hyphen)", ANYWHERE},
    {"\u2013", " (there is a typographic dash; type a hyphen)", AT_AN_END},
    {"\u2014", " (there is a typographic dash; type a hyphen)", AT_AN_END},
    {"\uff1a", " (there is a full-width colon; type a plain one)", NOWHERE},
    {"\uff0c", " (there is a full-width comma; type a plain one)", ANYWHERE},
};

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

static const char *find_lookalike(const char *text, size_t length)
{
    for (size_t i = 0; i < LENGTH(lookalikes); i++)
        if (memmem(text, length, lookalikes[i].sign, strlen(lookalikes[i].sign)))
            return lookalikes[i].advice;
    return "";
}

const char *syntax_hint_in_characters(const char *text)
{
    return is_ascii(text) ? "" : find_lookalike(text, strlen(text));
}

const char *syntax_hint_in_next_character(const char *text)
{
    return find_lookalike(text, strnlen(text, strlen("\u201c")));
}

static bool is_at_an_end(const char *word, const char *sign)
{
    size_t size = strlen(sign);

    return strncmp(word, sign, size) == 0 || strcmp(word + strlen(word) - size, sign) == 0;
}

const char *syntax_hint_in_bare_word(const char *word)
{
    for (const char *slash = word; (slash = strchr(slash, '/')); slash++)
        if (slash == word ? slash[1] == '*' || (slash[1] == '/' && strchr(slash, ' '))
                          : slash[-1] == ' ' && (slash[1] == '*' || slash[1] == '/'))
            return COMMENT_ADVICE;
    for (size_t i = is_ascii(word) ? LENGTH(lookalikes) : 0; i < LENGTH(lookalikes); i++) {
        const char *sign = lookalikes[i].sign;

        if (lookalikes[i].spoils != NOWHERE && strstr(word, sign) &&
            (lookalikes[i].spoils == ANYWHERE || is_at_an_end(word, sign)))
            return lookalikes[i].advice;
    }
    return "";
}

static const char *syntax_hint_in_line(const char *line, size_t length)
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
        {"\r{", " (lines end in a bare carriage return; save them with line feeds)"},
        {"\t", " (YAML is indented with spaces, not tabs)"},
    };
    const char *advice = find_lookalike(line, length);

    for (size_t i = 0; i < LENGTH(signs) && !*advice; i++)
        if (memmem(line, length, signs[i].sign, strlen(signs[i].sign)))
            advice = signs[i].advice;
    return advice;
}

/* A parser often stumbles only on the line after the fault. */
const char *syntax_hint_near_line(const char *content, size_t length, size_t line)
{
    enum { LINES_BEFORE = 2, LONGEST = 4096 };
    const char *end = content + length;
    const char *advice = "";

    for (size_t number = 1; number <= line && content < end; number++) {
        const char *newline = memchr(content, '\n', (size_t)(end - content));
        size_t size = (size_t)((newline ? newline : end) - content);
        const char *found =
            number + LINES_BEFORE >= line ? syntax_hint_in_line(content, MIN(size, LONGEST)) : "";

        advice = *found ? found : advice;
        content = newline ? newline + 1 : end;
    }
    return advice;
}
