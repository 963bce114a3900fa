/* GPUs, as their vendors' runtimes name them. */
#pragma once

#include "model/alloc/placement.h"

#define GPU_IDS_VARIABLE "BERTH_GPU_IDS"

enum gpu_ids { GPU_IDS_BEST = NONE, GPU_IDS_NUMBERS, GPU_IDS_UUIDS };
extern const char *const gpu_ids_names[];

/* By that variable. */
enum gpu_ids gpu_ids_chosen(void);

struct gpu_naming {
    enum gpu_ids ids;
    bool filtered;                 /* runtimes number only the GPUs that they can open */
    const struct strings *visible; /* those, if `filtered` and they are not just the task's own; else empty */
};

int count_gpus_of(const berth_machine *machine, int vendor);

/* NULL unless the device is one of that vendor's GPUs. */
const struct device *granted_gpu(const berth_machine *machine, const struct granted_device *granted,
                                 int vendor);

/* Adds the task's GPUs of one vendor, and returns how many there are. */
int strbuf_add_gpus(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc,
                    int vendor, struct gpu_naming naming);
