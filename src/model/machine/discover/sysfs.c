#include "model/machine/discover/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/dir.h"
#include "util/file.h"

/* The number after `prefix` in a name that starts with it, or NONE. */
static int64_t number_after(const char *prefix, const char *name)
{
    int64_t number;

    name += strlen(prefix);
    return number_scan(&name, &number) ? number : NONE;
}

static int64_t read_count(const char *dir, const char *pool, const char *file)
{
    char line[32];
    int64_t count;

    if (!file_read_line(line, sizeof line, "%s/%s/%s", dir, pool, file))
        return 0;
    return scan_whole(line, number_scan, &count) ? count : 0;
}

bool sysfs_huge_pages(const char *sysfs, struct builder_node *node)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/devices/system/node/node%d/hugepages", sysfs, node->id);
    struct dir dir = dir_open(path);
    if (dir.fault)
        return dir.fault != ENOMEM;
    node->huge_count = 0;
    for (const char *name; (name = dir_next(&dir, "hugepages-*"));) {
        int64_t kib = number_after("hugepages-", name);
        /* Surplus pages are borrowed from ordinary memory, and go back when their user ends. */
        int64_t count = read_count(path, name, "nr_hugepages") - read_count(path, name, "surplus_hugepages");
        bool sane = kib <= MAX_SIZE / KIB && is_huge_page_size(kib * KIB) && count <= MAX_SIZE / KIB / kib;

        if (sane && count > 0 && node->huge_count < (int)LENGTH(node->huge))
            node->huge[node->huge_count++] = (struct huge_pages){kib * KIB, count};
    }
    return dir.fault != ENOMEM;
}

int sysfs_cpu_node(const char *sysfs, int cpu)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/devices/system/cpu/cpu%d", sysfs, cpu);
    CLEANUP(dir_close) struct dir dir = dir_open(path);
    const char *name = dir_next(&dir, "node[0-9]*");
    int64_t id = name ? number_after("node", name) : NONE;
    return id < MAX_IDS ? (int)id : NONE;
}

const char *sysfs_vf_parent(const char *sysfs, const char *pci, struct arena *arena)
{
    char path[PATH_MAX];
    char target[PATH_MAX];

    snprintf(path, sizeof path, "%s/bus/pci/devices/%s/physfn", sysfs, pci);
    ssize_t length = readlink(path, target, sizeof target - 1);
    if (length <= 0)
        return NULL;
    target[length] = '\0';
    const char *slash = strrchr(target, '/');
    const char *address = slash ? slash + 1 : target;
    return word_is_name(address) ? arena_string(arena, address) : NULL;
}

static void read_nvidia(const char *content, struct device *gpu, struct arena *arena)
{
    static const char key[] = "Device Minor:";
    const char *uuid = strstr(content, "GPU-");
    const char *cursor = strstr(content, key);
    int64_t minor;

    if (!gpu->model && strncmp(content, "Model:", strlen("Model:")) == 0) {
        const char *model = content + strlen("Model:") + strspn(content + strlen("Model:"), " \t");
        const char *name = arena_substring(arena, model, strcspn(model, "\n"));

        gpu->model = name && word_is_name(name) && !word_is(name, "Unknown") ? name : NULL;
    }
    /* It is all "?" until the GPU is first used. */
    if (!gpu->uuid && uuid && strspn(uuid + 4, "0123456789abcdef-") == 36)
        gpu->uuid = arena_substring(arena, uuid, 4 + 36);
    if (!cursor)
        return;
    cursor += strlen(key);
    cursor += strspn(cursor, " \t");
    gpu->has_minor = number_scan(&cursor, &minor) && minor <= UINT8_MAX;
    gpu->minor = gpu->has_minor ? (int)minor : 0;
}

static void read_amd(const char *sysfs, struct device *gpu, struct arena *arena)
{
    char line[256];
    int64_t bytes;

    if (!gpu->uuid && file_read_line(line, sizeof line, "%s/bus/pci/devices/%s/unique_id", sysfs, gpu->pci) &&
        word_is_name(line))
        gpu->uuid = arena_printf(arena, "GPU-%s", line);
    if (!gpu->model &&
        file_read_line(line, sizeof line, "%s/bus/pci/devices/%s/product_name", sysfs, gpu->pci) &&
        word_is_name(line))
        gpu->model = arena_string(arena, line);
    if (!gpu->memory &&
        file_read_line(line, sizeof line, "%s/bus/pci/devices/%s/mem_info_vram_total", sysfs, gpu->pci) &&
        scan_whole(line, number_scan, &bytes) && bytes <= MAX_SIZE)
        gpu->memory = bytes;
}

/* The driver makes a folder for each instance of a GPU that MIG splits. */
static bool has_mig_instances(const char *sysfs, int minor)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/../proc/driver/nvidia/capabilities/gpu%d/mig", sysfs, minor);
    CLEANUP(dir_close) struct dir dir = dir_open(path);
    return dir_next(&dir, "gi[0-9]*") != NULL;
}

void sysfs_identify_gpu(const char *sysfs, struct device *gpu, struct arena *arena)
{
    char content[1024];

    if (gpu->vendor == VENDOR_AMD)
        read_amd(sysfs, gpu, arena);
    if (gpu->vendor != VENDOR_NVIDIA)
        return;
    /* NVIDIA's driver keeps them in /proc, which lies beside /sys in a copy too. */
    if (!(gpu->uuid && gpu->has_minor && gpu->model) &&
        file_read_line(content, sizeof content, "%s/../proc/driver/nvidia/gpus/%s/information", sysfs,
                       gpu->pci))
        read_nvidia(content, gpu, arena);
    gpu->has_mig = gpu->has_minor && has_mig_instances(sysfs, gpu->minor);
}

bool sysfs_node_memory(const char *sysfs, int node_id, int64_t *bytes)
{
    char start[128];

    if (!file_read_line(start, sizeof start, "%s/devices/system/node/node%d/meminfo", sysfs, node_id))
        return false;
    const char *cursor = strstr(start, "MemTotal:");
    if (!cursor)
        return false;
    cursor += strcspn(cursor, "0123456789");
    if (!number_scan(&cursor, bytes))
        return false;
    *bytes = MIN(*bytes, MAX_SIZE / KIB) * KIB;
    return true;
}
