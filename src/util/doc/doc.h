/* A document from YAML, JSON or flags: one tree for all, in which each value knows where it was written. */
#pragma once

#include <jansson.h>

#include "util/arena.h"
#include "util/error.h"
#include "util/strbuf.h"
#include "util/word.h"

enum doc_type { DOC_NULL, DOC_SCALAR, DOC_LIST, DOC_MAP };

/* Each alias counts as all that it stands for, so that a small file cannot make a huge tree. */
enum { MAX_DOC_DEPTH = 32, MAX_DOC_KEYS = 1024, MAX_DOC_VALUES = 1200 * 1000, MAX_DOC_MIB = 16 };
#define MAX_DOC_BYTES ((size_t)MAX_DOC_MIB << 20)

struct doc {
    enum doc_type type;
    int line;           /* 0 if unknown */
    const char *source; /* a file's name; NULL for flags */
    const char *key;    /* in a map */
    const char *text;   /* of a scalar; numbers and booleans are text too */
    int count;
    bool bare;   /* a scalar that YAML had without quotes, or a key that had no colon */
    bool folded; /* a bare scalar over several lines */
    struct doc *parent, *first, *last, *next;
};

#define doc_foreach(child, parent)                                                                           \
    for (const struct doc *child = (parent) ? (parent)->first : NULL; (child); (child) = (child)->next)

/* Appends a child that inherits its parent's origin; with no parent, makes a root. NULL on failure. */
struct doc *doc_add(struct arena *arena, struct doc *parent, enum doc_type type, const char *key,
                    const char *text);

/* NULL if `map` is NULL or lacks the key. */
static inline const struct doc *doc_get(const struct doc *map, const char *key)
{
    for (const struct doc *child = map ? map->first : NULL; child; child = child->next)
        if (child->key && *child->key == *key && strcmp(child->key, key) == 0)
            return child;
    return NULL;
}

/* The bytes of its keys and scalars, and one for each value. */
size_t doc_size(const struct doc *doc);

/* Of the content alone, wherever it was written. Keys in another order make a difference. */
uint64_t doc_hash(const struct doc *doc);
bool doc_equal(const struct doc *one, const struct doc *other);

/* Parses YAML or JSON. Repeated keys, several documents and none are errors. */
berth_status doc_parse(struct arena *arena, const char *source, const char *content, const struct doc **doc,
                       berth_error *error);
berth_status doc_read(struct arena *arena, const char *path, const struct doc **doc, berth_error *error);
berth_status doc_from_json(struct arena *arena, const char *source, int line, json_t *json,
                           const struct doc **doc, berth_error *error);

/* Parses what file_read_document() gives. Further documents in it follow `doc` as its siblings. */
berth_status doc_parse_all(struct arena *arena, const char *source, const struct strbuf *content,
                           const struct doc **doc, berth_error *error);
berth_status doc_check_alone(const struct doc *doc, berth_error *error);

/* JSON for doc_from_json(), which is refused unread if it has too many values. The caller frees `json`. */
berth_status json_parse(const char *source, const char *text, json_t **json, berth_error *error);

/* Every scalar becomes a string. NULL on failure. */
json_t *doc_to_json(const struct doc *doc);

/* Words the message as "FILE:LINE: KEY: ...", or as "--FLAG: ...". */
void doc_complain(const struct doc *doc, berth_error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
#define doc_fail(doc, error, ...) (doc_complain(doc, error, __VA_ARGS__), (berth_status)BERTH_INVALID)

/* What was found, for a message: the text in quotes, "a list", "a map" or "nothing". */
struct shortstr doc_found(const struct doc *doc);
#define doc_expected(doc, error, what)                                                                       \
    doc_fail(doc, error, "expected %s, found %s", what, doc_found(doc).text)
