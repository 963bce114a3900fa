/* NVIDIA's management library, which comes with the driver and is loaded only when it is needed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed to start. The first query starts the library, which can take a second. */
struct nvml {
    void *library; /* NULL if there is none, or it did not start */
    bool has_tried;
};

void nvml_close(struct nvml *nvml);

/* Each takes a PCI address, and gives NONE if the driver does not tell. */
int64_t nvml_memory(struct nvml *nvml, const char *pci);
int nvml_percent_busy(struct nvml *nvml, const char *pci);
