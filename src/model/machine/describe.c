/* A machine as a description that places alike, for a process on another host. */
#include "model/machine/machine.h"
#include "util/doc/json.h"

/*
 * A description has no cpuset. A core that is partly outside it gets smaller, and one wholly outside
 * is reserved.
 */
static void add_core(const berth_machine *machine, const struct core *core, struct idset *cpus)
{
    for (int i = 0; i < core->cpu_count; i++)
        if (!core->usable || idset_has(&machine->allowed_cpus, core->cpus[i]))
            idset_add(cpus, core->cpus[i]);
}

static void put_reserve(json_t **json, const berth_machine *machine)
{
    struct idset reserved = machine->reserved_cpus;

    idset_intersect(&reserved, &machine->allowed_cpus);
    for (int i = 0; i < machine->core_count; i++)
        if (!machine->cores[i].usable)
            core_add_cpus(&machine->cores[i], &reserved);
    if (!idset_is_empty(&reserved))
        json_put(json, "reserved", json_pack("{so}", "cpus", json_id_list(&reserved)));
}

static json_t *cores_to_json(const berth_machine *machine, const struct node *node)
{
    json_t *cores = json_array();

    for (int i = 0; i < node->core_count; i++) {
        struct idset cpus = {0};

        add_core(machine, &machine->cores[node->first_core + i], &cpus);
        json_push(&cores, json_id_list(&cpus));
    }
    return cores;
}

/* The memory is less its reserve. */
static json_t *node_to_json(const berth_machine *machine, int index)
{
    const struct node *node = &machine->nodes[index];
    json_t *json =
        json_pack("{sisI}", "id", node->id, "memory", (json_int_t)node->capacity[ORDINARY] * BASE_PAGE);
    json_t *huge = json_object();
    struct idset near = {0};

    for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++)
        if (node->capacity[pool])
            json_put(&huge, size_exact(machine->page_size[pool]).text, json_integer(node->capacity[pool]));
    json_put(&json, "hugepages", huge);
    if (node->core_count) {
        json_put(&json, "cores", cores_to_json(machine, node));
        return json;
    }
    for (int other = 0; other < machine->node_count; other++)
        if (other != index && machine_serves(machine, index, other))
            idset_add(&near, machine->nodes[other].id);
    json_put(&json, "kind", json_string(memory_kind_names[node->kind]));
    if (!idset_is_empty(&near))
        json_put(&json, "near", json_id_list(&near));
    return json;
}

/* Sockets keep their order, but not their numbers. */
static json_t *level_to_json(const berth_machine *machine, int count, bool of_sockets)
{
    json_t *sets = json_array();

    for (int index = 0; index < count; index++) {
        struct idset cpus = {0};

        for (int i = 0; i < machine->core_count; i++)
            if ((of_sockets ? machine->cores[i].socket : machine->cores[i].l3) == index)
                add_core(machine, &machine->cores[i], &cpus);
        if (!idset_is_empty(&cpus))
            json_push(&sets, json_id_list(&cpus));
    }
    return sets;
}

static void put_core_kinds(json_t **json, const berth_machine *machine)
{
    struct idset efficient = {0};

    for (int i = 0; i < machine->core_count; i++)
        if (machine->cores[i].kind == CORE_EFFICIENCY)
            add_core(machine, &machine->cores[i], &efficient);
    if (!idset_is_empty(&efficient))
        json_put(json, "core-kinds",
                 json_pack("{so}", core_kind_names[CORE_EFFICIENCY], json_id_list(&efficient)));
}

static json_t *distances_to_json(const berth_machine *machine)
{
    json_t *rows = json_array();

    for (int from = 0; from < machine->node_count; from++) {
        json_t *row = json_array();

        for (int to = 0; to < machine->node_count; to++)
            json_push(&row, json_integer(machine_distance(machine, from, to)));
        json_push(&rows, row);
    }
    return rows;
}

static json_t *device_to_json(const berth_machine *machine, int index)
{
    const struct device *device = &machine->devices[index];
    const struct locality *locality = machine_locality(machine, index);
    json_t *json =
        json_pack("{ssssss*ss*si}", "name", device->name, "kind", machine->kinds.item[device->kind], "pci",
                  device->pci, "parent", device->parent, "switch", device->fabric);

    if (locality->known)
        json_put(&json, "numa", json_id_list(&locality->nodes));
    if (device->model)
        json_put(&json, "model", json_string(device->model));
    if (device->memory)
        json_put(&json, "memory", json_string(size_exact(device->memory).text));
    if (device->has_mig)
        json_put(&json, "mig", json_true());
    if (device->has_minor)
        json_put(&json, "minor", json_integer(device->minor));
    if (device->aliases.count)
        json_put(&json, "aliases", json_strings(&device->aliases));
    return json;
}

static void put_devices(json_t **json, const berth_machine *machine, bool all_vfs)
{
    json_t *devices = json_array();
    json_t *resources = json_object();

    for (int i = 0; i < machine->device_count; i++) {
        bool in_pool = false;

        for (int j = 0; j < machine->resource_count && !in_pool; j++)
            in_pool = resource_has(machine, &machine->resources[j], i);
        if (in_pool || all_vfs || !machine->devices[i].parent)
            json_push(&devices, device_to_json(machine, i));
    }
    for (int i = 0; i < machine->resource_count; i++)
        json_put(&resources, machine->resources[i].name, json_string(machine->resources[i].selector));
    json_put(json, "devices", devices);
    json_put(json, "resources", resources);
}

json_t *machine_to_description(const berth_machine *machine, bool all_vfs)
{
    json_t *json = json_object();
    json_t *nodes = json_array();
    json_t *groups = json_object();

    for (int i = 0; i < machine->node_count; i++)
        json_push(&nodes, node_to_json(machine, i));
    for (int i = 0; i < machine->groups.count; i++) {
        struct idset present = {0};

        idset_foreach (id, &machine->groups.item[i].nodes)
            if (machine_find_node(machine, id) != NONE)
                idset_add(&present, id);
        if (!idset_is_empty(&present))
            json_put(&groups, machine->groups.item[i].name, json_id_list(&present));
    }
    json_put(&json, "numa", nodes);
    json_put(&json, "distances", distances_to_json(machine));
    json_put(&json, "sockets", level_to_json(machine, machine->socket_count, true));
    json_put(&json, "l3", level_to_json(machine, machine->l3_count, false));
    put_core_kinds(&json, machine);
    put_devices(&json, machine, all_vfs);
    json_put(&json, "groups", groups);
    put_reserve(&json, machine);
    return json;
}
