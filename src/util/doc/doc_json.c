/* Jansson's values as a document, and back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/doc/doc.h"
#include "util/doc/json.h"
#include "util/doc/syntax_hint.h"
#include "util/numbers.h"

static enum doc_type type_of(const json_t *json)
{
    if (json_is_object(json))
        return DOC_MAP;
    if (json_is_array(json))
        return DOC_LIST;
    return json_is_null(json) ? DOC_NULL : DOC_SCALAR;
}

/* As it was most likely written: 0.1 must not grow into 0.10000000000000001, which rounds up. */
static void write_real(double real, char number[static 32])
{
    snprintf(number, 32, "%.15g", real);
    if (strtod(number, NULL) != real)
        snprintf(number, 32, "%.17g", real);
    /* A program that uses the library may have set a locale. */
    if (strchr(number, ','))
        *strchr(number, ',') = '.';
}

static const char *text_of(const json_t *json, char number[static 32])
{
    if (json_is_boolean(json))
        return json_is_true(json) ? "true" : "false";
    if (json_is_integer(json))
        stpcpy(number, number_text(json_integer_value(json)).text);
    else if (json_is_real(json))
        write_real(json_real_value(json), number);
    else
        return json_string_value(json);
    return number;
}

static struct doc *add_value(struct arena *arena, struct doc *parent, const char *key, const json_t *json)
{
    char number[32];

    return doc_add(arena, parent, type_of(json), key, text_of(json, number));
}

static berth_status add_children(struct arena *arena, struct doc *doc, json_t *json, int depth,
                                 berth_error *error)
{
    const char *key;
    size_t index;
    json_t *child;

    if (!doc)
        return fail_memory(error);
    if (depth > MAX_DOC_DEPTH)
        return doc_fail(doc, error, "nested more than %d deep", MAX_DOC_DEPTH);
    if (json_object_size(json) > MAX_DOC_KEYS)
        return doc_fail(doc, error, "more than %d keys in one map", MAX_DOC_KEYS);
    json_object_foreach (json, key, child)
        TRY(add_children(arena, add_value(arena, doc, key, child), child, depth + 1, error));
    json_array_foreach (json, index, child)
        TRY(add_children(arena, add_value(arena, doc, NULL, child), child, depth + 1, error));
    return BERTH_OK;
}

berth_status doc_from_json(struct arena *arena, const char *source, int line, json_t *json,
                           const struct doc **doc, berth_error *error)
{
    struct doc *root = add_value(arena, NULL, NULL, json);

    if (!root)
        return fail_memory(error);
    root->source = source;
    root->line = line;
    *doc = root;
    return add_children(arena, root, json, 0, error);
}

/* Jansson's values take a hundred times the room of a text such as [{},{},{}]. */
static size_t count_values(const char *text, size_t length)
{
    size_t values = 1;
    bool quoted = false;
    char last = ' ';

    for (size_t i = 0; i < length; i++) {
        if (quoted) {
            quoted = text[i] != '"';
            i += text[i] == '\\';
        } else if (text[i] > ' ') {
            values += text[i] == ',' || ((last == '[' || last == '{') && text[i] != ']' && text[i] != '}');
            last = text[i];
            quoted = last == '"';
        }
    }
    return values;
}

berth_status json_parse(const char *source, const char *text, json_t **json, berth_error *error)
{
    size_t length = strlen(text);
    json_error_t fault;

    *json = NULL;
    if (length > MAX_DOC_VALUES && count_values(text, length) > MAX_DOC_VALUES)
        return fail(error, BERTH_INVALID, "%s: more than %d values", source, MAX_DOC_VALUES);
    berth_status status = json_read_fault(text, length, json, &fault);
    if (status != BERTH_INVALID)
        return status == BERTH_OK ? BERTH_OK : fail_memory(error);
    /* Jansson's limit is far beyond the one that doc_from_json() applies. */
    if (json_error_code(&fault) == json_error_stack_overflow)
        return fail(error, BERTH_INVALID, "%s:%d: nested more than %d deep", source, fault.line,
                    MAX_DOC_DEPTH);
    return fail(error, BERTH_INVALID, "%s:%d: not valid JSON: %s%s", source, fault.line, fault.text,
                syntax_hint_near_line(text, length, (size_t)fault.line).text);
}

json_t *doc_to_json(const struct doc *doc)
{
    if (doc->type == DOC_NULL || doc->type == DOC_SCALAR)
        return doc->type == DOC_NULL ? json_null() : json_string(doc->text);
    json_t *json = doc->type == DOC_MAP ? json_object() : json_array();
    doc_foreach (child, doc) {
        if (doc->type == DOC_MAP)
            json_put(&json, child->key, doc_to_json(child));
        else
            json_push(&json, doc_to_json(child));
    }
    return json;
}
