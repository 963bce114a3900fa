/* The machine, what is free on it and who holds the rest, for programs. */
#include "report/report.h"
#include "util/doc/json.h"

struct topology_report {
    const berth_machine *machine;
    const berth_snapshot *snapshot;
    struct holders holders;
    struct idset free_cpus;
};

static json_t *holder_name(const struct topology_report *report, int holder)
{
    return holder == NONE ? json_null() : json_string(report->snapshot->grants[holder].name);
}

static json_t *core_to_json(const struct topology_report *report, const struct core *core)
{
    json_t *json = json_object();
    json_t *holders = json_array();
    struct idset cpus = {0};

    core_add_cpus(core, &cpus);
    for (int i = 0; i < core->cpu_count; i++)
        json_push(&holders, holder_name(report, report->holders.of_cpu[core->cpus[i]]));
    json_put(&json, "cpus", json_id_list(&cpus));
    json_put(&json, "socket", json_integer(report->machine->socket_ids[core->socket]));
    json_put(&json, "l3", core->l3 == NONE ? json_null() : json_integer(core->l3));
    json_put(&json, "kind", json_string(core_kind_names[core->kind]));
    json_put(&json, "holders", holders);
    return json;
}

static json_t *pool_to_json(const struct topology_report *report, int node, int pool)
{
    const struct node *hardware = &report->machine->nodes[node];
    json_int_t unit = pool == ORDINARY ? BASE_PAGE : 1;

    return json_pack("{sIsIsI}", "total", unit * hardware->installed[pool], "grantable",
                     unit * hardware->capacity[pool], "free",
                     unit * usage_free_pages(report->snapshot->usage, node, pool));
}

static json_t *node_to_json(const struct topology_report *report, int node)
{
    const berth_machine *machine = report->machine;
    const struct node *hardware = &machine->nodes[node];
    json_t *json = json_object();
    json_t *cores = json_array();
    json_t *huge = json_object();
    struct idset sockets = node_sockets(machine, node);
    struct idset cpus;

    for (int i = 0; i < hardware->core_count; i++)
        json_push(&cores, core_to_json(report, &machine->cores[hardware->first_core + i]));
    for (int pool = ORDINARY + 1; pool < machine->pool_count; pool++)
        json_put(&huge, size_exact(machine->page_size[pool]).text, pool_to_json(report, node, pool));
    machine_node_cpus(machine, node, &cpus);
    json_put(&json, "id", json_integer(hardware->id));
    json_put(&json, "kind", json_string(memory_kind_names[hardware->kind]));
    json_put(&json, "sockets", json_id_array(&sockets));
    json_put(&json, "cpus", json_id_list(&cpus));
    idset_intersect(&cpus, &report->free_cpus);
    json_put(&json, "free_cpus", json_id_list(&cpus));
    json_put(&json, "memory", pool_to_json(report, node, ORDINARY));
    json_put(&json, "hugepages", huge);
    json_put(&json, "cores", cores);
    return json;
}

static json_t *device_to_json(const struct topology_report *report, int index)
{
    const berth_machine *machine = report->machine;
    const struct device *device = &machine->devices[index];
    const struct locality *locality = machine_locality(machine, index);
    json_t *json = json_object();
    json_t *links = json_array();

    for (int other = 0; other < machine->device_count && device->gpu != NONE; other++)
        if (machine_link(machine, index, other))
            json_push(&links, json_string(machine->devices[other].name));
    json_put(&json, "name", json_string(device->name));
    json_put(&json, "kind", json_string(machine->kinds.item[device->kind]));
    json_put(&json, "pci", json_string_or_null(device->pci));
    json_put(&json, "uuid", json_string_or_null(device->uuid));
    json_put(&json, "model", json_string_or_null(device->model));
    json_put(&json, "memory", device->memory ? json_integer(device->memory) : json_null());
    if (device->has_mig)
        json_put(&json, "mig", json_true());
    json_put(&json, "parent", json_string_or_null(device->parent));
    json_put(&json, "aliases", json_strings(&device->aliases));
    json_put(&json, "numa", locality->known ? json_id_array(&locality->nodes) : json_null());
    json_put(&json, "switch", device->inner_switch == NONE ? json_null() : json_integer(device->fabric));
    json_put(&json, "links", links);
    json_put(&json, "free", json_boolean(usage_device_is_free(report->snapshot->usage, index)));
    json_put(&json, "holder", holder_name(report, report->holders.of_device[index]));
    return json;
}

static json_t *drained_to_json(const berth_machine *machine, const struct drains *drains)
{
    json_t *json = json_object();
    json_t *nodes = json_array();
    struct idset cpus = machine->cpus;

    idset_intersect(&cpus, &drains->cpus);
    for (int node = 0; node < machine->node_count; node++)
        if (idset_has(&drains->nodes, machine->nodes[node].id))
            json_push(&nodes, json_integer(machine->nodes[node].id));
    json_put(&json, "cpus", json_id_list(&cpus));
    json_put(&json, "numa", nodes);
    json_put(&json, "devices", json_strings(&drains->devices));
    return json;
}

static void put_hardware(json_t **json, const struct topology_report *report)
{
    const berth_machine *machine = report->machine;
    json_t *nodes = json_array();
    json_t *distances = json_array();
    json_t *devices = json_array();
    json_t *groups = json_object();

    for (int node = 0; node < machine->node_count; node++) {
        json_t *row = json_array();

        for (int other = 0; other < machine->node_count; other++)
            json_push(&row, json_integer(machine_distance(machine, node, other)));
        json_push(&distances, row);
        json_push(&nodes, node_to_json(report, node));
    }
    for (int i = 0; i < machine->device_count; i++)
        json_push(&devices, device_to_json(report, i));
    for (int i = 0; i < machine->groups.count; i++)
        json_put(&groups, machine->groups.item[i].name, json_id_array(&machine->groups.item[i].nodes));
    json_put(json, "numa", nodes);
    json_put(json, "distances", distances);
    json_put(json, "devices", devices);
    json_put(json, "groups", groups);
}

json_t *topology_to_json(const berth_snapshot *snapshot)
{
    static const char *const scopes[] = {
        [LEDGER_CHOSEN] = "chosen", [LEDGER_HOST] = "host", [LEDGER_USER] = "user"};
    const berth_machine *machine = snapshot->machine;
    struct topology_report report = {
        .machine = machine, .snapshot = snapshot, .free_cpus = machine->allowed_cpus};
    CLEANUP(arena_free) struct arena arena = {0};
    struct idset blocked;
    berth_error dir;
    json_t *json = holders_find(snapshot, &arena, &report.holders) ? json_object() : NULL;

    usage_blocked_cpus(snapshot->usage, &blocked);
    idset_subtract(&report.free_cpus, &blocked);
    error_write(&dir, "%s", snapshot->place.folder);
    json_put(&json, "name", json_string(machine->name));
    json_put(&json, "live", json_boolean(machine->origin == ORIGIN_LIVE));
    json_put(&json, "arch", json_string_or_null(machine->arch));
    json_put(&json, "ledger",
             json_pack("{ssss}", "folder", dir.message, "scope", scopes[snapshot->place.scope]));
    json_put(&json, "cpus", json_id_list(&machine->cpus));
    json_put(&json, "allowed_cpus", json_id_list(&machine->allowed_cpus));
    json_put(&json, "reserved_cpus", json_id_list(&machine->reserved_cpus));
    json_put(&json, "free_cpus", json_id_list(&report.free_cpus));
    if (json)
        put_hardware(&json, &report);
    json_put(&json, "partitions", json_strings(&machine->partitions));
    json_put(&json, "properties", json_strings(&machine->properties));
    json_put(&json, "drained", drained_to_json(machine, snapshot->usage->drains));
    json_put(&json, "warnings", json_strings(&snapshot->warnings));
    return json;
}
