/* Cores, nodes and distances from hwloc. */
#include <stdlib.h>
#include <string.h>

#include "model/machine/discover/sysfs.h"
#include "model/machine/discover/topology.h"

static hwloc_obj_t next_node(const struct topology *topology, hwloc_obj_t node)
{
    return hwloc_get_next_obj_by_type(topology->hwloc, HWLOC_OBJ_NUMANODE, node);
}

/* MEMORY_DRAM where hwloc says nothing. */
static enum memory_kind stated_kind(hwloc_obj_t node)
{
    static const struct {
        const char *prefix;
        enum memory_kind kind;
    } subtypes[] = {
        {"MCDRAM", MEMORY_HBM}, {"HBM", MEMORY_HBM},       {"SPM", MEMORY_HBM},
        {"CXL", MEMORY_CXL},    {"GPUMemory", MEMORY_GPU}, {"NVM", MEMORY_NVM},
    };

    if (hwloc_obj_get_info_by_name(node, "CXLDevice"))
        return MEMORY_CXL;
    for (size_t i = 0; node->subtype && i < LENGTH(subtypes); i++)
        if (strncmp(node->subtype, subtypes[i].prefix, strlen(subtypes[i].prefix)) == 0)
            return subtypes[i].kind;
    return MEMORY_DRAM;
}

/*
 * hwloc gives a node all the CPUs near it, so several nodes can list one CPU. The CPU belongs to DRAM before
 * other memory, then to the node with the fewest CPUs, then to the lowest number, as the kernel numbers DRAM
 * first.
 */
static bool owns_sooner(hwloc_obj_t node, hwloc_obj_t other)
{
    if (stated_kind(node) != stated_kind(other))
        return stated_kind(node) == MEMORY_DRAM;
    int narrower = hwloc_bitmap_weight(other->cpuset) - hwloc_bitmap_weight(node->cpuset);
    return narrower ? narrower > 0 : node->os_index < other->os_index;
}

static hwloc_obj_t owner_of(const struct topology *topology, unsigned cpu)
{
    hwloc_obj_t owner = NULL;

    for (hwloc_obj_t node = NULL; (node = next_node(topology, node));) {
        if (!hwloc_bitmap_isset(node->cpuset, cpu))
            continue;
        bool may_own = stated_kind(node) == MEMORY_DRAM || stated_kind(node) == MEMORY_HBM;
        if (may_own && (!owner || owns_sooner(node, owner)))
            owner = node;
    }
    return owner;
}

static bool has_owned_cpu(const struct topology *topology, hwloc_obj_t object)
{
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0; cpu = hwloc_bitmap_next(object->cpuset, cpu))
        if (owner_of(topology, (unsigned)cpu))
            return true;
    return false;
}

/* CPUs with no memory of their own: the widest such part of the tree, up to a package, is one node. */
static int node_without_memory(const struct topology *topology, hwloc_obj_t core)
{
    struct machine_builder *builder = topology->builder;
    int id = topology->sysfs ? sysfs_cpu_node(topology->sysfs, hwloc_bitmap_first(core->cpuset)) : NONE;
    hwloc_obj_t subtree = core;

    while (subtree->type != HWLOC_OBJ_PACKAGE && subtree->parent && !has_owned_cpu(topology, subtree->parent))
        subtree = subtree->parent;
    for (int i = 0; i < builder->core_count && id == NONE; i++)
        if (hwloc_bitmap_isset(subtree->cpuset, (unsigned)builder->cores[i].cpus[0]))
            id = builder->cores[i].node_id;
    int kernel_id = hwloc_bitmap_first(subtree->complete_nodeset);
    if (id == NONE && hwloc_bitmap_weight(subtree->complete_nodeset) == 1 && kernel_id < MAX_IDS &&
        builder_find_node(builder, kernel_id) == NONE)
        id = kernel_id;
    for (int unused = 0; id == NONE; unused++)
        if (builder_find_node(builder, unused) == NONE)
            id = unused;
    return builder_find_node(builder, id) != NONE || builder_add_node(builder, id) ? id : NONE;
}

static int64_t kind_info(const struct topology *topology, int kind, const char *key)
{
    struct hwloc_info_s *infos;
    unsigned count = 0;
    int64_t value;

    if (hwloc_cpukinds_get_info(topology->hwloc, (unsigned)kind, NULL, NULL, &count, &infos, 0) != 0)
        return 0;
    for (unsigned i = 0; i < count; i++) {
        if (strcmp(infos[i].name, key) != 0)
            continue;
        if (strcmp(key, "CoreType") == 0)
            return strcmp(infos[i].value, "IntelAtom") == 0 ? 1 : 2;
        return scan_whole(infos[i].value, number_scan, &value) ? value : 0;
    }
    return 0;
}

/* Favoured cores make a kind of their own in hwloc, though they are only a few percent faster. */
static enum core_kind kind_of(const struct topology *topology, hwloc_obj_t core)
{
    static const char *const measures[] = {"CoreType", "LinuxCapacity", "FrequencyMaxMHz"};
    enum { EFFICIENT_BELOW_PERCENT = 85 };
    int kinds = hwloc_cpukinds_get_nr(topology->hwloc, 0);
    int own = kinds > 1 ? hwloc_cpukinds_get_by_cpuset(topology->hwloc, core->cpuset, 0) : NONE;

    for (size_t i = 0; own >= 0 && i < LENGTH(measures); i++) {
        int64_t speed = kind_info(topology, own, measures[i]);

        for (int other = 0; speed && other < kinds; other++)
            if (speed * 100 < kind_info(topology, other, measures[i]) * EFFICIENT_BELOW_PERCENT)
                return CORE_EFFICIENCY;
    }
    return CORE_PERFORMANCE;
}

/* Some firmware gives packages no number, or the same one twice. */
static bool packages_are_numbered(const struct topology *topology)
{
    struct idset seen = {0};

    for (hwloc_obj_t package = NULL;
         (package = hwloc_get_next_obj_by_type(topology->hwloc, HWLOC_OBJ_PACKAGE, package));) {
        if (package->os_index >= MAX_IDS || idset_has(&seen, (int)package->os_index))
            return false;
        idset_add(&seen, (int)package->os_index);
    }
    return true;
}

static berth_status read_core(const struct topology *topology, hwloc_obj_t object, bool numbered,
                              berth_error *error)
{
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology->hwloc, HWLOC_OBJ_PACKAGE, object);
    hwloc_obj_t l3 = hwloc_get_ancestor_obj_by_type(topology->hwloc, HWLOC_OBJ_L3CACHE, object);
    hwloc_obj_t owner = owner_of(topology, (unsigned)hwloc_bitmap_first(object->cpuset));
    berth_machine *machine = topology->builder->machine;
    int node_id = owner ? (int)owner->os_index : node_without_memory(topology, object);
    struct idset cpus;

    topology_ids(object->cpuset, &cpus);
    if (idset_overlaps(&cpus, &machine->cpus) || idset_is_empty(&cpus))
        return fail(error, BERTH_INVALID, "%s: its cores and CPUs do not agree", machine->source);
    struct builder_core *core = node_id == NONE ? NULL : builder_add_core(topology->builder, &cpus);
    if (!core)
        return fail_memory(error);
    core->node_id = node_id;
    core->socket_id = !package ? 0 : (int)(numbered ? package->os_index : package->logical_index % MAX_IDS);
    core->l3 = l3 ? (int)l3->logical_index : NONE;
    core->kind = kind_of(topology, object);
    machine->l3_count = MAX(machine->l3_count, core->l3 + 1);
    return BERTH_OK;
}

static berth_status read_cores(const struct topology *topology, berth_error *error)
{
    const berth_machine *machine = topology->builder->machine;
    bool numbered = packages_are_numbered(topology);

    for (hwloc_obj_t cpu = NULL; (cpu = hwloc_get_next_obj_by_type(topology->hwloc, HWLOC_OBJ_PU, cpu));) {
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology->hwloc, HWLOC_OBJ_CORE, cpu);

        if (cpu->os_index >= MAX_IDS)
            return fail(error, BERTH_INVALID, "%s: CPU numbers must be below %d", machine->source, MAX_IDS);
        if (!idset_has(&machine->cpus, (int)cpu->os_index))
            TRY(read_core(topology, core ? core : cpu, numbered, error));
    }
    if (!topology->builder->core_count)
        return fail(error, BERTH_INVALID, "%s: the machine has no CPUs", machine->source);
    return BERTH_OK;
}

static void read_memory(const struct topology *topology, hwloc_obj_t object, struct builder_node *node)
{
    const struct hwloc_numanode_attr_s *attributes = &object->attr->numanode;

    /* The first page type is the ordinary one. */
    for (unsigned i = 1; i < attributes->page_types_len && node->huge_count < (int)LENGTH(node->huge); i++) {
        uint64_t size = attributes->page_types[i].size;
        uint64_t count = attributes->page_types[i].count;

        if (count && is_huge_page_size((int64_t)size) && size != attributes->page_types[i - 1].size &&
            count <= MAX_SIZE / size)
            node->huge[node->huge_count++] = (struct huge_pages){(int64_t)size, (int64_t)count};
    }
    if (topology->sysfs && !sysfs_huge_pages(topology->sysfs, node))
        topology->builder->arena.failed = true;
    node->bytes = (int64_t)MIN(attributes->local_memory, (uint64_t)MAX_SIZE);
    builder_subtract_huge_pages(node);
}

/* hwloc often has no subtype for a node without CPUs. */
static enum memory_kind guess_kind(const struct topology *topology, hwloc_obj_t node)
{
    const char *arch = topology->builder->machine->arch;
    int cpu = hwloc_bitmap_first(node->cpuset);
    hwloc_obj_t dram = cpu < 0 ? NULL : owner_of(topology, (unsigned)cpu);

    if (stated_kind(node) != MEMORY_DRAM)
        return stated_kind(node);
    if (dram && hwloc_bitmap_isequal(dram->cpuset, node->cpuset) &&
        node->attr->numanode.local_memory < dram->attr->numanode.local_memory)
        return MEMORY_HBM;
    return cpu < 0 && arch && strncmp(arch, "ppc64", 5) == 0 ? MEMORY_GPU : MEMORY_OTHER;
}

static void relate_to_cpus(const struct topology *topology, hwloc_obj_t object, struct builder_node *node)
{
    struct idset near;

    topology_nodes_of(topology, object->cpuset, &near);
    if (idset_has(&near, node->id))
        return;
    node->kind = guess_kind(topology, object);
    if (!idset_is_empty(&near))
        node->near = arena_copy(&topology->builder->arena, &near, 1, sizeof near);
}

static void read_distances(const struct topology *topology)
{
    struct machine_builder *builder = topology->builder;
    struct hwloc_distances_s *matrix;
    unsigned found = 1;
    size_t count = (size_t)builder->node_count;

    if (hwloc_distances_get_by_type(topology->hwloc, HWLOC_OBJ_NUMANODE, &found, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        !found)
        return;
    builder->distances = arena_alloc(&builder->arena, count * count, sizeof(int));
    for (unsigned i = 0; i < matrix->nbobjs && builder->distances; i++) {
        /* The builder's nodes start in hwloc's logical order; the matrix has its own. */
        int *row = &builder->distances[matrix->objs[i]->logical_index * count];

        for (unsigned j = 0; j < matrix->nbobjs; j++)
            row[matrix->objs[j]->logical_index] =
                (int)MIN(matrix->values[i * matrix->nbobjs + j], MAX_DISTANCE);
    }
    hwloc_distances_release(topology->hwloc, matrix);
}

berth_status topology_read_nodes(const struct topology *topology, berth_error *error)
{
    struct machine_builder *builder = topology->builder;
    const char *source = builder->machine->source;

    for (hwloc_obj_t object = NULL; (object = next_node(topology, object));) {
        if (object->os_index >= MAX_IDS || builder_find_node(builder, (int)object->os_index) != NONE)
            return fail(error, BERTH_INVALID, "%s: node numbers must differ, and be below %d", source,
                        MAX_IDS);
        struct builder_node *node = builder_add_node(builder, (int)object->os_index);
        if (!node)
            return fail_memory(error);
        read_memory(topology, object, node);
    }
    TRY(read_cores(topology, error));
    if (builder->node_count > MAX_NODES)
        return fail(error, BERTH_INVALID, "%s: a machine has at most %d nodes", source, MAX_NODES);
    for (hwloc_obj_t object = NULL; (object = next_node(topology, object));)
        relate_to_cpus(topology, object, &builder->nodes[object->logical_index]);
    read_distances(topology);
    return BERTH_OK;
}
