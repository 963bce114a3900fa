#include "host/devices/files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/dir.h"
#include "util/file.h"

enum {
    DRM_MAJOR = 226,
    NVIDIA_MAJOR = 195,
    NVIDIA_MINORS = 254, /* the next two are nvidia-modeset and nvidiactl, which all GPUs share */
    ALL_MINORS = 1 << MINOR_BITS,
};

struct search {
    const char *sysfs, *proc;
    const struct granted_device *device;
    struct arena *arena;
    struct device_files *files;
};

static void add(const struct search *search, int64_t major, int64_t minor, bool vfio)
{
    struct device_files *files = search->files;
    struct device_file *items = arena_grow(search->arena, files->item, files->count, sizeof *items);

    if (!items)
        return;
    files->item = items;
    items[files->count++] =
        (struct device_file){makedev((unsigned)major, (unsigned)minor), search->device, vfio};
}

/* A folder in sysfs has a file "dev" if it has a device file. */
static void add_folder(const struct search *search, const char *folder, bool vfio)
{
    char line[32];
    const char *cursor = line;
    int64_t major;
    int64_t minor;

    if (file_read_line(line, sizeof line, "%s/dev", folder) && number_scan(&cursor, &major) &&
        *cursor == ':' && scan_whole(cursor + 1, number_scan, &minor))
        add(search, major, minor, vfio);
}

static void add_children(const struct search *search, const char *children, bool vfio)
{
    const char *device =
        arena_printf(search->arena, "%s/bus/pci/devices/%s", search->sysfs, search->device->pci);
    const struct strings folders = dir_match(search->arena, device, children);

    for (int i = 0; i < folders.count; i++)
        add_folder(search, folders.item[i], vfio);
}

static void add_vfio_group(const struct search *search)
{
    static const char *const prefixes[] = {"", "noiommu-"};
    char path[PATH_MAX];
    char target[PATH_MAX] = "";

    snprintf(path, sizeof path, "%s/bus/pci/devices/%s/iommu_group", search->sysfs, search->device->pci);
    const char *slash = readlink(path, target, sizeof target - 1) > 0 ? strrchr(target, '/') : NULL;
    for (size_t i = 0; slash && i < LENGTH(prefixes); i++) {
        snprintf(path, sizeof path, "%s/class/vfio/%s%s", search->sysfs, prefixes[i], slash + 1);
        add_folder(search, path, true);
    }
}

/* NVIDIA's files are not in sysfs, and their minors need not follow the order of the bus. */
static void add_nvidia(const struct search *search)
{
    static const char key[] = "Device Minor:";
    char content[4096];
    int64_t minor;

    if (!file_read_line(content, sizeof content, "%s/driver/nvidia/gpus/%s/information", search->proc,
                        search->device->pci))
        return;
    const char *cursor = strstr(content, key);
    if (!cursor)
        return;
    cursor += strlen(key);
    cursor += strspn(cursor, " \t");
    if (number_scan(&cursor, &minor) && minor < NVIDIA_MINORS)
        add(search, NVIDIA_MAJOR, minor, false);
}

void device_files_find(const char *sysfs, const char *proc, const struct task_alloc *alloc,
                       struct arena *arena, struct device_files *files)
{
    static const char *const drm[] = {"drm/card*", "drm/renderD*", "virtio*/drm/card*",
                                      "virtio*/drm/renderD*"};

    for (int i = 0; i < alloc->device_count; i++) {
        const struct search search = {sysfs, proc, &alloc->devices[i], arena, files};

        if (!search.device->pci)
            continue;
        add_nvidia(&search);
        for (size_t j = 0; j < LENGTH(drm); j++)
            add_children(&search, drm[j], false);
        add_vfio_group(&search);
        add_children(&search, "vfio-dev/*", true);
    }
}

/* `line_end` is how the driver's line ends, as in "511 vfio\n". Block devices follow an empty line. */
static void add_dynamic_range(const char *devices, const char *line_end, struct device_ranges *ranges)
{
    const char *blocks = strstr(devices, "\n\n");
    const char *cursor = strstr(devices, line_end);
    int64_t major;

    if (!cursor || (blocks && cursor > blocks))
        return;
    while (cursor > devices && cursor[-1] >= '0' && cursor[-1] <= '9')
        cursor--;
    if (number_scan(&cursor, &major))
        ranges->item[ranges->count++] = (struct device_range){(int)major, ALL_MINORS};
}

berth_status device_files_ranges(const char *proc, struct device_ranges *ranges, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf devices = {0};
    char path[PATH_MAX];

    *ranges = (struct device_ranges){{{NVIDIA_MAJOR, NVIDIA_MINORS}, {DRM_MAJOR, ALL_MINORS}}, 2};
    snprintf(path, sizeof path, "%s/devices", proc);
    berth_status status = file_read_text(path, &devices, error);
    if (status == BERTH_OK) {
        add_dynamic_range(strbuf_string(&devices), " vfio\n", ranges);
        add_dynamic_range(strbuf_string(&devices), " vfio-dev\n", ranges);
    }
    return status == BERTH_INVALID ? BERTH_FAILED : status;
}
