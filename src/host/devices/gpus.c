#include "host/devices/gpus.h"

#include <inttypes.h>

#include "util/dir.h"

/* A described GPU that states no vendor is offered to NVIDIA's runtime. */
static bool is_gpu_of(const struct device *device, int vendor)
{
    return device->gpu != NONE && (device->vendor == NONE ? VENDOR_NVIDIA : device->vendor) == vendor;
}

const struct device *granted_gpu(const berth_machine *machine, const struct granted_device *granted,
                                 int vendor)
{
    int index = granted_device_find(machine, granted);

    return index != NONE && is_gpu_of(&machine->devices[index], vendor) ? &machine->devices[index] : NULL;
}

/* Without a UUID: ROCm's own number where hwloc recorded it, or else the place in bus order. */
static int64_t gpu_number(const berth_machine *machine, const struct device *gpu, int vendor)
{
    int64_t number = 0;

    for (int i = 0; i < gpu->aliases.count && vendor == VENDOR_AMD; i++)
        if (strncmp(gpu->aliases.item[i], "rsmi", 4) == 0 &&
            scan_whole(gpu->aliases.item[i] + 4, number_scan, &number))
            return number;
    number = 0;
    for (const struct device *other = machine->devices; other < machine->devices + machine->device_count;
         other++)
        number += is_gpu_of(other, vendor) && device_precedes(other, gpu);
    return number;
}

int count_gpus_of(const berth_machine *machine, int vendor)
{
    int count = 0;

    for (int i = 0; i < machine->device_count; i++)
        count += is_gpu_of(&machine->devices[i], vendor);
    return count;
}

const char *const gpu_ids_names[] = {[GPU_IDS_NUMBERS] = "numbers", [GPU_IDS_UUIDS] = "uuids", NULL};

enum gpu_ids gpu_ids_chosen(void)
{
    const char *name = getenv(GPU_IDS_VARIABLE);

    return name ? (enum gpu_ids)word_index(name, gpu_ids_names) : GPU_IDS_BEST;
}

/* CUDA numbers only the GPUs that it can open. In a container, or beside vfio-pci, those are not all on the
 * bus. MIG changes the numbers too. */
static bool cuda_sees_all(const berth_machine *machine)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct strings files = dir_match(&arena, "/dev", "nvidia[0-9]*");
    int usable = 0;

    for (int i = 0; i < machine->device_count; i++)
        if (is_gpu_of(&machine->devices[i], VENDOR_NVIDIA) &&
            (!machine->devices[i].uuid || machine->devices[i].has_mig))
            return false;
    for (int i = 0; i < files.count; i++)
        usable += access(files.item[i], R_OK | W_OK) == 0;
    return machine->origin == ORIGIN_LIVE && usable == count_gpus_of(machine, VENDOR_NVIDIA);
}

/* Some programs, such as vLLM, take only numbers in CUDA's variable. For AMD they read HIP's, which has
 * numbers. */
static bool goes_by_uuid(const berth_machine *machine, const struct task_alloc *alloc, int vendor,
                         struct gpu_naming naming)
{
    bool has_gpu = false;

    /* CUDA takes all UUIDs or all numbers, not a mixture. */
    for (int i = 0; i < alloc->device_count; i++) {
        const struct device *gpu = granted_gpu(machine, &alloc->devices[i], vendor);

        if (gpu && !gpu->uuid)
            return false;
        has_gpu |= gpu != NULL;
    }
    if (!has_gpu || vendor == VENDOR_INTEL || naming.ids == GPU_IDS_NUMBERS)
        return false;
    return naming.ids == GPU_IDS_UUIDS || vendor == VENDOR_AMD ||
           !(naming.filtered || cuda_sees_all(machine));
}

/* Its place among the GPUs that the filter of a step's job lets through. */
static int number_among(const berth_machine *machine, const struct strings *visible, const struct device *gpu,
                        int vendor)
{
    int number = 0;

    for (int i = 0; i < visible->count; i++) {
        int other = machine_find_device(machine, visible->item[i]);

        number += other != NONE && is_gpu_of(&machine->devices[other], vendor) &&
                  device_precedes(&machine->devices[other], gpu);
    }
    return number;
}

int strbuf_add_gpus(struct strbuf *text, const berth_machine *machine, const struct task_alloc *alloc,
                    int vendor, struct gpu_naming naming)
{
    bool by_uuid = goes_by_uuid(machine, alloc, vendor, naming);
    int count = 0;

    for (int i = 0; i < alloc->device_count; i++) {
        const struct device *gpu = granted_gpu(machine, &alloc->devices[i], vendor);

        if (!gpu)
            continue;
        strbuf_add(text, count++ ? "," : "");
        if (by_uuid)
            strbuf_add(text, gpu->uuid);
        else if (naming.filtered)
            strbuf_printf(text, "%d",
                          naming.visible->count ? number_among(machine, naming.visible, gpu, vendor)
                                                : count - 1);
        else
            strbuf_printf(text, "%" PRId64, gpu_number(machine, gpu, vendor));
    }
    return count;
}
