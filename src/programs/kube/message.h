/* Parses the JSON that other programs send or write, within a limit on memory. */
#pragma once

#include <jansson.h>

#include "util/error.h"

/* Three bytes of JSON can take hundreds once parsed, so a limit on bytes alone does not bound memory. */
enum { MAX_VALUES = 3 * 1000 * 1000 };

/* Counts without parsing. An empty list or object counts twice. */
size_t message_values(const char *bytes, size_t length);

/* Changes `bytes`. NULL, with the reason, unless they are a JSON object of at most MAX_VALUES. */
json_t *message_parse(char *bytes, size_t length, berth_error *error);
