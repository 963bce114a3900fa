/*
 * Typed values out of a document, with an error that says where and what was expected.
 * A NULL `doc` is a key that was left out: the result keeps its default.
 */
#pragma once

#include "util/doc/doc.h"
#include "util/idset.h"
#include "util/range.h"
#include "util/size.h"

/* A map with no keys but the NULL-terminated `keys`; with none, any map. */
berth_status field_map(const struct doc *doc, const char *const *keys, berth_error *error);
berth_status field_list(const struct doc *doc, int most, berth_error *error);
berth_status field_required(const struct doc *map, const char *key, berth_error *error);

berth_status field_int(const struct doc *doc, int least, int most, int *value, berth_error *error);
berth_status field_bool(const struct doc *doc, bool *value, berth_error *error);
berth_status field_size(const struct doc *doc, int64_t *bytes, berth_error *error);
berth_status field_name(const struct doc *doc, const char **name, berth_error *error);

/*
 * Any text can be a name, so nothing else would catch curly quotes or a comment that YAML took for a part of
 * one. Straight quotes show that they are meant. `name` is the text of `doc` or a piece of it, or NULL.
 */
berth_status field_check_bare(const struct doc *doc, const char *name, berth_error *error);

/* The index of one of the NULL-terminated `choices`, in any letter case. */
berth_status field_choice(const struct doc *doc, const char *const *choices, int *index, berth_error *error);

/* Each of these takes a list, or one scalar with commas. */
berth_status field_idset(const struct doc *doc, struct idset *set, berth_error *error);
berth_status field_range(const struct doc *doc, scanner *scan, struct range *range, berth_error *error);
berth_status field_names(struct arena *arena, const struct doc *doc, struct strings *names,
                         berth_error *error);
berth_status field_names_up_to(struct arena *arena, const struct doc *doc, int most, struct strings *names,
                               berth_error *error);

/*
 * A map, "KEY=VALUE,KEY=VALUE" or a list of those, as one map. An item with no "=" has no key.
 * A key may not repeat within one string; in a list, the later entry is meant to win.
 */
berth_status field_pairs(struct arena *arena, const struct doc *doc, const struct doc **pairs,
                         berth_error *error);

struct huge_pages {
    int64_t page_size;
    int64_t count;
};

/* An entry {page size: amount}. An amount without a unit counts pages. */
berth_status field_huge_pages(const struct doc *entry, struct huge_pages *pages, berth_error *error);
