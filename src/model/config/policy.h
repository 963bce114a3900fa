/* Affinity policies, and tables that give one to each resource. */
#pragma once

#include "util/doc/doc.h"

enum policy {
    POLICY_BEST_EFFORT,
    POLICY_NONE,
    POLICY_LOCAL_FIRST,
    POLICY_SPREAD,
    /* The rest are hard. */
    POLICY_RESTRICTED,
    POLICY_SINGLE_NODE,
    POLICY_SINGLE_SOCKET,
    POLICY_SINGLE_L3,
    POLICY_SINGLE_GROUP,
    POLICY_SINGLE_SWITCH,
};

const char *policy_name(enum policy policy);

static inline bool policy_is_hard(enum policy policy)
{
    return policy >= POLICY_RESTRICTED;
}

/* Whether the resource must come from the home itself. */
static inline bool policy_is_on_home(enum policy policy)
{
    return policy == POLICY_RESTRICTED || policy == POLICY_SINGLE_NODE;
}

struct policy_entry {
    const char *resource; /* NULL for a bare policy, which sets all that it applies to */
    enum policy policy;
    const struct doc *origin;
};

enum { MAX_POLICIES = 256 };

/* A request's policies, or the site's defaults. */
struct policy_table {
    struct policy_entry *entries;
    int count;
};

/* Adds to the table; later entries override earlier ones. */
berth_status policy_table_read(struct arena *arena, const struct doc *doc, struct policy_table *table,
                               berth_error *error);

/*
 * Each entry must name cpu, memory, hugepages, near, one of the device `kinds`, or `for_pods` an
 * extended resource.
 */
berth_status policy_table_check(const struct policy_table *table, const struct strings *kinds, bool for_pods,
                                berth_error *error);

/*
 * The policy for `resource`, or else for the `broader` key that covers it (which may be NULL), or
 * else the bare one, or else `fallback`.
 */
enum policy policy_lookup(const struct policy_table *table, const char *resource, const char *broader,
                          enum policy fallback);

/* The one of `kinds` that a selector, KIND or KIND:NAME, starts with. */
berth_status selector_kind(const char *selector, const struct strings *kinds, const struct doc *origin,
                           int *kind, berth_error *error);

/* Whether it is cpu, memory or hugepages. */
bool key_is_host_resource(const char *key);

/* Whether a policy key, which may be NULL, is an extended resource: DOMAIN/NAME. */
bool key_is_extended_resource(const char *key);

/* The NAME of KIND:NAME, or NULL. */
const char *selector_name(const char *selector);

/* A copy with its kind in lower case. */
const char *selector_normalize(struct arena *arena, const char *selector);
