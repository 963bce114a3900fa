/* The public calls that read a machine. */
#include "model/machine/machine.h"

size_t berth_machine_hosts(const berth_machine *machine)
{
    return (size_t)MAX(machine->host_count, 1);
}

const berth_machine *berth_machine_host(const berth_machine *machine, size_t host)
{
    if (host >= berth_machine_hosts(machine))
        return NULL;
    return machine->host_count ? machine->hosts[host] : machine;
}

size_t berth_machine_cpus(const berth_machine *machine, int *cpus, size_t room)
{
    return idset_to_array(&machine->cpus, cpus, room);
}

size_t berth_machine_allowed_cpus(const berth_machine *machine, int *cpus, size_t room)
{
    return idset_to_array(&machine->allowed_cpus, cpus, room);
}

size_t berth_machine_reserved_cpus(const berth_machine *machine, int *cpus, size_t room)
{
    return idset_to_array(&machine->reserved_cpus, cpus, room);
}

/* ---- Nodes ---- */

size_t berth_machine_nodes(const berth_machine *machine, int *nodes, size_t room)
{
    for (size_t i = 0; i < MIN((size_t)machine->node_count, room); i++)
        nodes[i] = machine->nodes[i].id;
    return (size_t)machine->node_count;
}

size_t berth_machine_page_sizes(const berth_machine *machine, uint64_t *sizes, size_t room)
{
    size_t count = (size_t)MAX(machine->pool_count - 1, 0);

    for (size_t i = 0; i < MIN(count, room); i++)
        sizes[i] = (uint64_t)machine->page_size[ORDINARY + 1 + i];
    return count;
}

size_t berth_machine_node_cpus(const berth_machine *machine, int node, int *cpus, size_t room)
{
    int index = machine_find_node(machine, node);
    struct idset set = {0};

    if (index != NONE)
        machine_node_cpus(machine, index, &set);
    return idset_to_array(&set, cpus, room);
}

const char *berth_machine_node_kind(const berth_machine *machine, int node)
{
    int index = machine_find_node(machine, node);

    return index == NONE ? NULL : memory_kind_names[machine->nodes[index].kind];
}

static uint64_t pool_bytes(const berth_machine *machine, int node_id, uint64_t page_size, bool installed)
{
    int index = machine_find_node(machine, node_id);
    int pool = machine_find_pool(machine, (int64_t)page_size);

    if (index == NONE || pool == NONE)
        return 0;
    const struct node *node = &machine->nodes[index];
    return (uint64_t)((installed ? node->installed : node->capacity)[pool] * machine->page_size[pool]);
}

uint64_t berth_machine_node_memory(const berth_machine *machine, int node, uint64_t page_size)
{
    return pool_bytes(machine, node, page_size, true);
}

uint64_t berth_machine_node_capacity(const berth_machine *machine, int node, uint64_t page_size)
{
    return pool_bytes(machine, node, page_size, false);
}

int berth_machine_distance(const berth_machine *machine, int from_node, int to_node)
{
    int from = machine_find_node(machine, from_node);
    int to = machine_find_node(machine, to_node);

    return from == NONE || to == NONE ? NONE : machine_distance(machine, from, to);
}

/* ---- Cores ---- */

size_t berth_machine_cores(const berth_machine *machine)
{
    return (size_t)machine->core_count;
}

static const struct core *core_at(const berth_machine *machine, size_t core)
{
    return core < berth_machine_cores(machine) ? &machine->cores[core] : NULL;
}

size_t berth_machine_core_cpus(const berth_machine *machine, size_t core, int *cpus, size_t room)
{
    struct idset set = {0};

    if (core_at(machine, core))
        core_add_cpus(core_at(machine, core), &set);
    return idset_to_array(&set, cpus, room);
}

int berth_machine_core_node(const berth_machine *machine, size_t core)
{
    return core_at(machine, core) ? machine->nodes[machine->cores[core].node].id : NONE;
}

int berth_machine_core_socket(const berth_machine *machine, size_t core)
{
    return core_at(machine, core) ? machine->socket_ids[machine->cores[core].socket] : NONE;
}

int berth_machine_core_l3(const berth_machine *machine, size_t core)
{
    return core_at(machine, core) ? machine->cores[core].l3 : NONE;
}

const char *berth_machine_core_kind(const berth_machine *machine, size_t core)
{
    return core_at(machine, core) ? core_kind_names[machine->cores[core].kind] : NULL;
}

/* ---- Devices ---- */

size_t berth_machine_devices(const berth_machine *machine)
{
    return (size_t)machine->device_count;
}

/* One with no names, past the last. */
static const struct device *device_at(const berth_machine *machine, size_t device)
{
    static const struct device none;

    return device < berth_machine_devices(machine) ? &machine->devices[device] : &none;
}

const char *berth_machine_device_name(const berth_machine *machine, size_t device)
{
    return device_at(machine, device)->name;
}

const char *berth_machine_device_kind(const berth_machine *machine, size_t device)
{
    return device < berth_machine_devices(machine) ? machine->kinds.item[machine->devices[device].kind]
                                                   : NULL;
}

const char *berth_machine_device_pci(const berth_machine *machine, size_t device)
{
    return device_at(machine, device)->pci;
}

const char *berth_machine_device_uuid(const berth_machine *machine, size_t device)
{
    return device_at(machine, device)->uuid;
}

const char *berth_machine_device_parent(const berth_machine *machine, size_t device)
{
    return device_at(machine, device)->parent;
}

const char *berth_machine_device_model(const berth_machine *machine, size_t device)
{
    return device_at(machine, device)->model;
}

uint64_t berth_machine_device_memory(const berth_machine *machine, size_t device)
{
    return (uint64_t)device_at(machine, device)->memory;
}

size_t berth_machine_device_nodes(const berth_machine *machine, size_t device, int *nodes, size_t room)
{
    if (device >= berth_machine_devices(machine))
        return 0;
    const struct locality *locality = machine_locality(machine, (int)device);
    return locality->known ? idset_to_array(&locality->nodes, nodes, room) : 0;
}
