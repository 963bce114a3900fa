#include "model/config/policy.h"

#include <stdio.h>
#include <string.h>

#include "util/doc/field.h"
#include "util/numbers.h"

static const char *const policy_names[] = {
    [POLICY_BEST_EFFORT] = "best-effort",
    [POLICY_NONE] = "none",
    [POLICY_LOCAL_FIRST] = "local-first",
    [POLICY_SPREAD] = "spread",
    [POLICY_RESTRICTED] = "restricted",
    [POLICY_SINGLE_NODE] = "single-numa-node",
    [POLICY_SINGLE_SOCKET] = "single-socket",
    [POLICY_SINGLE_L3] = "single-l3",
    [POLICY_SINGLE_GROUP] = "single-group",
    [POLICY_SINGLE_SWITCH] = "single-pcie-switch",
    NULL,
};

static const char *const host_resources[] = {"cpu", "memory", "hugepages", NULL};

const char *policy_name(enum policy policy)
{
    return policy_names[policy];
}

bool key_is_host_resource(const char *key)
{
    return word_index(key, host_resources) != NONE;
}

static bool applies(enum policy policy, const char *resource)
{
    if (policy == POLICY_SPREAD)
        return strcmp(resource, "cpu") == 0;
    if (policy == POLICY_LOCAL_FIRST || policy == POLICY_SINGLE_SWITCH)
        return word_index(resource, host_resources) == NONE;
    return true;
}

/* The last entry from `first` on with this key, which is NULL for a bare policy. */
static const struct policy_entry *find(const struct policy_table *table, int first, const char *key)
{
    for (int i = table->count - 1; i >= first; i--) {
        const char *own = table->entries[i].resource;

        if (own && key ? strcmp(own, key) == 0 : own == key)
            return &table->entries[i];
    }
    return NULL;
}

/* A bare policy sets everything, so it also replaces what the entries before `first` say. */
static void apply_bare_policy(struct policy_table *table, int first, enum policy bare)
{
    for (int i = 0; i < first; i++)
        if (table->entries[i].resource && applies(bare, table->entries[i].resource))
            table->entries[i].policy = bare;
}

static berth_status read_entry(struct arena *arena, const struct doc *doc, struct policy_entry *entry,
                               berth_error *error)
{
    int policy = POLICY_BEST_EFFORT;

    TRY(field_choice(doc, policy_names, &policy, error));
    *entry = (struct policy_entry){.policy = (enum policy)policy, .origin = doc};
    if (!doc->key)
        return BERTH_OK;
    entry->resource = selector_normalize(arena, doc->key);
    if (!entry->resource)
        return fail_memory(error);
    if (!applies(entry->policy, entry->resource))
        return doc_fail(doc, error, "%s is a policy for %s, not for %s", policy_names[policy],
                        policy == POLICY_SPREAD ? "cpu" : "devices", entry->resource);
    return BERTH_OK;
}

berth_status policy_table_read(struct arena *arena, const struct doc *doc, struct policy_table *table,
                               berth_error *error)
{
    const struct doc *pairs;
    int first = table->count;

    TRY(field_pairs(arena, doc, &pairs, error));
    doc_foreach (pair, pairs) {
        struct policy_entry entry;

        TRY(read_entry(arena, pair, &entry, error));
        if (doc->type != DOC_LIST && find(table, first, entry.resource))
            return doc_fail(pair, error, "two policies for %s",
                            entry.resource ? entry.resource : "everything");
        if (table->count == MAX_POLICIES)
            return doc_fail(pair, error, "more than %d policies", MAX_POLICIES);
        if (!entry.resource)
            apply_bare_policy(table, first, entry.policy);
        table->entries = arena_grow(arena, table->entries, table->count, sizeof entry);
        if (!table->entries)
            return fail_memory(error);
        table->entries[table->count++] = entry;
    }
    return BERTH_OK;
}

static berth_status reject_resource(const struct policy_entry *entry, const struct strings *kinds,
                                    berth_error *error)
{
    const char *known[64] = {"cpu", "memory", "hugepages", "near"};
    int count = word_count(known);

    for (int i = 0; i < kinds->count && count < (int)LENGTH(known); i++)
        known[count++] = kinds->item[i];
    return doc_fail(entry->origin, error, "unknown resource \"%s\"; %s", entry->resource,
                    word_advice(entry->resource, known, count).text);
}

berth_status policy_table_check(const struct policy_table *table, const struct strings *kinds, bool for_pods,
                                berth_error *error)
{
    for (int i = 0; i < table->count; i++) {
        const struct policy_entry *entry = &table->entries[i];
        int kind;

        if (!entry->resource || word_is(entry->resource, "near") ||
            (for_pods && key_is_extended_resource(entry->resource)) ||
            word_index(entry->resource, host_resources) != NONE)
            continue;
        if (selector_kind(entry->resource, kinds, entry->origin, &kind, error) != BERTH_OK)
            return strchr(entry->resource, ':') ? BERTH_INVALID : reject_resource(entry, kinds, error);
    }
    return BERTH_OK;
}

enum policy policy_lookup(const struct policy_table *table, const char *resource, const char *broader,
                          enum policy fallback)
{
    const struct policy_entry *entry = find(table, 0, resource);

    if (!entry && broader)
        entry = find(table, 0, broader);
    for (int i = table->count - 1; i >= 0 && !entry; i--)
        if (!table->entries[i].resource && applies(table->entries[i].policy, resource))
            entry = &table->entries[i];
    return entry ? entry->policy : fallback;
}

bool key_is_extended_resource(const char *key)
{
    return key && strcspn(key, "/") < strcspn(key, ":");
}

const char *selector_name(const char *selector)
{
    const char *colon = strchr(selector, ':');

    return colon ? colon + 1 : NULL;
}

const char *selector_normalize(struct arena *arena, const char *selector)
{
    char *copy = arena_string(arena, selector);

    for (char *letter = copy; letter && *letter && *letter != ':'; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    return copy;
}

berth_status selector_kind(const char *selector, const struct strings *kinds, const struct doc *origin,
                           int *kind, berth_error *error)
{
    const char *name = selector_name(selector);
    char typed[MAX_NAME_LENGTH + 1];

    if (!word_is_name(selector) || (name && !*name))
        return doc_fail(origin, error, "expected KIND or KIND:NAME, found \"%s\"", selector);
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(selector, ":"), selector);
    *kind = strings_find(kinds, typed);
    if (*kind == NONE)
        return doc_fail(origin, error, "unknown device kind \"%s\"; %s", typed,
                        word_advice(typed, kinds->item, kinds->count).text);
    return BERTH_OK;
}
