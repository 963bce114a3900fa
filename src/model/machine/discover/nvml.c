#include "model/machine/discover/nvml.h"

#include <dlfcn.h>
#include <stddef.h>

#include "util/numbers.h"
#include "util/size.h"

/* The library's calls give 0 for success. */
typedef int plain_call(void);
typedef int finder(const char *pci, void **device);
typedef int query(void *device, void *result);

static void start(struct nvml *nvml)
{
    /* It starts threads, so it cannot be unloaded safely. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE);
    plain_call *init = library ? (plain_call *)dlsym(library, "nvmlInit_v2") : NULL;

    nvml->has_tried = true;
    if (init && init() == 0)
        nvml->library = library;
    else if (library)
        dlclose(library);
}

void nvml_close(struct nvml *nvml)
{
    plain_call *shutdown = nvml->library ? (plain_call *)dlsym(nvml->library, "nvmlShutdown") : NULL;

    if (shutdown)
        shutdown();
    if (nvml->library)
        dlclose(nvml->library);
    *nvml = (struct nvml){0};
}

static bool ask(struct nvml *nvml, const char *pci, const char *name, void *result)
{
    void *device = NULL;

    if (!nvml->has_tried)
        start(nvml);
    if (!nvml->library || !pci)
        return false;
    finder *find = (finder *)dlsym(nvml->library, "nvmlDeviceGetHandleByPciBusId_v2");
    query *call = (query *)dlsym(nvml->library, name);
    return find && call && find(pci, &device) == 0 && call(device, result) == 0;
}

int64_t nvml_memory(struct nvml *nvml, const char *pci)
{
    struct {
        unsigned long long total, free, used;
    } memory = {0};

    return ask(nvml, pci, "nvmlDeviceGetMemoryInfo", &memory) && memory.total <= MAX_SIZE
               ? (int64_t)memory.total
               : NONE;
}

int nvml_percent_busy(struct nvml *nvml, const char *pci)
{
    struct {
        unsigned gpu, memory;
    } rates = {0};

    return ask(nvml, pci, "nvmlDeviceGetUtilizationRates", &rates) ? (int)MIN(rates.gpu, 100U) : NONE;
}
