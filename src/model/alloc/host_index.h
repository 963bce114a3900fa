/*
 * The hosts of a cluster in the order in which a job tries them: by rising weight, then from the fullest,
 * then as they are listed. A walk passes over the hosts that have too little free without looking at each.
 */
#pragma once

#include "model/alloc/usage.h"

/* Totals over a host. */
struct host_room {
    int64_t cpus, memory, huge_memory, gpus;
};

struct host_index {
    const struct host_usage *hosts;
    struct host_entry *entries; /* by host */
    int root;
};

/* False if memory ran out. */
bool host_index_init(struct host_index *index, const struct host_usage *hosts, int count,
                     struct arena *arena);

/* After each change to a host's usage or drains. */
void host_index_update(struct host_index *index, int host);

/* Returns whether to go on. */
typedef bool host_visitor(void *context, int host);

/* Visits, in order, each host that has at least `wanted` free. */
void host_index_walk(const struct host_index *index, struct host_room wanted, host_visitor *visit,
                     void *context);
