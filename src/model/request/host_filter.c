/* Reads `host-has` and `partition`. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "model/request/request.h"
#include "util/hostlist.h"
#include "util/numbers.h"

void host_filter_index_names(struct arena *arena, struct host_filter *filter)
{
    filter->patterns = (struct strings){0};
    filter->plain_names = (struct lookup){0};
    for (int i = 0; i < filter->names.count; i++) {
        const char *name = filter->names.item[i];

        if (strpbrk(name, "*?[\\")) {
            strings_add(arena, &filter->patterns, name);
            continue;
        }
        const char *lower = word_lower(arena_string(arena, name));
        int *index = lower ? lookup_add(arena, &filter->plain_names, lower) : NULL;
        if (index)
            *index = i;
    }
}

bool host_filter_has_name(const struct host_filter *filter, const char *name)
{
    char lower[MAX_NAME_LENGTH + 1];

    for (int i = 0; i < filter->patterns.count; i++)
        if (fnmatch(filter->patterns.item[i], name, FNM_CASEFOLD) == 0)
            return true;
    snprintf(lower, sizeof lower, "%s", name);
    return lookup_find(&filter->plain_names, word_lower(lower)) != NONE;
}

static berth_status read_names(const struct doc *entry, struct arena *arena, struct host_filter *host,
                               berth_error *error)
{
    TRY(field_names_up_to(arena, entry, MAX_HOSTS, &host->names, error));
    host_filter_index_names(arena, host);
    if (host->patterns.count > MAX_DOC_KEYS)
        return doc_fail(entry, error, "more than %d names with a wildcard", MAX_DOC_KEYS);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

static berth_status read_condition(const struct doc *entry, struct arena *arena, struct host_filter *host,
                                   berth_error *error)
{
    int key = word_index(entry->key, host_has_keys);

    if (key == NONE)
        return doc_fail(entry, error, "unknown key \"%s\"; %s", entry->key,
                        word_advice(entry->key, host_has_keys, word_count(host_has_keys)).text);
    if (key < HOST_MEASURES)
        return field_range(entry, key == HOST_MEMORY ? size_scan : count_scan, &host->measure[key], error);
    if (word_is(entry->key, "name"))
        return read_names(entry, arena, host, error);
    return field_names(arena, entry, word_is(entry->key, "arch") ? &host->arches : &host->properties, error);
}

/* In "cpus=8,16,arch=x86_64" a comma also separates the values of one key, so those are joined again. */
static berth_status read_conditions(const struct doc *doc, struct arena *arena, struct host_filter *host,
                                    berth_error *error)
{
    TRY(field_pairs(arena, doc, &doc, error));
    for (const struct doc *pair = doc->first; pair;) {
        struct doc whole = *pair;

        if (!pair->key)
            return doc_expected(pair, error, "KEY=VALUE, such as sockets=2 or cpus=16-");
        CLEANUP(strbuf_free) struct strbuf joined = {0};
        for (pair = pair->next; pair && !pair->key && whole.text; pair = pair->next)
            strbuf_printf(&joined, ",%s", pair->text);
        if (joined.length)
            whole.text = arena_printf(arena, "%s%s", whole.text, joined.data);
        arena->failed |= joined.failed;
        if (arena->failed)
            return fail_memory(error);
        TRY(read_condition(&whole, arena, host, error));
    }
    return BERTH_OK;
}

berth_status host_filter_read(const struct doc *layer, struct arena *arena, struct host_filter **filter,
                              berth_error *error)
{
    const struct doc *conditions = doc_get(layer, "host-has");
    const struct doc *partitions = doc_get(layer, "partition");

    if (!conditions && !partitions)
        return BERTH_OK;
    if (!*filter && !(*filter = arena_new(arena, struct host_filter)))
        return fail_memory(error);
    if (conditions)
        TRY(read_conditions(conditions, arena, *filter, error));
    return field_names(arena, partitions, &(*filter)->partitions, error);
}
