/* The character devices through which GPUs and VFIO devices are used. */
#pragma once

#include <sys/types.h>

#include "model/alloc/answer.h"

struct device_file {
    dev_t number;
    const struct granted_device *device;
    bool vfio;
};

struct device_files {
    struct device_file *item;
    int count;
};

/*
 * Adds the files of the task's devices, as their drivers have them now. `sysfs` and `proc` are where those
 * are mounted. A failure shows in the arena.
 */
void device_files_find(const char *sysfs, const char *proc, const struct task_alloc *alloc,
                       struct arena *arena, struct device_files *files);

/* The kernel keeps a minor number in this many bits. */
enum { MINOR_BITS = 20 };

/* The minors from 0 up of one major. */
struct device_range {
    int major, minors;
};

struct device_ranges {
    struct device_range item[4];
    int count;
};

/* The numbers of all such files, whoever holds them. VFIO has none until its module is loaded. */
berth_status device_files_ranges(const char *proc, struct device_ranges *ranges, berth_error *error);
