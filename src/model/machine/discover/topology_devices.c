/* PCI devices from hwloc: what each is, what it is called, where it sits, and how GPUs are linked. */
#include <string.h>

#include "model/machine/discover/nvml.h"
#include "model/machine/discover/sysfs.h"
#include "model/machine/discover/topology.h"

enum {
    CLASS_NVME = 0x0108,
    CLASS_NETWORK = 0x02, /* any subclass */
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_COPROCESSOR = 0x0b40,
    CLASS_INFINIBAND = 0x0c06,
    CLASS_ACCELERATOR = 0x1200,
};

static hwloc_obj_t find_os_device(hwloc_obj_t pci, const char *prefix)
{
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling)
        if (child->name && strncmp(child->name, prefix, strlen(prefix)) == 0)
            return child;
    return NULL;
}

/* A server's management controller is VGA too, and so is a processor's own graphics on bus 0. */
static bool vga_computes(hwloc_obj_t pci)
{
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;

    if (ids->vendor_id == VENDOR_NVIDIA)
        return true;
    if ((ids->vendor_id != VENDOR_AMD && ids->vendor_id != VENDOR_INTEL) || ids->bus == 0)
        return false;
    return find_os_device(pci, "renderD") || find_os_device(pci, "opencl") || find_os_device(pci, "rsmi") ||
           find_os_device(pci, "ze");
}

/* XML, and a guest that was handed a VF, show no physical function: only the product tells. */
static bool is_vf_product(hwloc_obj_t pci)
{
    static const struct {
        unsigned short vendor, products[12];
    } known[] = {
        {0x1137, {0x0071, 0x00cf}},
        {0x14e4, {0x16c1, 0x16cb, 0x16d3, 0x16dc, 0x1806, 0x1807}},
        {0x15b3, {0x1004, 0x1012, 0x1014, 0x1016, 0x1018, 0x101a, 0x101c, 0x101e}},
        {0x8086, {0x10ca, 0x10ed, 0x1515, 0x1520, 0x154c, 0x1565, 0x15a8, 0x15c5, 0x1889, 0x37cd}},
    };
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
    const char *product = hwloc_obj_get_info_by_name(pci, "PCIDevice");

    for (size_t i = 0; i < LENGTH(known); i++)
        for (size_t j = 0; known[i].products[j]; j++)
            if (ids->vendor_id == known[i].vendor && ids->device_id == known[i].products[j])
                return true;
    return product && (strstr(product, "Virtual Function") || strstr(product, " VF") ||
                       strstr(product, "VIC Userspace"));
}

static int kind_of(hwloc_obj_t pci, bool has_parent)
{
    int class_code = pci->attr->pcidev.class_id;

    if (class_code >> 8 == CLASS_NETWORK || class_code == CLASS_INFINIBAND)
        return has_parent || is_vf_product(pci) ? KIND_VF : KIND_NIC;
    if (class_code == CLASS_3D || class_code == CLASS_OTHER_DISPLAY ||
        (class_code == CLASS_VGA && vga_computes(pci)))
        return KIND_GPU;
    if (class_code == CLASS_ACCELERATOR && pci->attr->pcidev.vendor_id == VENDOR_AMD &&
        (find_os_device(pci, "renderD") || find_os_device(pci, "rsmi")))
        return KIND_GPU; /* Instinct MI300 */
    if (class_code == CLASS_ACCELERATOR || class_code == CLASS_COPROCESSOR)
        return KIND_ACCEL;
    return class_code == CLASS_NVME ? KIND_NVME : NONE;
}

/* Each of hwloc's back ends has its own key for the memory, in KiB. */
static void read_gpu_facts(const struct topology *topology, hwloc_obj_t os_device, struct device *gpu)
{
    static const char *const sizes[] = {"CUDAGlobalMemorySize", "RSMIVRAMSize", "LevelZeroHBMSize",
                                        "LevelZeroDDRSize", "OpenCLGlobalMemorySize"};

    if (!gpu->model)
        gpu->model = topology_info(topology, os_device, "GPUModel");
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        const char *text = hwloc_obj_get_info_by_name(os_device, sizes[i]);
        int64_t kib;

        if (text && number_scan(&text, &kib) && kib <= MAX_SIZE / KIB)
            gpu->memory = MAX(gpu->memory, kib * KIB);
    }
}

/* Without a driver's word there is the PCI database's, which puts the product in brackets after the chip. */
static const char *product_name(const struct topology *topology, hwloc_obj_t pci)
{
    const char *name = topology_info(topology, pci, "PCIDevice");
    const char *open = name ? strchr(name, '[') : NULL;
    size_t length = open ? strcspn(open + 1, "]") : 0;

    return length ? arena_substring(&topology->builder->machine->arena, open + 1, length) : name;
}

/* A network interface goes first, ahead of the RDMA device of the same port. */
static void read_os_devices(const struct topology *topology, hwloc_obj_t pci, struct device *device)
{
    struct arena *arena = &topology->builder->machine->arena;

    for (int pass = 0; pass < 2; pass++) {
        for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling) {
            if (child->type != HWLOC_OBJ_OS_DEVICE || !child->name || !word_is_listable(child->name) ||
                (child->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK) != (pass == 0))
                continue;
            strings_add(arena, &device->aliases, child->name);
            if (device->kind == KIND_GPU)
                read_gpu_facts(topology, child, device);
            const char *amd = topology_info(topology, child, "AMDUUID");
            if (!device->uuid)
                device->uuid =
                    amd ? arena_printf(arena, "GPU-%s", amd) : topology_info(topology, child, "NVIDIAUUID");
        }
    }
    if (device->kind == KIND_GPU && topology->sysfs)
        sysfs_identify_gpu(topology->sysfs, device, arena);
    if (device->kind == KIND_GPU && !device->model)
        device->model = product_name(topology, pci);
}

/* GPUs and accelerators are counted in bus order, since their OS names depend on the drivers loaded. */
static void name_device(const struct topology *topology, struct device *device, int *counts)
{
    berth_machine *machine = topology->builder->machine;
    const char *name = device->aliases.count ? device->aliases.item[0] : NULL;

    if (device->kind == KIND_GPU || device->kind == KIND_ACCEL)
        name =
            arena_printf(&machine->arena, "%s%d", machine->kinds.item[device->kind], counts[device->kind]++);
    device->name = name && builder_find_device(topology->builder, name) == NONE ? name : device->pci;
}

static bool is_pci_bridge(hwloc_obj_t object)
{
    return object && object->type == HWLOC_OBJ_BRIDGE &&
           object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

/* Below a root port, each switch is two bridges: one upstream port, and a downstream port for each slot. */
static void find_switches(hwloc_obj_t pci, struct device *device)
{
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
    hwloc_obj_t root_port = NULL;
    int bridges = 0;

    for (hwloc_obj_t above = pci->parent; is_pci_bridge(above); above = above->parent) {
        root_port = above;
        bridges++;
    }
    if (bridges >= 3)
        device->inner_switch = (int)pci->parent->parent->logical_index;
    /* With no root port, the functions of one slot go together. Negative keys are not bridges'. */
    device->fabric = root_port
                         ? (int)root_port->logical_index
                         : -1 - (int)((ids->domain & 0xffffU) << 13 | (unsigned)ids->bus << 5 | ids->dev);
}

/* Devices come in runs that hang off one object. */
struct attachment {
    hwloc_obj_t object;
    const struct idset *nodes;
};

static const struct idset *find_nodes(const struct topology *topology, hwloc_obj_t pci,
                                      struct attachment *last)
{
    hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(topology->hwloc, pci);
    struct idset nodes;
    struct idset all;

    if (near == last->object)
        return last->nodes;
    topology_nodes_of(topology, near->cpuset, &nodes);
    topology_nodes_of(topology, hwloc_get_root_obj(topology->hwloc)->cpuset, &all);
    /* Where the firmware does not say, hwloc hangs a device off the whole machine. */
    bool unknown = idset_is_empty(&nodes) || (idset_equal(&nodes, &all) && idset_count(&all) > 1);
    *last = (struct attachment){
        near, unknown ? NULL : arena_copy(&topology->builder->arena, &nodes, 1, sizeof nodes)};
    return last->nodes;
}

static berth_status read_device(const struct topology *topology, hwloc_obj_t pci, int *counts,
                                struct attachment *last, berth_error *error)
{
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
    struct arena *arena = &topology->builder->machine->arena;
    struct builder_device *found = builder_add_device(topology->builder);
    const char *address =
        arena_printf(arena, "%04x:%02x:%02x.%x", ids->domain, ids->bus, ids->dev, ids->func);

    if (!found || !address)
        return fail_memory(error);
    if (topology->builder->machine->origin != ORIGIN_LIVE &&
        builder_find_device(topology->builder, address) != NONE)
        return fail(error, BERTH_INVALID, "%s: device %s is there twice", topology->builder->machine->source,
                    address);
    struct device *device = &found->device;
    device->pci = address;
    device->vendor = ids->vendor_id;
    found->product = ids->device_id;
    found->class_code = ids->class_id;
    device->parent_pci = topology->sysfs ? sysfs_vf_parent(topology->sysfs, address, arena) : NULL;
    device->kind = kind_of(pci, device->parent_pci != NULL);
    read_os_devices(topology, pci, device);
    name_device(topology, device, counts);
    find_switches(pci, device);
    found->nodes = find_nodes(topology, pci, last);
    return BERTH_OK;
}

static void attach_vfs_to_parents(struct machine_builder *builder)
{
    for (int i = 0; i < builder->device_count; i++) {
        struct builder_device *vf = &builder->devices[i];
        int parent = vf->device.parent_pci ? builder_find_device(builder, vf->device.parent_pci) : NONE;

        if (parent == NONE)
            continue;
        vf->device.parent = builder->devices[parent].device.name;
        vf->device.fabric = builder->devices[parent].device.fabric;
        vf->device.inner_switch = builder->devices[parent].device.inner_switch;
        vf->nodes = builder->devices[parent].nodes;
    }
}

/* The devices found are in hwloc's logical order. NONE for a switch or a processor. */
static int gpu_of(const struct machine_builder *builder, hwloc_obj_t object)
{
    if (object && object->type == HWLOC_OBJ_OS_DEVICE)
        object = object->parent;
    if (!object || object->type != HWLOC_OBJ_PCI_DEVICE)
        return NONE;
    return builder->devices[object->logical_index].device.kind == KIND_GPU ? (int)object->logical_index
                                                                           : NONE;
}

/* Directly, and through each NVSwitch that both are wired to. */
static int bandwidth_between(const struct machine_builder *builder, const struct hwloc_distances_s *matrix,
                             unsigned one, unsigned other)
{
    const hwloc_uint64_t *row = &matrix->values[(size_t)one * matrix->nbobjs];
    const hwloc_uint64_t *other_row = &matrix->values[(size_t)other * matrix->nbobjs];
    hwloc_uint64_t bandwidth = row[other];

    for (unsigned i = 0; i < matrix->nbobjs; i++)
        if (matrix->objs[i] && matrix->objs[i]->type == HWLOC_OBJ_PCI_DEVICE &&
            gpu_of(builder, matrix->objs[i]) == NONE)
            bandwidth += MIN(row[i], other_row[i]);
    return (int)MIN(bandwidth, (hwloc_uint64_t)INT32_MAX);
}

static void read_links(const struct topology *topology, const char *name)
{
    struct machine_builder *builder = topology->builder;
    struct hwloc_distances_s *matrix;
    unsigned found = 1;

    if (hwloc_distances_get_by_name(topology->hwloc, name, &found, &matrix, 0) != 0 || !found)
        return;
    for (unsigned i = 0; i < matrix->nbobjs; i++) {
        for (unsigned j = 0; j < i; j++) {
            int one = gpu_of(builder, matrix->objs[i]);
            int other = gpu_of(builder, matrix->objs[j]);

            if (one != NONE && other != NONE && one != other)
                builder_add_link(builder, one, other, bandwidth_between(builder, matrix, i, j));
        }
    }
    hwloc_distances_release(topology->hwloc, matrix);
}

/* No file tells the memory of an NVIDIA GPU. The answer is slow, and is cached with the rest. */
static void ask_nvidia_driver(const struct topology *topology)
{
    CLEANUP(nvml_close) struct nvml nvml = {0};

    for (int i = 0;
         topology->sysfs && strcmp(topology->sysfs, "/sys") == 0 && i < topology->builder->device_count;
         i++) {
        struct device *gpu = &topology->builder->devices[i].device;
        int64_t memory = gpu->kind == KIND_GPU && gpu->vendor == VENDOR_NVIDIA && !gpu->memory
                             ? nvml_memory(&nvml, gpu->pci)
                             : NONE;

        if (memory != NONE)
            gpu->memory = memory;
    }
}

berth_status topology_read_devices(const struct topology *topology, berth_error *error)
{
    int counts[BUILT_IN_KINDS] = {0};
    struct attachment last = {0};

    if (hwloc_get_nbobjs_by_type(topology->hwloc, HWLOC_OBJ_PCI_DEVICE) > MAX_DEVICES)
        return fail(error, BERTH_INVALID, "%s: a machine has at most %d devices",
                    topology->builder->machine->source, MAX_DEVICES);
    for (hwloc_obj_t pci = NULL; (pci = hwloc_get_next_pcidev(topology->hwloc, pci));)
        TRY(read_device(topology, pci, counts, &last, error));
    attach_vfs_to_parents(topology->builder);
    ask_nvidia_driver(topology);
    read_links(topology, "NVLinkBandwidth");
    read_links(topology, "XGMIBandwidth");
    read_links(topology, "XeLinkBandwidth");
    return BERTH_OK;
}
