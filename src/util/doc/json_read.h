/*
 * JSON text as Jansson's values. When memory runs out, Jansson's own reader drops a character, blames the
 * syntax or overruns its buffer.
 */
#pragma once

#include <jansson.h>

#include "util/error.h"

/*
 * BERTH_INVALID, with what was expected where, for anything but one value. A repeated key, a NUL in a string
 * and a number beyond 64 bits are invalid too. The caller frees `json`, which is NULL after a failure.
 */
berth_status json_read(const char *text, size_t length, json_t **json, berth_error *error);

/* Likewise, with at most `deepest` levels below the first. Sets `stop` to how far it has read. */
berth_status json_read_within(const char *text, size_t length, int deepest, json_t **json, size_t *stop,
                              berth_error *error);

/* For a string of berth's own, which is NULL after any other fault too: fails only for lack of memory. */
berth_status json_read_stored(const char *text, json_t **json, berth_error *error);
