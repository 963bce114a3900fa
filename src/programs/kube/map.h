/* A map from strings to items that the caller owns. Each item is a struct whose first member is its key. */
#pragma once

#include <stdbool.h>

/* A zeroed map is empty, and an empty map holds no memory. */
struct map {
    void *root; /* of tsearch() */
    int count;
};

/* NULL if no item has the key. */
void *map_find(const struct map *map, const char *key);

/* No other item may have the same key. False if memory ran out. */
bool map_add(struct map *map, void *item);

/* Does nothing if the item's key is not in the map. */
void map_remove(struct map *map, const void *item);

/* Any one item, or NULL if the map is empty. */
void *map_any(const struct map *map);

/*
 * All items in the order of their keys, followed by NULL. The array is a copy that the caller frees, so items
 * may be removed during a walk. NULL if memory ran out.
 */
void **map_items(const struct map *map);
