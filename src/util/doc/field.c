#include "util/doc/field.h"

#include <string.h>

#include "util/doc/syntax_hint.h"
#include "util/lookup.h"
#include "util/numbers.h"

berth_status field_map(const struct doc *doc, const char *const *keys, berth_error *error)
{
    if (doc && doc->type != DOC_MAP)
        return doc_expected(doc, error, "a map of keys and values");
    doc_foreach (entry, keys ? doc : NULL) {
        int i = 0;

        while (keys[i] && (*keys[i] != *entry->key || strcmp(keys[i], entry->key) != 0))
            i++;
        if (!keys[i])
            return doc_fail(entry, error, "unknown key; %s", word_advice(entry->key, keys, i).text);
    }
    return BERTH_OK;
}

berth_status field_list(const struct doc *doc, int most, berth_error *error)
{
    if (doc && doc->type != DOC_LIST)
        return doc_expected(doc, error, "a list");
    if (doc && doc->count > most)
        return doc_fail(doc, error, "expected at most %d entries, found %d", most, doc->count);
    return BERTH_OK;
}

berth_status field_required(const struct doc *map, const char *key, berth_error *error)
{
    return doc_get(map, key) ? BERTH_OK : doc_fail(map, error, "the key \"%s\" is missing", key);
}

berth_status field_int(const struct doc *doc, int least, int most, int *value, berth_error *error)
{
    int64_t number;

    if (!doc)
        return BERTH_OK;
    if (!doc->text || !scan_whole(doc->text, count_scan, &number) || number < least || number > most)
        return doc_fail(doc, error, "expected a whole number from %d to %d, found %s", least, most,
                        doc_found(doc).text);
    *value = (int)number;
    return BERTH_OK;
}

berth_status field_bool(const struct doc *doc, bool *value, berth_error *error)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", NULL};

    if (!doc)
        return BERTH_OK;
    int index = doc->text ? word_index(doc->text, spellings) : NONE;
    if (index == NONE)
        return doc_expected(doc, error, "true or false");
    *value = index % 2;
    return BERTH_OK;
}

berth_status field_size(const struct doc *doc, int64_t *bytes, berth_error *error)
{
    if (doc && !(doc->text && scan_whole(doc->text, size_scan, bytes)))
        return doc_expected(doc, error, "a size such as 512M or 1.5G, of at most 1P");
    return BERTH_OK;
}

berth_status field_check_bare(const struct doc *doc, const char *name, berth_error *error)
{
    const struct shortstr hint = syntax_hint_in_bare_word(doc->bare && name ? name : "");
    struct doc place = {.line = doc->line, .source = doc->source, .key = doc->key, .parent = doc->parent};

    if (doc->folded && name && strchr(name, ' '))
        return doc_fail(doc, error, "\"%s\" runs over several lines (check the indentation)", name);
    return *hint.text ? doc_fail(&place, error, "a stray character in \"%s\"%s", name, hint.text) : BERTH_OK;
}

berth_status field_name(const struct doc *doc, const char **name, berth_error *error)
{
    if (!doc)
        return BERTH_OK;
    if (!doc->text || !word_is_name(doc->text))
        return doc_expected(doc, error, "a name of 1 to 255 bytes of printable text");
    *name = doc->text;
    return field_check_bare(doc, *name, error);
}

berth_status field_choice(const struct doc *doc, const char *const *choices, int *index, berth_error *error)
{
    if (!doc)
        return BERTH_OK;
    const char *typed = doc->text ? doc->text : "";
    int found = word_index(typed, choices);
    if (found == NONE)
        return doc_fail(doc, error, "found %s; %s", doc_found(doc).text,
                        word_advice(typed, choices, word_count(choices)).text);
    *index = found;
    return BERTH_OK;
}

/* With next_item(), walks the items of a list, or a lone value as a list of one. */
static const struct doc *first_item(const struct doc *doc)
{
    return doc && doc->type == DOC_LIST ? doc->first : doc;
}

static const struct doc *next_item(const struct doc *doc, const struct doc *item)
{
    return item == doc ? NULL : item->next;
}

/* "1,024" would be read as 1 and 24. */
static berth_status check_grouping(const struct doc *doc, berth_error *error)
{
    for (const char *comma = doc->text; comma && (comma = strstr(comma, ",0")); comma++)
        if (strspn(comma + 1, "0123456789") == 3 && *doc->text != '0')
            return doc_expected(doc, error, "numbers without a separator of thousands");
    return BERTH_OK;
}

berth_status field_idset(const struct doc *doc, struct idset *set, berth_error *error)
{
    if (doc)
        *set = (struct idset){0};
    for (const struct doc *item = first_item(doc); item; item = next_item(doc, item)) {
        struct idset part;

        if (!item->text || !idset_parse(item->text, &part))
            return doc_expected(item, error, "a list such as 0-3,8 of numbers below 8192");
        idset_unite(set, &part);
    }
    return BERTH_OK;
}

berth_status field_range(const struct doc *doc, scanner *scan, struct range *range, berth_error *error)
{
    const char *expected = scan == size_scan ? "a size, or a range such as 64G-128G or 64G-"
                                             : "a whole number, or a range such as 4-8, 4- or 2,4-8";
    if (!doc)
        return BERTH_OK;
    range->count = 0;
    for (const struct doc *item = first_item(doc); item; item = next_item(doc, item)) {
        TRY(check_grouping(item, error));
        if (item->text && range_parse(item->text, scan, range))
            continue;
        return range->count == MAX_SPANS ? doc_fail(item, error, "more than %d parts in a range", MAX_SPANS)
                                         : doc_expected(item, error, expected);
    }
    if (!range->count)
        return doc_expected(doc, error, expected);
    /* "64-128G" and "1,5T" would start at a few bytes. */
    if (scan == size_scan && doc->text && strpbrk(doc->text, "KMGTPkmgtp") && range_least(range) > 0 &&
        range_least(range) < KIB)
        return doc_expected(doc, error, "a unit on each size, and a decimal point, as in 64G-1.5T");
    return BERTH_OK;
}

static berth_status add_names(struct arena *arena, const struct doc *item, struct strings *names,
                              struct lookup *known, int most, berth_error *error)
{
    if (!item->text)
        return doc_expected(item, error, "a name");
    for (char *rest = arena_string(arena, item->text); rest;) {
        const char *name = word_trim(strsep(&rest, ","));

        if (!word_is_name(name))
            return doc_expected(item, error,
                                "names of 1 to 255 bytes of printable text, with commas between them");
        TRY(field_check_bare(item, name, error));
        strings_add_once(arena, names, known, name);
        if (names->count > most)
            return doc_fail(item, error, "more than %d names", most);
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status field_names_up_to(struct arena *arena, const struct doc *doc, int most, struct strings *names,
                               berth_error *error)
{
    struct lookup known = {0};

    if (doc)
        *names = (struct strings){0};
    for (const struct doc *item = first_item(doc); item; item = next_item(doc, item))
        TRY(add_names(arena, item, names, &known, most, error));
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status field_names(struct arena *arena, const struct doc *doc, struct strings *names,
                         berth_error *error)
{
    return field_names_up_to(arena, doc, MAX_DOC_KEYS, names, error);
}

static berth_status add_pairs(struct arena *arena, const struct doc *item, struct doc *pairs,
                              berth_error *error)
{
    struct lookup seen = {0};

    if (!item->text)
        return doc_expected(item, error, "a map, or text such as KEY=VALUE,KEY=VALUE");
    for (char *rest = arena_string(arena, item->text); rest;) {
        char *value = strsep(&rest, ",");
        const char *key = strchr(value, '=') ? word_trim(strsep(&value, "=")) : NULL;
        int *place = key ? lookup_add(arena, &seen, key) : NULL;

        if (place && *place != NONE)
            return doc_fail(item, error, "\"%s\" is given twice", key);
        if (place)
            *place = pairs->count;
        if (pairs->count == MAX_DOC_KEYS)
            return doc_fail(item, error, "more than %d entries", MAX_DOC_KEYS);
        doc_add(arena, pairs, DOC_SCALAR, key, word_trim(value));
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status field_pairs(struct arena *arena, const struct doc *doc, const struct doc **pairs,
                         berth_error *error)
{
    *pairs = doc;
    if (!doc || doc->type == DOC_MAP)
        return BERTH_OK;
    struct doc *map = arena_new(arena, struct doc);
    if (!map)
        return fail_memory(error);
    *map = (struct doc){
        .type = DOC_MAP, .line = doc->line, .source = doc->source, .key = doc->key, .parent = doc->parent};
    for (const struct doc *item = first_item(doc); item; item = next_item(doc, item))
        TRY(add_pairs(arena, item, map, error));
    *pairs = map;
    return BERTH_OK;
}

berth_status field_huge_pages(const struct doc *entry, struct huge_pages *pages, berth_error *error)
{
    int64_t size;
    int64_t bytes;

    if (!entry->key)
        return doc_expected(entry, error, "SIZE=AMOUNT, such as 1Gi=32Gi or 2Mi=512");
    if (!scan_whole(entry->key, size_scan, &size) || !is_huge_page_size(size))
        return doc_fail(entry, error, "expected a huge page size such as 2Mi or 1Gi, found \"%s\"",
                        entry->key);
    pages->page_size = size;
    if (entry->text && scan_whole(entry->text, count_scan, &pages->count)) {
        if (pages->count > MAX_SIZE / size)
            return doc_fail(entry, error,
                            "%s pages of %s are more than 1P; an amount without a unit counts pages",
                            entry->text, size_exact(size).text);
        return BERTH_OK;
    }
    TRY(field_size(entry, &bytes, error));
    if (bytes % size)
        return doc_fail(entry, error, "%s is not a whole number of %s pages", entry->text,
                        size_exact(size).text);
    pages->count = bytes / size;
    return BERTH_OK;
}
