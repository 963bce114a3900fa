/* An XML document as a tree. Nothing outside the text is ever read: a DOCTYPE is an error. */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"

struct element {
    const char *space; /* its namespace, or "" */
    const char *name;
    const char *text;          /* trimmed */
    struct strings attributes; /* each name, without a namespace, and then its value */
    int line;
    struct element *parent, *first, *last, *next;
};

#define element_foreach(child, parent)                                                                       \
    for (const struct element *child = (parent) ? (parent)->first : NULL; (child); (child) = (child)->next)

berth_status xml_parse(struct arena *arena, const char *source, const struct strbuf *content,
                       const struct element **root, berth_error *error);

/* NULL if it has none. */
const char *element_attribute(const struct element *element, const char *name);
