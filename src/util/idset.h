/* A set of kernel ids, of CPUs or of nodes. It has a fixed size, so it is copied by assignment. */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"
#include "util/word.h"

/* The most CPUs that Linux can be built for. */
enum { MAX_IDS = 8192, IDSET_WORDS = MAX_IDS / 64, MAX_ID_LIST = 5 * MAX_IDS };

struct idset {
    uint64_t word[IDSET_WORDS];
};

static inline bool idset_has(const struct idset *set, int id)
{
    return set->word[(unsigned)id / 64] >> ((unsigned)id % 64) & 1;
}

static inline void idset_add(struct idset *set, int id)
{
    set->word[(unsigned)id / 64] |= UINT64_C(1) << ((unsigned)id % 64);
}

static inline void idset_remove(struct idset *set, int id)
{
    set->word[(unsigned)id / 64] &= ~(UINT64_C(1) << ((unsigned)id % 64));
}

/* The least id that is at least `from`, or -1. */
int idset_next(const struct idset *set, int from);
#define idset_foreach(id, set) for (int id = idset_next(set, 0); (id) >= 0; (id) = idset_next(set, (id) + 1))

int idset_count(const struct idset *set);
bool idset_is_empty(const struct idset *set);
bool idset_equal(const struct idset *left, const struct idset *right);
bool idset_overlaps(const struct idset *left, const struct idset *right);
bool idset_within(const struct idset *part, const struct idset *whole);

void idset_fill(struct idset *set);
void idset_unite(struct idset *set, const struct idset *other);
void idset_intersect(struct idset *set, const struct idset *other);
void idset_subtract(struct idset *set, const struct idset *other);

/* Passes over ids that no set can hold. */
struct idset idset_from_array(const int *ids, size_t count);

/* Stores up to `room` ids, in ascending order, and returns how many there are. */
size_t idset_to_array(const struct idset *set, int *ids, size_t room);

/* The kernel's list format, "0-3,8". Blanks are allowed, and an empty list is the empty set. */
bool idset_parse(const char *list, struct idset *set);
void strbuf_add_idset(struct strbuf *text, const struct idset *set);

/* The same, in an arena. NULL on failure. */
const char *idset_string(struct arena *arena, const struct idset *set);

/* For messages: a long list is cut short. */
struct shortstr idset_shortstr(const struct idset *set);

/* "node 1" or "nodes 0-3". */
struct shortstr idset_named(const char *noun, const struct idset *set);
