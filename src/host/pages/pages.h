/* Where the live host's pages are, and moving some of them. Nodes are given by index. */
#pragma once

#include "model/machine/machine.h"

/* Pages, by node and pool. */
struct page_usage {
    int64_t (*pages)[MAX_POOLS];
    int64_t *file_cache;
    bool complete; /* false if some process could not be read */
};

/* False if memory ran out. */
bool page_usage_init(struct page_usage *usage, const berth_machine *machine, struct arena *arena);

/* Adds a process's pages. Those that it shares count in part. False if memory ran out. */
bool page_usage_add_process(struct page_usage *usage, const berth_machine *machine, int64_t pid);

struct page_move {
    int pool, from, to;
    int64_t bytes;
};

/*
 * Migrates about so many bytes of a process, and returns how many it did. File cache stays, and so do pages
 * that another process maps too.
 */
int64_t pages_move(const berth_machine *machine, int64_t pid, struct page_move move);

/* What is free, or can be freed by dropping caches. NONE if the kernel does not tell. */
int64_t node_available_bytes(const berth_machine *machine, int node, int pool);

/* How many processes the kernel has killed for lack of memory since the boot. */
int64_t host_oom_kills(void);
