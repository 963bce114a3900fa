/* A draft from hwloc as JSON, without its amounts of memory. Only the same build reads it back. */
#pragma once

#include "model/machine/draft.h"

/* NULL on failure. */
json_t *draft_to_json(const struct draft *draft);

/* False if it is damaged. The draft may then be part filled. */
bool draft_from_json(json_t *json, struct draft *draft);
