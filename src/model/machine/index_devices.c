/* Moves a builder's devices into the machine, with their localities, fabrics and links. */
#include <limits.h>

#include "model/machine/builder.h"

enum { MAX_LINKED_GPUS = 1024, MAX_LOCALITIES = 2048 };

static bool measure(berth_machine *machine, struct locality *locality)
{
    bool *local = arena_array(&machine->arena, bool, machine->node_count);
    int *distance = arena_array(&machine->arena, int, machine->node_count);
    int own[MAX_NODES];
    int count = 0;

    if (!local || !distance)
        return false;
    for (int node = 0; node < machine->node_count; node++) {
        local[node] = idset_has(&locality->nodes, machine->nodes[node].id);
        if (local[node])
            own[count++] = node;
    }
    for (int node = 0; node < machine->node_count; node++) {
        int nearest = INT_MAX;

        for (int i = 0; i < count; i++)
            nearest = MIN(nearest, machine_distance(machine, node, own[i]));
        distance[node] = nearest;
    }
    locality->local = local;
    locality->distance = distance;
    return true;
}

static berth_status add_locality(berth_machine *machine, const struct idset *nodes, berth_error *error)
{
    struct locality locality = {.known = nodes != NULL};

    if (machine->locality_count == MAX_LOCALITIES)
        return fail(error, BERTH_INVALID,
                    "%s: a machine's devices are local to at most %d different sets of nodes",
                    machine->source, MAX_LOCALITIES);
    if (nodes)
        locality.nodes = *nodes;
    for (int node = 0; node < machine->node_count && !nodes; node++)
        idset_add(&locality.nodes, machine->nodes[node].id);
    machine->localities =
        arena_grow(&machine->arena, machine->localities, machine->locality_count, sizeof locality);
    if (!machine->localities)
        return fail_memory(error);
    machine->localities[machine->locality_count++] = locality;
    return BERTH_OK;
}

/* Readers number fabrics as they like. Here those, and the localities, become 0, 1, 2 and so on. */
static berth_status number_devices(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;
    size_t set_size = (size_t)(machine->nodes[machine->node_count - 1].id / 64 + 1) * sizeof(uint64_t);
    struct lookup localities = {0};
    struct lookup fabrics = {0};

    for (int i = 0; i < builder->device_count; i++) {
        struct builder_device *found = &builder->devices[i];

        if (found->device.kind == NONE)
            continue;
        int *locality = found->nodes ? lookup_add_bytes(&builder->arena, &localities, found->nodes, set_size)
                                     : lookup_add(&builder->arena, &localities, "");
        int *fabric = lookup_add_bytes(&builder->arena, &fabrics, &found->device.fabric, sizeof(int));
        if (!locality || !fabric)
            return fail_memory(error);
        if (*locality == NONE) {
            *locality = machine->locality_count;
            TRY(add_locality(machine, found->nodes, error));
        }
        if (*fabric == NONE)
            *fabric = machine->fabric_count++;
        if (found->device.kind == KIND_GPU || found->renamed_gpu)
            found->device.gpu = machine->gpu_count++;
        struct device *device = &machine->devices[machine->device_count++];
        *device = found->device;
        device->locality = *locality;
        device->fabric = *fabric;
    }
    return BERTH_OK;
}

static berth_status index_links(const struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;
    int count = machine->gpu_count;

    if (count > MAX_LINKED_GPUS)
        return fail(error, BERTH_INVALID, "%s: a machine with links has at most %d GPUs", machine->source,
                    MAX_LINKED_GPUS);
    machine->gpu_links = arena_alloc(&machine->arena, (size_t)count * (size_t)count, sizeof(int));
    if (!machine->gpu_links)
        return fail_memory(error);
    for (int i = 0; i < builder->link_count; i++) {
        const struct builder_link *link = &builder->links[i];
        int one = builder->devices[link->one].device.gpu;
        int other = builder->devices[link->other].device.gpu;

        if (one != NONE && other != NONE)
            machine->gpu_links[one * count + other] = machine->gpu_links[other * count + one] =
                link->bandwidth;
    }
    return BERTH_OK;
}

berth_status builder_index_devices(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;

    machine->devices = arena_array(&machine->arena, struct device, builder->device_count);
    if (!machine->devices)
        return fail_memory(error);
    TRY(number_devices(builder, error));
    for (int i = 0; i < machine->locality_count; i++)
        if (!measure(machine, &machine->localities[i]))
            return fail_memory(error);
    for (int i = 0; i < machine->device_count; i++)
        for (int node = 0; node < machine->node_count && machine->devices[i].gpu != NONE; node++)
            machine->nodes[node].gpus += machine_locality(machine, i)->local[node];
    return builder->link_count ? index_links(builder, error) : BERTH_OK;
}
