#include "model/machine/builder.h"

#include <stdio.h>
#include <string.h>

struct builder_node *builder_add_node(struct machine_builder *builder, int id)
{
    struct builder_node *nodes =
        arena_grow(&builder->arena, builder->nodes, builder->node_count, sizeof *nodes);

    if (!nodes)
        return NULL;
    builder->nodes = nodes;
    nodes[builder->node_count] = (struct builder_node){.id = id, .socket_id = NONE, .kind = MEMORY_OTHER};
    return &nodes[builder->node_count++];
}

static struct builder_core *add_core(struct machine_builder *builder, const int *cpus, int count)
{
    struct builder_core *cores =
        arena_grow(&builder->arena, builder->cores, builder->core_count, sizeof *cores);

    if (!cores || !cpus)
        return NULL;
    for (int i = 0; i < count; i++)
        idset_add(&builder->machine->cpus, cpus[i]);
    builder->cores = cores;
    cores[builder->core_count] = (struct builder_core){.cpus = cpus, .cpu_count = count, .l3 = NONE};
    return &cores[builder->core_count++];
}

struct builder_core *builder_add_core(struct machine_builder *builder, const struct idset *cpus)
{
    int count = idset_count(cpus);
    int *ids = arena_array(&builder->machine->arena, int, count);

    for (int i = 0; ids && i < count; i++)
        ids[i] = idset_next(cpus, i ? ids[i - 1] + 1 : 0);
    return add_core(builder, ids, count);
}

struct builder_core *builder_add_numbered_core(struct machine_builder *builder, int first_cpu, int count)
{
    int *ids = arena_array(&builder->machine->arena, int, count);

    for (int i = 0; ids && i < count; i++)
        ids[i] = first_cpu + i;
    return add_core(builder, ids, count);
}

struct builder_device *builder_add_device(struct machine_builder *builder)
{
    struct builder_device *devices =
        arena_grow(&builder->arena, builder->devices, builder->device_count, sizeof *devices);

    if (!devices)
        return NULL;
    builder->devices = devices;
    devices[builder->device_count] = (struct builder_device){
        .device = {.kind = NONE, .vendor = NONE, .inner_switch = NONE, .gpu = NONE},
        .product = NONE,
        .class_code = NONE,
    };
    return &devices[builder->device_count++];
}

void builder_add_link(struct machine_builder *builder, int one, int other, int bandwidth)
{
    struct builder_link *links =
        arena_grow(&builder->arena, builder->links, builder->link_count, sizeof *links);

    if (links) {
        builder->links = links;
        links[builder->link_count++] = (struct builder_link){one, other, bandwidth};
    }
}

int builder_find_node(const struct machine_builder *builder, int id)
{
    for (int i = 0; i < builder->node_count; i++)
        if (builder->nodes[i].id == id)
            return i;
    return NONE;
}

static void note_name(struct machine_builder *builder, const char *name)
{
    int *device = name ? lookup_add(&builder->arena, &builder->device_names, name) : NULL;

    if (device && *device == NONE)
        *device = builder->named_count;
}

static void note_names(struct machine_builder *builder, const struct device *device)
{
    const char *address = word_lower(arena_string(&builder->arena, device->pci));

    note_name(builder, device->name);
    note_name(builder, device->uuid);
    note_name(builder, address);
    note_name(builder, address ? pci_without_domain(address) : NULL);
    for (int i = 0; i < device->aliases.count; i++)
        note_name(builder, device->aliases.item[i]);
}

int builder_find_device(struct machine_builder *builder, const char *name)
{
    char lower[MAX_NAME_LENGTH + 1];

    for (; builder->named_count < builder->device_count && builder->devices[builder->named_count].device.name;
         builder->named_count++)
        note_names(builder, &builder->devices[builder->named_count].device);
    int exact = lookup_find(&builder->device_names, name);
    snprintf(lower, sizeof lower, "%s", name);
    int addressed = lookup_find(&builder->device_names, word_lower(lower));
    if (addressed == NONE || !device_is_called(&builder->devices[addressed].device, name))
        return exact;
    return exact == NONE ? addressed : MIN(exact, addressed);
}

void builder_subtract_huge_pages(struct builder_node *node)
{
    for (int i = 0; i < node->huge_count; i++)
        node->bytes = MAX(node->bytes - node->huge[i].page_size * node->huge[i].count, 0);
}

void builder_clear(struct machine_builder *builder)
{
    builder->node_count = builder->core_count = builder->device_count = builder->link_count = 0;
    builder->device_names = (struct lookup){0};
    builder->named_count = 0;
    builder->distances = NULL;
    builder->machine->cpus = (struct idset){0};
    builder->machine->l3_count = 0;
}
