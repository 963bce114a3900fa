#include "model/machine/draft.h"

#include <stdio.h>
#include <string.h>

struct draft_node *draft_add_node(struct draft *draft, int id)
{
    struct draft_node *nodes = arena_grow(&draft->arena, draft->nodes, draft->node_count, sizeof *nodes);

    if (!nodes)
        return NULL;
    draft->nodes = nodes;
    nodes[draft->node_count] = (struct draft_node){.id = id, .socket_id = NONE, .kind = MEMORY_OTHER};
    return &nodes[draft->node_count++];
}

static struct draft_core *add_core(struct draft *draft, const int *cpus, int count)
{
    struct draft_core *cores = arena_grow(&draft->arena, draft->cores, draft->core_count, sizeof *cores);

    if (!cores || !cpus)
        return NULL;
    for (int i = 0; i < count; i++)
        idset_add(&draft->machine->cpus, cpus[i]);
    draft->cores = cores;
    cores[draft->core_count] = (struct draft_core){.cpus = cpus, .cpu_count = count, .l3 = NONE};
    return &cores[draft->core_count++];
}

struct draft_core *draft_add_core(struct draft *draft, const struct idset *cpus)
{
    int count = idset_count(cpus);
    int *ids = arena_array(&draft->machine->arena, int, count);

    for (int i = 0; ids && i < count; i++)
        ids[i] = idset_next(cpus, i ? ids[i - 1] + 1 : 0);
    return add_core(draft, ids, count);
}

struct draft_core *draft_add_numbered_core(struct draft *draft, int first_cpu, int count)
{
    int *ids = arena_array(&draft->machine->arena, int, count);

    for (int i = 0; ids && i < count; i++)
        ids[i] = first_cpu + i;
    return add_core(draft, ids, count);
}

struct draft_device *draft_add_device(struct draft *draft)
{
    struct draft_device *devices =
        arena_grow(&draft->arena, draft->devices, draft->device_count, sizeof *devices);

    if (!devices)
        return NULL;
    draft->devices = devices;
    devices[draft->device_count] = (struct draft_device){
        .device = {.kind = NONE, .vendor = NONE, .inner_switch = NONE, .gpu = NONE},
        .product = NONE,
        .class_code = NONE,
    };
    return &devices[draft->device_count++];
}

void draft_add_link(struct draft *draft, int one, int other, int bandwidth)
{
    struct draft_link *links = arena_grow(&draft->arena, draft->links, draft->link_count, sizeof *links);

    if (links) {
        draft->links = links;
        links[draft->link_count++] = (struct draft_link){one, other, bandwidth};
    }
}

int draft_find_node(const struct draft *draft, int id)
{
    for (int i = 0; i < draft->node_count; i++)
        if (draft->nodes[i].id == id)
            return i;
    return NONE;
}

static void note_name(struct draft *draft, const char *name)
{
    int *device = name ? lookup_add(&draft->arena, &draft->device_names, name) : NULL;

    if (device && *device == NONE)
        *device = draft->named_count;
}

static void note_names(struct draft *draft, const struct device *device)
{
    const char *address = word_lower(arena_string(&draft->arena, device->pci));

    note_name(draft, device->name);
    note_name(draft, device->uuid);
    note_name(draft, address);
    note_name(draft, address ? pci_without_domain(address) : NULL);
    for (int i = 0; i < device->aliases.count; i++)
        note_name(draft, device->aliases.item[i]);
}

int draft_find_device(struct draft *draft, const char *name)
{
    char lower[MAX_NAME_LENGTH + 1];

    for (; draft->named_count < draft->device_count && draft->devices[draft->named_count].device.name;
         draft->named_count++)
        note_names(draft, &draft->devices[draft->named_count].device);
    int exact = lookup_find(&draft->device_names, name);
    snprintf(lower, sizeof lower, "%s", name);
    int addressed = lookup_find(&draft->device_names, word_lower(lower));
    if (addressed == NONE || !device_is_called(&draft->devices[addressed].device, name))
        return exact;
    return exact == NONE ? addressed : MIN(exact, addressed);
}

void draft_set_huge_pages_apart(struct draft_node *node)
{
    for (int i = 0; i < node->huge_count; i++)
        node->bytes = MAX(node->bytes - node->huge[i].page_size * node->huge[i].count, 0);
}

void draft_clear(struct draft *draft)
{
    draft->node_count = draft->core_count = draft->device_count = draft->link_count = 0;
    draft->device_names = (struct lookup){0};
    draft->named_count = 0;
    draft->distances = NULL;
    draft->machine->cpus = (struct idset){0};
    draft->machine->l3_count = 0;
}
