#include <search.h>
#include <string.h>

#include "programs/kube/extender/cluster.h"

static int by_key(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

void *tree_find(void *const *tree, const char *key)
{
    void *const *node = tfind(&key, tree, by_key);

    return node ? *node : NULL;
}

bool tree_add(void **tree, void *item)
{
    return tsearch(item, tree, by_key) != NULL;
}

void tree_remove(void **tree, const void *item)
{
    tdelete(item, tree, by_key);
}

struct walk {
    void **items; /* NULL while they are only counted */
    size_t count;
};

static void visit(const void *node, VISIT when, void *context)
{
    struct walk *walk = context;

    if (when != postorder && when != leaf)
        return;
    if (walk->items)
        walk->items[walk->count] = *(void *const *)node;
    walk->count++;
}

void **tree_items(void *tree, struct arena *arena)
{
    struct walk walk = {0};

    twalk_r(tree, visit, &walk);
    walk = (struct walk){arena_array(arena, void *, walk.count + 1), 0};
    twalk_r(tree, visit, &walk);
    return walk.items;
}
