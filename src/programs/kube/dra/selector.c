/* Reads as much of a CEL selector as is needed to tell a class's driver, and the usual conditions on
 * attributes. */
#include <string.h>

#include "programs/kube/dra/dra.h"
#include "programs/kube/pod_object.h"
#include "util/range.h"

#define BLANKS " \t\r\n"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static bool accept(const char **cursor, const char *token)
{
    const char *start = *cursor + strspn(*cursor, BLANKS);

    if (strncmp(start, token, strlen(token)) != 0)
        return false;
    *cursor = start + strlen(token);
    return true;
}

/* A string, a whole number or a truth value. NULL for anything else. */
static json_t *read_literal(const char **cursor)
{
    int64_t number;

    if (accept(cursor, "\"") || accept(cursor, "'")) {
        const char *start = *cursor;
        const char *end = strchr(start, start[-1]);

        *cursor = end ? end + 1 : start;
        return end ? json_stringn(start, (size_t)(end - start)) : NULL;
    }
    if (accept(cursor, "true"))
        return json_true();
    if (accept(cursor, "false"))
        return json_false();
    *cursor += strspn(*cursor, BLANKS);
    return number_scan(cursor, &number) ? json_integer(number) : NULL;
}

/* Reads `device.driver` or `device.attributes["DOMAIN"].NAME`. NULL for anything else, or if there is no
 * value. */
static const json_t *read_operand(const char **cursor, const json_t *device)
{
    if (accept(cursor, "device.driver"))
        return json_object_get(device, "driver");
    json_auto_t *domain = accept(cursor, "device.attributes[") ? read_literal(cursor) : NULL;
    if (!json_is_string(domain) || !accept(cursor, "]") || !accept(cursor, "."))
        return NULL;
    int length = (int)strspn(*cursor, NAME_CHARACTERS);
    json_auto_t *key = json_sprintf("%s/%.*s", json_string_value(domain), length, *cursor);
    *cursor += length;
    return json_object_get(json_object_get(device, "attributes"), json_string_value(key));
}

static bool is_false(const char *term, const json_t *device)
{
    const json_t *value = read_operand(&term, device);
    json_auto_t *literal = value && accept(&term, "==") ? read_literal(&term) : NULL;
    bool is_whole = accept(&term, "&&") || !term[strspn(term, BLANKS)];

    return literal && is_whole && !json_equal(value, literal);
}

/* Past the next `&&` that is in no string and no bracket, or NULL. Sets `is_plain` to false if one may not
 * join. */
static const char *next_term(const char *text, bool *is_plain)
{
    int depth = 0;

    for (; *text; text++) {
        if (*text == '"' || *text == '\'')
            text = strchr(text + 1, *text);
        if (!text || (!depth && (*text == '|' || *text == '?')) || *text == '/') {
            *is_plain = false;
            return NULL;
        }
        depth +=
            (*text == '(' || *text == '[' || *text == '{') - (*text == ')' || *text == ']' || *text == '}');
        if (!depth && text[0] == '&' && text[1] == '&')
            return text + 2;
    }
    return NULL;
}

/* With an escape or three quotes, a string would end elsewhere than this file takes it to. */
static bool rejects(const char *expression, const json_t *device)
{
    bool is_plain = !strchr(expression, '\\') && !strstr(expression, "\"\"\"") && !strstr(expression, "'''");
    bool has_false_term = false;

    for (const char *term = expression; term && is_plain; term = next_term(term, &is_plain))
        has_false_term |= is_false(term, device);
    return is_plain && has_false_term;
}

bool selectors_may_match(const json_t *selectors, const json_t *device)
{
    const json_t *selector;
    size_t index;

    json_array_foreach (selectors, index, selector)
        if (rejects(object_string(selector, "cel", "expression", NULL), device))
            return false;
    return true;
}
