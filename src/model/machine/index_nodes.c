/* Orders a builder's nodes, sockets and cores, and counts each node's pools. */
#include <stdlib.h>
#include <string.h>

#include "model/machine/builder.h"

static int by_id(const void *left, const void *right)
{
    return compare(((const struct node *)left)->id, ((const struct node *)right)->id);
}

static int by_position(const void *one, const void *other)
{
    const struct core *left = one;
    const struct core *right = other;

    if (left->node != right->node)
        return compare(left->node, right->node);
    if (left->socket != right->socket)
        return compare(left->socket, right->socket);
    return left->l3 != right->l3 ? compare(left->l3, right->l3) : compare(left->cpus[0], right->cpus[0]);
}

static berth_status add_pool(berth_machine *machine, int64_t page_size, berth_error *error)
{
    int pool = machine->pool_count;

    if (machine_find_pool(machine, page_size) != NONE)
        return BERTH_OK;
    if (pool == MAX_POOLS)
        return fail(error, BERTH_INVALID, "%s: more than %d sizes of huge page", machine->source,
                    MAX_POOLS - 1);
    for (; machine->page_size[pool - 1] > page_size; pool--)
        machine->page_size[pool] = machine->page_size[pool - 1];
    machine->page_size[pool] = page_size;
    machine->pool_count++;
    return BERTH_OK;
}

static berth_status index_pools(const struct machine_builder *builder, berth_error *error)
{
    builder->machine->pool_count = 1;
    builder->machine->page_size[ORDINARY] = BASE_PAGE;
    for (int i = 0; i < builder->node_count; i++)
        for (int j = 0; j < builder->nodes[i].huge_count; j++)
            TRY(add_pool(builder->machine, builder->nodes[i].huge[j].page_size, error));
    return BERTH_OK;
}

/* The kernel's own structures grow with memory, and the rest of the system needs some too. */
static int64_t live_reserve(int64_t bytes)
{
    return MIN(bytes / 4, MIN(MAX(bytes / 20, 256 * MIB), 8 * GIB));
}

static void count_pools(const struct machine_builder *builder, const struct builder_node *found,
                        struct node *node)
{
    const berth_machine *machine = builder->machine;
    int64_t reserve = builder->reserve.memory;

    if (!builder->reserve.memory_origin && machine->origin == ORIGIN_LIVE)
        reserve = live_reserve(found->bytes);
    if (!node->core_count)
        reserve = 0; /* the system keeps out of such a node */
    node->installed[ORDINARY] = found->bytes / BASE_PAGE;
    for (int i = 0; i < found->huge_count; i++)
        node->installed[machine_find_pool(machine, found->huge[i].page_size)] = found->huge[i].count;
    if (!idset_has(&builder->allowed_nodes, node->id))
        return;
    memcpy(node->capacity, node->installed, sizeof node->capacity);
    node->capacity[ORDINARY] = MAX(found->bytes - reserve, 0) / BASE_PAGE;
    for (int pool = 0; pool < machine->pool_count; pool++)
        node->has_memory |= node->installed[pool] > 0;
}

static void index_sockets(const struct machine_builder *builder)
{
    berth_machine *machine = builder->machine;
    struct idset ids = {0};

    for (int i = 0; i < builder->core_count; i++)
        idset_add(&ids, builder->cores[i].socket_id);
    for (int i = 0; i < builder->node_count; i++)
        if (builder->nodes[i].socket_id != NONE)
            idset_add(&ids, builder->nodes[i].socket_id);
    machine->socket_ids = arena_array(&machine->arena, int, idset_count(&ids));
    if (!machine->socket_ids)
        return;
    idset_foreach (id, &ids)
        machine->socket_ids[machine->socket_count++] = id;
}

static void index_cores(const struct machine_builder *builder)
{
    berth_machine *machine = builder->machine;
    int slots = 0;

    for (int i = 0; i < builder->core_count; i++) {
        const struct builder_core *found = &builder->cores[i];
        struct core *core = &machine->cores[i];

        *core = (struct core){
            .cpus = found->cpus,
            .cpu_count = found->cpu_count,
            .node = machine_find_node(machine, found->node_id),
            .socket = machine_find_socket(machine, found->socket_id),
            .l3 = found->l3,
            .kind = found->kind,
        };
        for (int j = 0; j < core->cpu_count; j++)
            core->usable += idset_has(&machine->allowed_cpus, core->cpus[j]);
        core->slot = core->usable ? slots++ : NONE;
        machine->uneven |= core->usable && machine->threads && core->usable != machine->threads;
        machine->threads = MAX(machine->threads, core->usable);
    }
    machine->threads = MAX(machine->threads, 1);
    machine->core_count = builder->core_count;
    qsort(machine->cores, (size_t)machine->core_count, sizeof *machine->cores, by_position);
    for (int i = machine->core_count - 1; i >= 0; i--) {
        const struct core *core = &machine->cores[i];
        struct node *node = &machine->nodes[core->node];

        node->first_core = i;
        node->core_count++;
        for (int j = 0; j < core->cpu_count; j++)
            node->grantable_cpus += idset_has(&machine->allowed_cpus, core->cpus[j]) &&
                                    !idset_has(&machine->reserved_cpus, core->cpus[j]);
    }
}

berth_status builder_index_nodes(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;

    TRY(index_pools(builder, error));
    index_sockets(builder);
    machine->nodes = arena_array(&machine->arena, struct node, builder->node_count);
    machine->cores = arena_array(&machine->arena, struct core, builder->core_count);
    if (machine->arena.failed)
        return fail_memory(error);
    machine->node_count = builder->node_count;
    for (int i = 0; i < builder->node_count; i++)
        machine->nodes[i].id = builder->nodes[i].id;
    qsort(machine->nodes, (size_t)machine->node_count, sizeof *machine->nodes, by_id);
    index_cores(builder);
    for (int i = 0; i < builder->node_count; i++) {
        const struct builder_node *found = &builder->nodes[i];
        struct node *node = &machine->nodes[machine_find_node(machine, found->id)];

        if (node->core_count)
            node->kind = MEMORY_DRAM;
        else
            node->kind = found->kind == MEMORY_DRAM ? MEMORY_OTHER : found->kind;
        count_pools(builder, found, node);
    }
    return BERTH_OK;
}
