#include "programs/kube/map.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int by_key(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* A node of tsearch() starts with the pointer to its item. */
static void *item_of(const void *node)
{
    return node ? *(void *const *)node : NULL;
}

void *map_find(const struct map *map, const char *key)
{
    return item_of(tfind(&key, &map->root, by_key));
}

bool map_add(struct map *map, void *item)
{
    if (!tsearch(item, &map->root, by_key))
        return false;
    map->count++;
    return true;
}

void map_remove(struct map *map, const void *item)
{
    if (tdelete(item, &map->root, by_key))
        map->count--;
}

void *map_any(const struct map *map)
{
    return item_of(map->root);
}

static void collect(const void *node, VISIT when, void *context)
{
    void ***next = context;

    if (when == postorder || when == leaf)
        *(*next)++ = item_of(node);
}

void **map_items(const struct map *map)
{
    void **items = calloc((size_t)map->count + 1, sizeof *items);
    void **next = items;

    if (items)
        twalk_r(map->root, collect, &next);
    return items;
}
