/* Lists of hosts as batch systems write them: "small[01-40],rack[1-2]node[1,3],smp". */
#pragma once

#include "util/arena.h"
#include "util/strbuf.h"

enum { MAX_HOSTS = 65536 };

/* Adds the names. False if the list is malformed or `names` would pass MAX_HOSTS. Lack of memory shows in the
 * arena. */
bool hostlist_expand(struct arena *arena, const char *list, struct strings *names);

/* Whether hostlist_expand() failed for the number of names. */
static inline bool hostlist_is_full(const struct strings *names)
{
    return names->count >= MAX_HOSTS;
}

/* Keeps the order, and folds each run of names that count upward. */
void strbuf_add_hostlist(struct strbuf *text, const struct strings *names);
