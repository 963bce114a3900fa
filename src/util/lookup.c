#include "util/lookup.h"

#include "util/hash.h"
#include "util/numbers.h"

struct lookup_slot {
    const void *key; /* NULL if the slot is empty */
    size_t length;
    uint32_t hash;
    int number;
};

static struct lookup_slot slot_for(const void *key, size_t length)
{
    uint64_t hash = hash_bytes(HASH_START, key, length);

    return (struct lookup_slot){key, length, (uint32_t)(hash ^ hash >> 32), NONE};
}

/* The key's slot, or the empty one where it belongs. */
static struct lookup_slot *probe(const struct lookup *lookup, const struct lookup_slot *wanted)
{
    for (size_t at = wanted->hash;; at++) {
        struct lookup_slot *slot = &lookup->slots[at & (lookup->capacity - 1)];

        if (!slot->key || (slot->hash == wanted->hash && slot->length == wanted->length &&
                           memcmp(slot->key, wanted->key, slot->length) == 0))
            return slot;
    }
}

static bool grow(struct arena *arena, struct lookup *lookup)
{
    struct lookup larger = {.count = lookup->count, .capacity = MAX(2 * lookup->capacity, 8)};

    larger.slots = arena_array(arena, struct lookup_slot, larger.capacity);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < lookup->capacity; i++)
        if (lookup->slots[i].key)
            *probe(&larger, &lookup->slots[i]) = lookup->slots[i];
    *lookup = larger;
    return true;
}

int lookup_find_bytes(const struct lookup *lookup, const void *key, size_t length)
{
    if (!lookup->count)
        return NONE;
    struct lookup_slot wanted = slot_for(key, length);
    const struct lookup_slot *slot = probe(lookup, &wanted);
    return slot->key ? slot->number : NONE;
}

int *lookup_add_bytes(struct arena *arena, struct lookup *lookup, const void *key, size_t length)
{
    if (4 * lookup->count >= 3 * lookup->capacity && !grow(arena, lookup))
        return NULL;
    struct lookup_slot wanted = slot_for(key, length);
    struct lookup_slot *slot = probe(lookup, &wanted);
    if (!slot->key) {
        *slot = wanted;
        lookup->count++;
    }
    return &slot->number;
}

int strings_add_once(struct arena *arena, struct strings *list, struct lookup *known, const char *string)
{
    enum { SHORT_LIST = 16 };
    int count = list->count;

    if (count < SHORT_LIST)
        return strings_intern(arena, list, string);
    for (int next = (int)known->count; next < count; next++) {
        int *index = lookup_add(arena, known, list->item[next]);

        if (!index)
            return NONE;
        *index = next;
    }
    int found = lookup_find(known, string);
    if (found == NONE)
        strings_add(arena, list, string);
    return list->count > count ? count : found;
}

void strings_unite(struct arena *arena, struct strings *list, const struct strings *others)
{
    struct lookup known = {0};

    for (int i = 0; i < others->count; i++)
        strings_add_once(arena, list, &known, others->item[i]);
}
