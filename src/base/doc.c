#include "base/doc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/slip.h"

struct doc *doc_add(struct arena *arena, struct doc *parent, enum doc_type type, const char *key,
                    const char *text)
{
    struct doc *doc = arena_new(arena, struct doc);

    if (!doc)
        return NULL;
    doc->type = type;
    doc->key = arena_string(arena, key);
    doc->text = arena_string(arena, text);
    if (arena->failed)
        return NULL;
    if (parent) {
        doc->parent = parent;
        doc->source = parent->source;
        doc->line = parent->line;
        *(parent->last ? &parent->last->next : &parent->first) = doc;
        parent->last = doc;
        parent->count++;
    }
    return doc;
}

const struct doc *doc_get(const struct doc *map, const char *key)
{
    doc_foreach (child, map)
        if (child->key && *child->key == *key && strcmp(child->key, key) == 0)
            return child;
    return NULL;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

size_t doc_size(const struct doc *doc)
{
    size_t size = 1 + strlen(or_empty(doc->key)) + strlen(or_empty(doc->text));

    doc_foreach (child, doc)
        size += doc_size(child);
    return size;
}

uint64_t doc_hash(const struct doc *doc)
{
    uint64_t hash = hash_bytes(HASH_START, or_empty(doc->text), strlen(or_empty(doc->text)));

    doc_foreach (child, doc) {
        uint64_t inner = doc_hash(child);

        hash = hash_bytes(hash, or_empty(child->key), strlen(or_empty(child->key)));
        hash = hash_bytes(hash, &inner, sizeof inner);
    }
    return hash;
}

bool doc_equal(const struct doc *one, const struct doc *other)
{
    const struct doc *twin = other->first;

    if (one->type != other->type || one->count != other->count ||
        strcmp(or_empty(one->text), or_empty(other->text)) != 0)
        return false;
    for (const struct doc *child = one->first; child && twin; child = child->next, twin = twin->next)
        if (strcmp(or_empty(child->key), or_empty(twin->key)) != 0 || !doc_equal(child, twin))
            return false;
    return true;
}

berth_status doc_read(struct arena *arena, const char *path, const struct doc **doc, berth_error *error)
{
    struct text content = {0};
    berth_status status = file_read_text(path, &content, error);

    if (status == BERTH_OK)
        status = doc_parse(arena, file_label(path), content.data, doc, error);
    text_free(&content);
    return status;
}

static void add_key_path(struct text *text, const struct doc *doc)
{
    size_t start = text->length;

    if (doc->parent)
        add_key_path(text, doc->parent);
    if (doc->key) {
        /* After an annotation's key, a dot would seem to be a part of it. */
        bool in_annotation = doc->parent && doc->parent->key && strchr(doc->parent->key, '/');

        text_separate(text, start, in_annotation ? ": " : ".");
        text_add(text, doc->key);
    }
}

static void add_origin(struct text *text, const struct doc *doc)
{
    if (doc->source) {
        text_add(text, doc->source);
        if (doc->line)
            text_printf(text, ":%d", doc->line);
        text_add(text, ": ");
        size_t start = text->length;
        add_key_path(text, doc);
        text_separate(text, start, ": ");
    } else if (doc->parent) {
        while (doc->parent->parent)
            doc = doc->parent;
        text_printf(text, "--%s: ", strcmp(doc->key, "devices") == 0 ? "device" : doc->key);
    }
}

/* Within braces, YAML takes what follows a comma, or a pair without its space, for a key with no value. */
static const char *likely_slip(const struct doc *doc)
{
    const char *key = or_empty(doc->key);
    const char *slip = slip_in_characters(key);

    if (*slip || doc->type != DOC_NULL)
        return *slip ? slip : slip_in_characters(or_empty(doc->text));
    if (doc->bare && *key >= '0' && *key <= '9')
        return " (within braces a comma ends a value; use a decimal point, or put quotes around a list)";
    return doc->bare && strpbrk(key, ":=") ? " (write a colon and a space after a key)" : "";
}

void doc_complain(const struct doc *doc, berth_error *error, const char *format, ...)
{
    struct text origin = {0};
    char complaint[sizeof error->message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    add_origin(&origin, doc);
    error_write(error, "%.400s%s%s", text_string(&origin), complaint, likely_slip(doc));
    text_free(&origin);
}

struct phrase doc_found(const struct doc *doc)
{
    enum { LONGEST = 80 };
    struct phrase found;

    if (doc->type == DOC_SCALAR)
        snprintf(found.text, sizeof found.text, "\"%.*s%s\"", LONGEST, doc->text,
                 strlen(doc->text) > LONGEST ? "..." : "");
    else
        snprintf(found.text, sizeof found.text, "%s",
                 doc->type == DOC_LIST  ? (doc->count ? "a list" : "an empty list")
                 : doc->type == DOC_MAP ? "a map"
                                        : "nothing");
    return found;
}
