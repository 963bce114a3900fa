/* What hwloc found, as JSON for the cache, without amounts of memory. Only the same build reads it. */
#pragma once

#include "model/machine/builder.h"

/* NULL on failure. */
json_t *builder_to_json(const struct machine_builder *builder);

/* False if it is damaged. The builder may then be part filled. */
bool builder_from_json(json_t *json, struct machine_builder *builder);
