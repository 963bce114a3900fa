/* Device files, from a made-up /sys and /proc: the guest has no NVIDIA GPU, and only plain VFIO groups. */
#include "unit.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/devices/files.h"
#include "host/devices/nics.h"

#define PCI "sys/bus/pci/devices/"
#define NVIDIA "proc/driver/nvidia/gpus/"
#define GROUPS "../../../kernel/iommu_groups/"

static const struct {
    const char *path, *content, *link;
} tree[] = {
    {NVIDIA "0000:01:00.0/information",
     "Model: \t\t NVIDIA H100\nBus Location: \t 0000:01:00.0\nDevice Minor: \t 13\nGPU Excluded:\t No\n",
     NULL},
    {PCI "0000:01:00.0/drm/card1/dev", "226:1\n", NULL},
    {PCI "0000:01:00.0/drm/controlD65", NULL, "card1"},
    {PCI "0000:01:00.0/drm/renderD128/dev", "226:128\n", NULL},
    {PCI "0000:01:00.0/iommu_group", NULL, GROUPS "1"},
    {NVIDIA "0000:02:00.0/information", "Device Minor: \t 0\n", NULL},
    {NVIDIA "0000:03:00.0/information", "Model: \t\t Unknown\n", NULL},
    {PCI "0000:04:00.0/virtio3/drm/card2/dev", "226:2\n", NULL},
    {PCI "0000:04:00.0/virtio3/drm/renderD129/dev", "226:129\n", NULL},
    {PCI "0000:05:00.0/iommu_group", NULL, GROUPS "17"},
    {PCI "0000:05:00.0/vfio-dev/vfio4/dev", "510:4\n", NULL},
    {"sys/class/vfio/17/dev", "511:300\n", NULL},
    {PCI "0000:06:00.0/iommu_group", NULL, GROUPS "0"},
    {PCI "0000:06:00.0/vfio-dev/vfio5/uevent", "", NULL},
    {"sys/class/vfio/noiommu-0/dev", "511:1\n", NULL},
    {PCI "0000:08:00.0/infiniband/mlx5_1/ports/1/state", "1: DOWN\n", NULL},
    {PCI "0000:08:00.0/infiniband/mlx5_1/ports/2/state", "4: ACTIVE\n", NULL},
    {PCI "0000:08:00.0/net/no-such-link/uevent", "", NULL},
    {"proc/devices", "Character devices:\n  1 mem\n 99 not-vfio\n510 vfio-dev\n511 vfio\n\nBlock devices:\n",
     NULL},
    {"bare/devices", "Character devices:\n  1 mem\n\nBlock devices:\n250 vfio\n", NULL},
};

static int make_tree(void **state)
{
    static char root[] = "/tmp/berth-devices-XXXXXX";

    assert_non_null(*state = mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    EACH (entry, tree) {
        char folder[PATH_MAX];

        for (const char *slash = entry->path; (slash = strchr(slash + 1, '/'));) {
            snprintf(folder, sizeof folder, "%.*s", (int)(slash - entry->path), entry->path);
            mkdir(folder, 0700);
        }
        if (entry->link) {
            assert_int_equal(symlink(entry->link, entry->path), 0);
            continue;
        }
        FILE *file = fopen(entry->path, "w");
        assert_non_null(file);
        fputs(entry->content, file);
        fclose(file);
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

static int remove_tree(void **state)
{
    return nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

TEST(a_device_has_its_own_files_and_no_others)
{
    static const struct {
        const char *pci, *files;
    } cases[] = {
        {"0000:01:00.0", "195:13 226:1 226:128"},
        {"0000:02:00.0", "195:0"},
        {"0000:03:00.0", ""},
        {"0000:04:00.0", "226:2 226:129"},
        {"0000:05:00.0", "vfio=511:300 vfio=510:4"},
        {"0000:06:00.0", "vfio=511:1"},
        {"0000:07:00.0", ""},
        {NULL, ""},
    };

    EACH (row, cases) {
        struct granted_device device = {.pci = row->pci};
        struct task_alloc part = {.devices = &device, .device_count = 1};
        struct device_files files = {0};
        struct arena arena = {0};
        struct strbuf found = {0};

        device_files_find("sys", "proc", &part, &arena, &files);
        for (int i = 0; i < files.count; i++) {
            assert_ptr_equal(files.item[i].device, &device);
            strbuf_separate(&found, 0, " ");
            strbuf_printf(&found, "%s%u:%u", files.item[i].vfio ? "vfio=" : "", major(files.item[i].number),
                          minor(files.item[i].number));
        }
        assert_string_equal(strbuf_string(&found), row->files);
        strbuf_free(&found);
        arena_free(&arena);
    }
}

TEST(ranges_leave_out_shared_files_and_follow_dynamic_majors)
{
    static const struct device_range due[] = {{195, 254}, {226, 1 << 20}, {511, 1 << 20}, {510, 1 << 20}};
    struct device_ranges ranges;
    berth_error error;

    assert_int_equal(device_files_ranges("proc", &ranges, &error), BERTH_OK);
    assert_int_equal(ranges.count, LENGTH(due));
    assert_memory_equal(ranges.item, due, sizeof due);
    assert_int_equal(device_files_ranges("bare", &ranges, &error), BERTH_OK);
    assert_int_equal(ranges.count, 2);
    assert_int_equal(device_files_ranges("missing", &ranges, &error), BERTH_FAILED);
}

TEST(only_ports_that_can_carry_traffic_are_named)
{
    struct nic_ports ports = {0};
    struct arena arena = {0};

    nic_ports_find("sys", "0000:08:00.0", &arena, &ports);
    nic_ports_find("sys", "0000:01:00.0", &arena, &ports);
    assert_int_equal(ports.rdma.count, 1);
    assert_string_equal(ports.rdma.item[0], "mlx5_1:2");
    assert_int_equal(ports.interfaces.count, 0);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_has_its_own_files_and_no_others),
        cmocka_unit_test(ranges_leave_out_shared_files_and_follow_dynamic_majors),
        cmocka_unit_test(only_ports_that_can_carry_traffic_are_named),
    };

    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
