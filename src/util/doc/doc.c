#include "util/doc/doc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/doc/syntax_hint.h"
#include "util/file.h"
#include "util/hash.h"
#include "util/numbers.h"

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
    const struct doc *counterpart = other->first;

    if (one->type != other->type || one->count != other->count ||
        strcmp(or_empty(one->text), or_empty(other->text)) != 0)
        return false;
    for (const struct doc *child = one->first; child && counterpart;
         child = child->next, counterpart = counterpart->next)
        if (strcmp(or_empty(child->key), or_empty(counterpart->key)) != 0 || !doc_equal(child, counterpart))
            return false;
    return true;
}

berth_status doc_read(struct arena *arena, const char *path, const struct doc **doc, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf content = {0};

    TRY(file_read_document(path, &content, error));
    TRY(doc_parse_all(arena, file_label(path), &content, doc, error));
    return doc_check_alone(*doc, error);
}

/* Takes no heap, so that a message never loses its place. */
struct origin {
    char text[401];
};

static void extend(struct origin *origin, const char *words)
{
    size_t length = strlen(origin->text);

    snprintf(origin->text + length, sizeof origin->text - length, "%s", words);
}

/* Returns whether there is one. */
static bool add_key_path(struct origin *origin, const struct doc *doc)
{
    bool follows = doc->parent && add_key_path(origin, doc->parent);

    if (!doc->key)
        return follows;
    /* After an annotation's key, a dot would seem to be a part of it. */
    if (follows)
        extend(origin, doc->parent->key && strchr(doc->parent->key, '/') ? ": " : ".");
    extend(origin, doc->key);
    return follows || *doc->key;
}

static struct origin origin_of(const struct doc *doc)
{
    struct origin origin = {""};

    if (doc->source) {
        snprintf(origin.text, sizeof origin.text, "%s%s%s: ", doc->source, doc->line ? ":" : "",
                 doc->line ? number_text(doc->line).text : "");
        if (add_key_path(&origin, doc))
            extend(&origin, ": ");
    } else if (doc->parent) {
        while (doc->parent->parent)
            doc = doc->parent;
        snprintf(origin.text, sizeof origin.text,
                 "--%s: ", strcmp(doc->key, "devices") == 0 ? "device" : doc->key);
    }
    return origin;
}

/* Within braces, YAML takes what follows a comma, or a pair without its space, for a key with no value. */
static struct shortstr likely_slip(const struct doc *doc)
{
    const char *key = or_empty(doc->key);
    const struct shortstr hint = syntax_hint_in_characters(key);

    if (*hint.text || doc->type != DOC_NULL)
        return *hint.text ? hint : syntax_hint_in_characters(or_empty(doc->text));
    if (doc->bare && *key >= '0' && *key <= '9')
        return (struct shortstr){
            " (within braces a comma ends a value; use a decimal point, or put quotes around a list)"};
    if (doc->bare && strpbrk(key, ":="))
        return (struct shortstr){" (write a colon and a space after a key)"};
    return hint;
}

void doc_complain(const struct doc *doc, berth_error *error, const char *format, ...)
{
    char complaint[sizeof error->message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    error_write(error, "%s%s%s", origin_of(doc).text, complaint, likely_slip(doc).text);
}

struct shortstr doc_found(const struct doc *doc)
{
    enum { MAX_QUOTED = 80 };
    struct shortstr found;

    if (doc->type == DOC_SCALAR)
        snprintf(found.text, sizeof found.text, "\"%.*s%s\"", MAX_QUOTED, doc->text,
                 strlen(doc->text) > MAX_QUOTED ? "..." : "");
    else
        snprintf(found.text, sizeof found.text, "%s",
                 doc->type == DOC_LIST  ? (doc->count ? "a list" : "an empty list")
                 : doc->type == DOC_MAP ? "a map"
                                        : "nothing");
    return found;
}
