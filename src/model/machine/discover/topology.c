/* Loads a topology with hwloc, from this host or from XML. */
#include "model/machine/discover/topology.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "model/machine/discover/cache.h"
#include "model/machine/discover/isolated.h"
#include "model/machine/discover/topology_xml.h"
#include "util/process.h"

#define LIVE_SOURCE "the live host"

void topology_ids(hwloc_const_bitmap_t bitmap, struct idset *ids)
{
    *ids = (struct idset){0};
    for (int id = hwloc_bitmap_first(bitmap); id >= 0 && id < MAX_IDS; id = hwloc_bitmap_next(bitmap, id))
        idset_add(ids, id);
}

void topology_nodes_of(const struct topology *topology, hwloc_const_cpuset_t cpus, struct idset *nodes)
{
    const struct machine_builder *builder = topology->builder;

    *nodes = (struct idset){0};
    for (int i = 0; i < builder->core_count; i++)
        if (hwloc_bitmap_isset(cpus, (unsigned)builder->cores[i].cpus[0]))
            idset_add(nodes, builder->cores[i].node_id);
}

const char *topology_info(const struct topology *topology, hwloc_obj_t object, const char *key)
{
    const char *value = hwloc_obj_get_info_by_name(object, key);

    return value && word_is_name(value) ? arena_string(&topology->builder->machine->arena, value) : NULL;
}

static const char *setting(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value ? value : NULL;
}

/* hwloc obeys these variables, and falls back to this host in silence if one names nothing. */
static berth_status apply_environment(struct topology *topology, berth_error *error)
{
    static const char *const paths[] = {"HWLOC_XMLFILE", "HWLOC_FSROOT"};
    berth_machine *machine = topology->builder->machine;
    const char *vouched = setting("HWLOC_THISSYSTEM");

    for (size_t i = 0; i < LENGTH(paths); i++) {
        const char *path = setting(paths[i]);

        if (path && access(path, R_OK) != 0)
            return fail_errno(error, BERTH_INVALID, "%s names %s", paths[i], path);
        if (path && strcmp(path, "/") != 0)
            machine->source = paths[i];
    }
    if (setting("HWLOC_SYNTHETIC"))
        machine->source = "HWLOC_SYNTHETIC";
    if (machine->source && !(vouched && strcmp(vouched, "0") != 0))
        machine->origin = ORIGIN_FILE;
    if (!topology->sysfs && machine->origin == ORIGIN_LIVE)
        topology->sysfs = "/sys";
    else if (!topology->sysfs && setting("HWLOC_FSROOT"))
        topology->sysfs = arena_printf(&topology->builder->arena, "%s/sys", setting("HWLOC_FSROOT"));
    if (!machine->source)
        machine->source = LIVE_SOURCE;
    return BERTH_OK;
}

DEFINE_CLEANUP(hwloc_topology_t, hwloc_topology_destroy)

static berth_status load_xml(const struct topology *topology, const struct strbuf *xml, berth_error *error)
{
    const char *source = topology->builder->machine->source;
    CLEANUP(strbuf_free) struct strbuf plain = {0};

    TRY(topology_xml_check(source, xml, &plain, error));
    if (hwloc_topology_set_xmlbuffer(topology->hwloc, plain.data, (int)plain.length + 1) != 0 ||
        hwloc_topology_load(topology->hwloc) != 0)
        return fail(
            error, BERTH_INVALID,
            "%s: hwloc cannot load this XML; expected format version 2 (HWLOC_XML_VERBOSE=1 tells more)",
            source);
    return BERTH_OK;
}

static berth_status load(const struct topology *topology, const struct strbuf *xml, berth_error *error)
{
    /*
     * The first four open the devices, or have been seen to hang. The others are slow, and add only names to
     * what the Linux backend finds. NVML and RSMI stay, for the links.
     */
    static const char *const unwanted[] = {"gl", "opencl", "cuda", "levelzero", "x86", "pci"};
    hwloc_topology_t hwloc = topology->hwloc;
    const char *source = topology->builder->machine->source;

    for (size_t i = 0; i < LENGTH(unwanted) && !xml; i++)
        hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    if (hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) != 0 ||
        hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_ALL) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot set up hwloc");
    if (xml)
        return load_xml(topology, xml, error);
    return hwloc_topology_load(hwloc) == 0 ? BERTH_OK
                                           : fail_errno(error, BERTH_FAILED, "hwloc cannot read %s", source);
}

/*
 * hwloc's allowed set is this process's cgroup's. taskset and batch systems narrow the affinity as well. A
 * caller that lacks only what isolated jobs hold has the whole machine: those CPUs are busy, and will come
 * back.
 */
static berth_status narrow_to_caller(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;
    struct idset within_reach = {0};
    struct idset affinity;

    if (builder->caller == NONE) {
        machine->allowed_cpus = machine->cpus;
        idset_fill(&builder->allowed_nodes);
        return BERTH_OK;
    }
    if (!thread_affinity(builder->caller, &affinity))
        return fail_errno(error, BERTH_FAILED, "cannot read the caller's CPU affinity");
    if (!idset_within(&machine->cpus, &affinity)) {
        /* The second look is for a job that ended in between. */
        isolated_cpus_find(&within_reach);
        idset_unite(&within_reach, &affinity);
        thread_affinity(builder->caller, &affinity);
        idset_unite(&within_reach, &affinity);
    }
    if (builder->caller)
        process_id_list(builder->caller, "Mems_allowed_list", &builder->allowed_nodes);
    bool whole = idset_within(&machine->cpus, &within_reach);
    if (builder->caller || whole)
        machine->allowed_cpus = machine->cpus;
    if (!whole)
        idset_intersect(&machine->allowed_cpus, &affinity);
    return BERTH_OK;
}

static void read_host_name(berth_machine *machine)
{
    struct utsname host;

    if (machine->origin == ORIGIN_LIVE && uname(&host) == 0 && word_is_name(host.nodename))
        machine->name = arena_string(&machine->arena, host.nodename);
    if (!machine->name)
        machine->name = "unnamed";
}

static void read_identity(const struct topology *topology)
{
    berth_machine *machine = topology->builder->machine;
    hwloc_obj_t root = hwloc_get_root_obj(topology->hwloc);
    const char *name = topology_info(topology, root, "HostName");

    if (name)
        machine->name = name;
    read_host_name(machine);
    machine->arch = topology_info(topology, root, "Architecture");
}

static berth_status read_topology(struct topology *topology, const struct strbuf *xml, berth_error *error)
{
    berth_machine *machine = topology->builder->machine;

    if (!xml)
        TRY(apply_environment(topology, error));
    TRY(load(topology, xml, error));
    read_identity(topology);
    TRY(topology_read_nodes(topology, error));
    topology_ids(hwloc_topology_get_allowed_cpuset(topology->hwloc), &machine->allowed_cpus);
    topology_ids(hwloc_topology_get_allowed_nodeset(topology->hwloc), &topology->builder->allowed_nodes);
    idset_intersect(&machine->allowed_cpus, &machine->cpus);
    if (machine->origin == ORIGIN_LIVE)
        TRY(narrow_to_caller(topology->builder, error));
    return topology_read_devices(topology, error);
}

berth_status builder_from_hwloc(struct machine_builder *builder, const struct strbuf *xml, const char *sysfs,
                                berth_error *error)
{
    CLEANUP(hwloc_topology_destroyp) hwloc_topology_t hwloc = NULL;
    struct cache_key key = xml || sysfs ? (struct cache_key){""} : cache_key_now();
    berth_machine *machine = builder->machine;

    if (*key.text && process_id_list(getpid(), "Mems_allowed_list", &builder->allowed_nodes) &&
        cache_load(&key, builder)) {
        machine->source = LIVE_SOURCE;
        machine->allowed_cpus = machine->cpus;
        read_host_name(machine);
        return narrow_to_caller(builder, error);
    }

    if (hwloc_topology_init(&hwloc) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot start hwloc");
    TRY(read_topology(&(struct topology){.hwloc = hwloc, .builder = builder, .sysfs = sysfs}, xml, error));
    cache_save(&key, builder);
    return BERTH_OK;
}
