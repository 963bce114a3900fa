/*
 * Writes JSON straight into a text, in the form that Jansson dumps. It is for answers, where building and
 * dumping a tree costs more than finding the placement. A failure shows in the text.
 */
#pragma once

#include "util/idset.h"

/* `key` is NULL for an item of an array, and for the outermost value. Keys are berth's own, and not escaped.
 */
void line_open(struct strbuf *line, const char *key, char bracket);
void line_close(struct strbuf *line, char bracket);

/* NULL is written as null. */
void line_string(struct strbuf *line, const char *key, const char *string);
void line_number(struct strbuf *line, const char *key, int64_t number);
void line_boolean(struct strbuf *line, const char *key, bool value);
void line_strings(struct strbuf *line, const char *key, const struct strings *strings);

/* "0-3,8" */
void line_id_list(struct strbuf *line, const char *key, const struct idset *set);

/* [0, 1, 2, 3, 8] */
void line_id_array(struct strbuf *line, const char *key, const struct idset *set);
