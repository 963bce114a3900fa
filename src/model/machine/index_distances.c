/* Works out how nodes relate: to sockets and caches, and to each other. */
#include <limits.h>

#include "model/machine/builder.h"

enum { LOCAL_DISTANCE = 10, SOCKET_DISTANCE = 12, REMOTE_DISTANCE = 21 };

static const struct builder_node *as_found(const struct machine_builder *builder, int node)
{
    return &builder->nodes[builder_find_node(builder, builder->machine->nodes[node].id)];
}

static void place_in_sockets(const struct machine_builder *builder)
{
    berth_machine *machine = builder->machine;

    for (int i = 0; i < machine->core_count; i++) {
        const struct core *core = &machine->cores[i];

        machine->in_socket[core->node * machine->socket_count + core->socket] = true;
        if (core->l3 != NONE)
            machine->in_l3[core->node * machine->l3_count + core->l3] = true;
    }
    for (int node = 0; node < machine->node_count; node++) {
        int stated = machine_find_socket(machine, as_found(builder, node)->socket_id);

        if (!machine->nodes[node].core_count && stated != NONE)
            machine->in_socket[node * machine->socket_count + stated] = true;
    }
}

static bool lies_near(const struct builder_node *found, int id)
{
    return found->near && idset_has(found->near, id);
}

static void set_default_distances(const struct machine_builder *builder, int from)
{
    const berth_machine *machine = builder->machine;
    const struct builder_node *found = as_found(builder, from);
    int count = machine->node_count;
    int *row = &machine->distances[(ptrdiff_t)from * count];

    for (int socket = 0; socket < machine->socket_count; socket++)
        for (int to = 0; to < count && machine_in_socket(machine, from, socket); to++)
            if (machine_in_socket(machine, to, socket))
                row[to] = SOCKET_DISTANCE;
    for (int to = 0; to < count; to++) {
        if (lies_near(found, machine->nodes[to].id))
            row[to] = machine->distances[to * count + from] = SOCKET_DISTANCE;
        else if (!row[to])
            row[to] = REMOTE_DISTANCE;
    }
    row[from] = LOCAL_DISTANCE;
}

static void set_stated_distances(const struct machine_builder *builder)
{
    const berth_machine *machine = builder->machine;
    int count = machine->node_count;

    for (int i = 0; i < count; i++) {
        int *row = &machine->distances[(ptrdiff_t)machine_find_node(machine, builder->nodes[i].id) * count];

        for (int j = 0; j < count; j++)
            if (builder->distances[i * count + j])
                row[machine_find_node(machine, builder->nodes[j].id)] = builder->distances[i * count + j];
    }
}

static void attach_memory_node(const struct machine_builder *builder, int source)
{
    const berth_machine *machine = builder->machine;
    const struct builder_node *found = as_found(builder, source);
    int nearest = INT_MAX;

    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count)
            nearest = MIN(nearest, machine_distance(machine, node, source));
    for (int node = 0; node < machine->node_count; node++) {
        bool near = found->near ? lies_near(found, machine->nodes[node].id)
                                : machine_distance(machine, node, source) == nearest;
        if (!near || !machine->nodes[node].core_count)
            continue;
        machine->serves[source * machine->node_count + node] = true;
        for (int i = 0; i < machine->nodes[node].core_count; i++) {
            const struct core *core = &machine->cores[machine->nodes[node].first_core + i];

            if (found->socket_id == NONE)
                machine->in_socket[source * machine->socket_count + core->socket] = true;
            if (core->l3 != NONE)
                machine->in_l3[source * machine->l3_count + core->l3] = true;
        }
    }
}

static int only_socket(const berth_machine *machine, int node)
{
    int only = NONE;

    for (int socket = 0; socket < machine->socket_count; socket++) {
        if (machine_in_socket(machine, node, socket)) {
            if (only != NONE)
                return NONE;
            only = socket;
        }
    }
    return only;
}

static bool have_same_distances(const berth_machine *machine, int one, int other)
{
    if (machine_distance(machine, one, one) != machine_distance(machine, other, other) ||
        machine_distance(machine, one, other) != machine_distance(machine, other, one))
        return false;
    for (int third = 0; third < machine->node_count; third++)
        if (third != one && third != other &&
            (machine_distance(machine, one, third) != machine_distance(machine, other, third) ||
             machine_distance(machine, third, one) != machine_distance(machine, third, other)))
            return false;
    return true;
}

static void sort_neighbours(const berth_machine *machine, int node)
{
    int *row = &machine->neighbours[(ptrdiff_t)node * machine->node_count];

    /* Each entry holds the distance and the node, so one sort orders by both. */
    for (int other = 0; other < machine->node_count; other++)
        row[other] = machine_round_trip(machine, node, other) * MAX_NODES + other;
    sort_ascending(row, machine->node_count);
    for (int i = 0; i < machine->node_count; i++)
        row[i] %= MAX_NODES;
}

berth_status builder_index_distances(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;
    size_t count = (size_t)machine->node_count;

    machine->distances = arena_alloc(&machine->arena, count * count, sizeof(int));
    machine->neighbours = arena_alloc(&machine->arena, count * count, sizeof(int));
    machine->serves = arena_alloc(&machine->arena, count * count, sizeof(bool));
    machine->in_socket = arena_alloc(&machine->arena, count * (size_t)machine->socket_count, sizeof(bool));
    machine->in_l3 = arena_alloc(&machine->arena, count * (size_t)machine->l3_count, sizeof(bool));
    if (machine->arena.failed)
        return fail_memory(error);
    place_in_sockets(builder);
    for (int node = 0; node < machine->node_count; node++)
        set_default_distances(builder, node);
    if (builder->distances)
        set_stated_distances(builder);
    for (int node = 0; node < machine->node_count; node++) {
        int first_alike = 0;

        if (machine->nodes[node].core_count)
            machine->serves[node * machine->node_count + node] = true;
        else
            attach_memory_node(builder, node);
        while (first_alike < node && !(machine->nodes[first_alike].distance_class == first_alike &&
                                       have_same_distances(machine, first_alike, node)))
            first_alike++;
        machine->nodes[node].distance_class = first_alike;
        machine->nodes[node].socket = only_socket(machine, node);
        sort_neighbours(machine, node);
    }
    return BERTH_OK;
}
