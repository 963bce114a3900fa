/* What an audit found. */
#pragma once

#include <jansson.h>

#include "util/idset.h"

struct finding {
    const char *kind;
    const char *grant; /* may be NULL */
    const char *text;
    bool broken; /* whether it is a guarantee that does not hold, rather than a warning */
    bool repaired;
    struct idset cpus, nodes; /* where the fault lies, if that can be told */
};

/* A zeroed value is empty. */
struct findings {
    struct arena arena;
    struct finding *item;
    int count;
};

/* Copies the strings. It is a broken guarantee, unless the caller changes that. NULL if memory ran out. */
struct finding *findings_add(struct findings *findings, const char *kind, const char *grant,
                             const char *text);
void findings_free(struct findings *findings);

/* "repaired", "broken" or "warning". */
const char *finding_verdict(const struct finding *finding);

/* As berth audit --json prints them. NULL on failure. */
json_t *findings_to_json(const struct findings *findings);
berth_status findings_from_json(const json_t *json, struct findings *findings, berth_error *error);
