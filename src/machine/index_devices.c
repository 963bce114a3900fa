/* Moves a draft's devices into the machine, with their localities, fabrics and links. */
#include <limits.h>

#include "machine/draft.h"

enum { MAX_LINKED_GPUS = 1024 };

static bool measure(berth_machine *machine, struct locality *locality)
{
    bool *local = arena_array(&machine->arena, bool, machine->node_count);
    int *distance = arena_array(&machine->arena, int, machine->node_count);

    if (!local || !distance)
        return false;
    for (int node = 0; node < machine->node_count; node++)
        distance[node] = INT_MAX;
    for (int own = 0; own < machine->node_count; own++) {
        local[own] = idset_has(&locality->nodes, machine->nodes[own].id);
        for (int node = 0; node < machine->node_count && local[own]; node++)
            distance[node] = MIN(distance[node], machine_distance(machine, node, own));
    }
    locality->local = local;
    locality->distance = distance;
    return true;
}

static int find_locality(berth_machine *machine, const struct idset *nodes)
{
    struct locality locality = {.known = nodes != NULL};

    if (nodes)
        locality.nodes = *nodes;
    for (int node = 0; node < machine->node_count && !nodes; node++)
        idset_add(&locality.nodes, machine->nodes[node].id);
    for (int i = machine->locality_count - 1; i >= 0; i--)
        if (machine->localities[i].known == locality.known &&
            idset_equal(&machine->localities[i].nodes, &locality.nodes))
            return i;
    machine->localities =
        arena_grow(&machine->arena, machine->localities, machine->locality_count, sizeof locality);
    if (!machine->localities || !measure(machine, &locality))
        return NONE;
    machine->localities[machine->locality_count] = locality;
    return machine->locality_count++;
}

/* Readers number fabrics as they like; here they become 0, 1, 2 and so on. */
static int find_fabric(berth_machine *machine, int *keys, int key)
{
    for (int fabric = machine->fabric_count - 1; fabric >= 0; fabric--)
        if (keys[fabric] == key)
            return fabric;
    keys[machine->fabric_count] = key;
    return machine->fabric_count++;
}

static berth_status index_links(const struct draft *draft, berth_error *error)
{
    berth_machine *machine = draft->machine;
    int count = machine->gpu_count;

    if (count > MAX_LINKED_GPUS)
        return fail(error, BERTH_INVALID, "%s: a machine with links has at most %d GPUs", machine->source,
                    MAX_LINKED_GPUS);
    machine->gpu_links = arena_alloc(&machine->arena, (size_t)count * (size_t)count, sizeof(int));
    if (!machine->gpu_links)
        return fail_memory(error);
    for (int i = 0; i < draft->link_count; i++) {
        const struct draft_link *link = &draft->links[i];
        int one = draft->devices[link->one].device.gpu;
        int other = draft->devices[link->other].device.gpu;

        if (one != NONE && other != NONE)
            machine->gpu_links[one * count + other] = machine->gpu_links[other * count + one] =
                link->bandwidth;
    }
    return BERTH_OK;
}

berth_status draft_index_devices(struct draft *draft, berth_error *error)
{
    berth_machine *machine = draft->machine;
    int *fabric_keys = arena_array(&draft->arena, int, draft->device_count);

    machine->devices = arena_array(&machine->arena, struct device, draft->device_count);
    if (!machine->devices || !fabric_keys)
        return fail_memory(error);
    for (int i = 0; i < draft->device_count; i++) {
        struct device *device = &draft->devices[i].device;

        if (device->kind == NONE)
            continue;
        device->locality = find_locality(machine, draft->devices[i].nodes);
        if (device->locality == NONE)
            return fail_memory(error);
        device->fabric = find_fabric(machine, fabric_keys, device->fabric);
        device->gpu = device->kind == KIND_GPU || draft->devices[i].renamed_gpu ? machine->gpu_count++ : NONE;
        for (int node = 0; node < machine->node_count && device->gpu != NONE; node++)
            machine->nodes[node].gpus += machine->localities[device->locality].local[node];
        machine->devices[machine->device_count++] = *device;
    }
    return draft->link_count ? index_links(draft, error) : BERTH_OK;
}
