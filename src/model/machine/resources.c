/* The devices behind Kubernetes' extended resources. */
#include "model/machine/builder.h"

const struct resource *machine_find_resource(const berth_machine *machine, const char *name)
{
    for (int i = 0; i < machine->resource_count; i++)
        if (word_is(machine->resources[i].name, name))
            return &machine->resources[i];
    return NULL;
}

bool resource_has(const berth_machine *machine, const struct resource *resource, int device)
{
    return device_is_selected(&machine->devices[device], resource->kind, selector_name(resource->selector));
}

static bool has_devices(const berth_machine *machine, const struct resource *resource)
{
    for (int device = 0; device < machine->device_count; device++)
        if (resource_has(machine, resource, device))
            return true;
    return false;
}

static void put(berth_machine *machine, struct resource resource)
{
    const struct resource *known = machine_find_resource(machine, resource.name);
    int index = known ? (int)(known - machine->resources) : machine->resource_count;
    struct resource *resources =
        known ? machine->resources : arena_grow(&machine->arena, machine->resources, index, sizeof resource);

    if (machine->arena.failed)
        return;
    machine->resources = resources;
    machine->resource_count += !known;
    resources[index] = resource;
}

void machine_learn_resource(berth_machine *machine, const char *name, const struct strings *ids)
{
    const struct resource *stated = machine_find_resource(machine, name);
    int first = ids->count ? machine_find_called(machine, ids->item[0]) : NONE;

    if (first == NONE || !word_is_listable(name) || !key_is_extended_resource(name) ||
        (stated && has_devices(machine, stated)))
        return;
    int kind = machine->devices[first].kind;
    for (int i = 1; i < ids->count; i++) {
        int device = machine_find_called(machine, ids->item[i]);

        if (device == NONE || machine->devices[device].kind != kind)
            return;
    }
    /* As a further name of each device, the resource can be selected like any other. */
    for (int i = 0; i < ids->count; i++) {
        struct strings *aliases = &machine->devices[machine_find_called(machine, ids->item[i])].aliases;
        struct strings own = {0};

        for (int j = 0; j < aliases->count; j++)
            strings_add(&machine->arena, &own, aliases->item[j]);
        strings_intern(&machine->arena, &own, name);
        *aliases = own;
    }
    const char *selector = arena_printf(&machine->arena, "%s:%s", machine->kinds.item[kind], name);
    const char *copy = arena_string(&machine->arena, name);
    if (selector && copy)
        put(machine, (struct resource){copy, selector, kind});
}

static berth_status read_resources(berth_machine *machine, const struct doc *map, berth_error *error)
{
    TRY(resources_check(map, error));
    doc_foreach (entry, map) {
        struct resource resource = {entry->key, selector_normalize(&machine->arena, entry->text), NONE};

        if (!resource.selector)
            return fail_memory(error);
        TRY(selector_kind(resource.selector, &machine->kinds, entry, &resource.kind, error));
        put(machine, resource);
    }
    return BERTH_OK;
}

berth_status builder_index_resources(struct machine_builder *builder, berth_error *error)
{
    TRY(read_resources(builder->machine, builder->resources, error));
    return read_resources(builder->machine, builder->machine->config->resources, error);
}
