/* The directives at the head of a job's script. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "compat/batch/reader.h"
#include "util/doc/syntax_hint.h"

enum { MAX_CHARACTER = 3 }; /* in UTF-8, of those that look like a blank or a dash */
enum prefix { PREFIX_PBS, PREFIX_SBATCH, PREFIX_BERTH };

static const char *const prefixes[] = {"#PBS", "#SBATCH", "#BERTH", NULL};

/* NONE for any other line. */
static int prefix_of(const char *line)
{
    bool indented = isblank((unsigned char)*line);

    line += strspn(line, " \t");
    /* To sbatch an indented line is a comment. */
    for (int i = 0; *line == '#' && prefixes[i]; i++)
        if (!(indented && i == PREFIX_SBATCH) && strncmp(line, prefixes[i], strlen(prefixes[i])) == 0 &&
            strchr(" \t\n-", line[strlen(prefixes[i])]))
            return i;
    return NONE;
}

static const char *next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

bool is_directive(const char *line)
{
    return prefix_of(line) != NONE;
}

bool is_command(const char *line)
{
    return !strchr("#\n", line[strspn(line, " \t")]);
}

bool is_script(const char *content)
{
    for (const char *line = content; *line; line = next_line(line))
        if (prefix_of(line + strspn(line, " \t")) != NONE)
            return true;
    return strncmp(content, "#!", 2) == 0;
}

void script_unindent(char *script)
{
    const char *first = script + strspn(script, " \t\n");
    size_t indent = 0;
    char *to = script;

    while (first - indent > script && first[-1 - (ptrdiff_t)indent] != '\n')
        indent++;
    for (const char *line = script; *line; line = next_line(line))
        if (strspn(line, " \t") < indent && !strchr("\n", line[strspn(line, " \t")]))
            return;
    for (const char *line = script, *next; indent && *line; line = next) {
        next = next_line(line);
        line += MIN(indent, strspn(line, " \t"));
        to = (char *)memmove(to, line, (size_t)(next - line)) + (next - line);
    }
    if (indent)
        *to = '\0';
}

/*
 * Quotes and backslashes work as in the shell, and nothing is expanded. False at a quote that is left
 * open.
 */
static bool scan_word(const char **cursor, const char *ends, struct strbuf *word)
{
    char quote = '\0';

    for (const char *at = *cursor; *(*cursor = at) && *at != '\n' && (quote || !strchr(ends, *at)); at++) {
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? '\0' : *at);
        else if (*at == '\\' && quote != '\'' && at[1] && at[1] != '\n')
            strbuf_append(word, ++at, 1);
        else
            strbuf_append(word, at, 1);
    }
    return !quote;
}

static berth_status fail_on_line(const struct batch_reader *reader, int prefix, int line, const char *message,
                                 const char *advice)
{
    return reader_fail(reader, (&(struct setting){"", prefixes[prefix], NULL, line}), "%s%s", message,
                       advice);
}

static berth_status split_line(const struct batch_reader *reader, const char *cursor, int prefix, int line,
                               struct words *words)
{
    CLEANUP(strbuf_free) struct strbuf word = {0};

    cursor = strchr(cursor, '#') + strlen(prefixes[prefix]);
    while (*(cursor += strspn(cursor, " \t")) && !strchr("#\n", *cursor)) {
        const char *start = cursor;

        strbuf_clear(&word);
        if (!scan_word(&cursor, prefix == PREFIX_SBATCH ? " \t#" : " \t", &word))
            return fail_on_line(reader, prefix, line, "a quote is not closed", "");
        /* Within quotes, any character is meant. */
        if (!word.failed && word.length == (size_t)(cursor - start) &&
            *syntax_hint_in_bare_word(word.data).text)
            return reader_fail(reader, (&(struct setting){"", word.data, NULL, line}),
                               "would not be read as it looks%s", syntax_hint_in_bare_word(word.data).text);
        words_add(reader->arena, words, strbuf_string(&word), line);
    }
    reader->arena->failed |= word.failed;
    return BERTH_OK;
}

/* A line that only looks like a directive would otherwise pass for a comment, or for the first command. */
static berth_status check_lookalike(const struct batch_reader *reader, const char *line, int number)
{
    char start[64];
    size_t length = strcspn(line, "#\n");

    if (line[length] != '#' || length > sizeof start / 2)
        return BERTH_OK;
    for (size_t i = 0; i < length; i++)
        if (isgraph((unsigned char)line[i]) && isascii(line[i]))
            return BERTH_OK;
    for (int prefix = 0; prefixes[prefix]; prefix++) {
        size_t end = length + strlen(prefixes[prefix]);

        if (strncasecmp(line + length, prefixes[prefix], end - length) != 0)
            continue;
        snprintf(start, sizeof start, "%.*s", (int)end + MAX_CHARACTER, line);
        if (*syntax_hint_in_characters(start).text)
            return fail_on_line(reader, prefix, number, "would not be read as a directive",
                                syntax_hint_in_characters(start).text);
        if (!isblank((unsigned char)line[end]) || line[end + strspn(line + end, " \t")] != '-')
            continue;
        if (prefix == PREFIX_BERTH)
            return fail_on_line(reader, prefix, number, "has to be in capitals", "");
        reader_warn(reader,
                    arena_printf(reader->arena, "%s counts only in capitals%s, and is otherwise a comment",
                                 prefixes[prefix],
                                 length && prefix == PREFIX_SBATCH ? " at the start of a line" : ""));
    }
    return BERTH_OK;
}

berth_status directives_measure(const struct batch_reader *reader, const char *text, size_t length,
                                struct directives *directives)
{
    directives->bytes += length;
    directives->items++;
    for (size_t i = 1; i < length && directives->bytes <= MAX_DIRECTIVE_BYTES; i++)
        directives->items +=
            strchr(",:+&", text[i]) || (isblank((unsigned char)text[i]) && text[i] != text[i - 1]);
    if (directives->bytes <= MAX_DIRECTIVE_BYTES && directives->items <= MAX_DIRECTIVE_ITEMS)
        return BERTH_OK;
    return fail(reader->error, BERTH_INVALID,
                "%s: a job's options have at most %d MiB, and %d words and entries", reader_source(reader),
                MAX_DIRECTIVE_BYTES >> 20, MAX_DIRECTIVE_ITEMS);
}

berth_status directives_read(const struct batch_reader *reader, const char *content,
                             struct directives *directives)
{
    struct words *lists[] = {&directives->pbs, &directives->sbatch, &directives->berth};
    bool in_head = true;
    int number = 1;

    for (const char *line = content; *line; line = next_line(line), number++) {
        int prefix = prefix_of(line);

        if (prefix == NONE) {
            if (in_head)
                TRY(check_lookalike(reader, line, number));
            in_head &= !is_command(line) || (number == 1 && line[strspn(line, " \t")] == ':');
            continue;
        }
        /* qsub and sbatch stop reading at the first command too. A #BERTH line may hold a hard rule. */
        if (!in_head && prefix == PREFIX_BERTH)
            return fail_on_line(reader, prefix, number,
                                "directives have to come before the script's first command", "");
        TRY(directives_measure(reader, line, in_head ? strcspn(line, "\n") : 0, directives));
        if (in_head)
            TRY(split_line(reader, line, prefix, number, lists[prefix]));
        else
            reader_ignore(reader,
                          &(struct setting){prefixes[prefix], " after the first command", NULL, number});
    }
    return BERTH_OK;
}
