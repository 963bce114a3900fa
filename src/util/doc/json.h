/* Reading JSON with Jansson, and building it with one check for failure at the end. */
#pragma once

#include <jansson.h>

#include "util/arena.h"
#include "util/idset.h"

/*
 * One value of any type. BERTH_INVALID, with the cause and its position, for anything else, and for a
 * repeated key. The caller frees `json`, which is NULL after a failure.
 */
berth_status json_read(const char *text, size_t length, json_t **json, berth_error *error);

/* The same, for a caller that words the message itself from `fault`. */
berth_status json_read_fault(const char *text, size_t length, json_t **json, json_error_t *fault);

/* For a string that berth wrote. Fails only for lack of memory: if `text` is NULL or damaged, `json` is NULL.
 */
berth_status json_read_stored(const char *text, json_t **json, berth_error *error);

/*
 * Each takes `value` and adds it to `*container`. After any failure the container is freed and
 * NULL, and further calls only free their value.
 */
void json_put(json_t **container, const char *key, json_t *value);
void json_push(json_t **container, json_t *value);

/* The same for a key of the object `map` within, which it makes if need be. */
void json_put_in(json_t **json, const char *map, const char *key, json_t *value);

/* "0-3,8" */
json_t *json_id_list(const struct idset *set);

/* [0, 1, 2, 3, 8] */
json_t *json_id_array(const struct idset *set);

json_t *json_strings(const struct strings *strings);
json_t *json_string_or_null(const char *string);

/* A string of any bytes, with those that are unsafe to show escaped. */
json_t *json_word(const char *word);

/* Takes `json`, and adds it as one line without a newline. NULL is a failure, which shows in `text`. */
void strbuf_add_json(struct strbuf *text, json_t *json);

/* The string of `text`, which is freed. */
json_t *json_take_text(struct strbuf *text);
