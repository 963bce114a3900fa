/* What a batch system does with the jobs of each partition of a cluster. */
#pragma once

#include "util/doc/field.h"
#include "util/lookup.h"

enum partition_state { PARTITION_IS_UP, PARTITION_IS_DOWN, PARTITION_IS_DRAINING, PARTITION_IS_INACTIVE };
enum allocation_unit { ALLOCATES_CORES, ALLOCATES_CPUS, ALLOCATES_SOCKETS, ALLOCATES_HOSTS };

extern const char *const partition_state_names[];
extern const char *const allocation_unit_names[];

/* A zeroed one is up, gives whole cores, and has no rule for memory. Sizes are in bytes, and 0 if unset. */
struct partition_settings {
    const char *name;
    enum partition_state state;
    enum allocation_unit unit;
    bool one_task_per_core;
    int64_t mem_per_cpu, mem_per_host; /* for a job that states none */
    bool whole_memory;                 /* likewise */
    int64_t max_mem_per_cpu;           /* a job that asks for more is given more CPUs */
};

struct partition_table {
    struct partition_settings *item;
    int count;
    struct lookup indexes;
    const char *default_name; /* may be NULL */
};

berth_status partitions_read(struct arena *arena, const struct doc *doc, struct partition_table *partitions,
                             berth_error *error);

/* Never NULL: a partition that is not listed, and a NULL name, get the defaults. */
const struct partition_settings *partitions_find(const struct partition_table *partitions, const char *name);
