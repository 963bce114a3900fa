/* Writing YAML for people to read and edit. */
#pragma once

#include <jansson.h>

#include "util/strbuf.h"

/* Takes `json`. A map that holds a list of maps has a line for each key and entry; all else stays on one
 * line. NULL is a failure, which shows in `text`. */
void strbuf_add_yaml(struct strbuf *text, json_t *json);
