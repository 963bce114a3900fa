/* The devices behind Kubernetes' extended resources. */
#include "model/machine/builder.h"

/* In place of a selector, for a resource whose units are no devices of berth's, such as slices of a GPU. */
#define UNKNOWN "unknown"

static const struct resource defaults[] = {{"nvidia.com/gpu", "gpu", KIND_GPU, false},
                                           {"amd.com/gpu", "gpu", KIND_GPU, false}};

static const struct resource *find_among(const struct resource *resources, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (word_is(resources[i].name, name))
            return &resources[i];
    return NULL;
}

static const struct resource *find_stated(const berth_machine *machine, const char *name)
{
    return find_among(machine->resources, machine->resource_count, name);
}

const struct resource *machine_find_resource(const berth_machine *machine, const char *name)
{
    const struct resource *stated = find_stated(machine, name);

    if (stated)
        return stated->kind == NONE ? NULL : stated;
    return find_among(defaults, LENGTH(defaults), name);
}

bool resource_has(const berth_machine *machine, const struct resource *resource, int device)
{
    return resource->kind != NONE &&
           device_is_selected(&machine->devices[device], resource->kind, selector_name(resource->selector));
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
    const struct resource *known = find_stated(machine, resource.name);
    int index = known ? (int)(known - machine->resources) : machine->resource_count;
    struct resource *resources =
        known ? machine->resources : arena_grow(&machine->arena, machine->resources, index, sizeof resource);

    if (machine->arena.failed)
        return;
    machine->resources = resources;
    machine->resource_count += !known;
    resources[index] = resource;
}

/* NONE unless the ids name devices of one kind. */
static int kind_of(const berth_machine *machine, const struct strings *ids)
{
    int kind = NONE;

    for (int i = 0; i < ids->count; i++) {
        int device = machine_find_called(machine, ids->item[i]);

        if (device == NONE || (i && machine->devices[device].kind != kind))
            return NONE;
        kind = machine->devices[device].kind;
    }
    return kind;
}

/* Counting shares of GPUs as whole ones would refuse pods that fit. */
static void check_default(berth_machine *machine, const char *name, int count)
{
    const struct resource *usual = find_among(defaults, LENGTH(defaults), name);

    for (int device = 0; usual && device < machine->device_count; device++)
        count -= resource_has(machine, usual, device);
    if (usual && count)
        put(machine, (struct resource){usual->name, UNKNOWN, NONE, false});
}

void machine_learn_resource(berth_machine *machine, const char *name, const struct strings *ids)
{
    const struct resource *stated = find_stated(machine, name);
    int kind = kind_of(machine, ids);

    if (kind == NONE && ids->count && !stated)
        check_default(machine, name, ids->count);
    if (kind == NONE || !word_is_listable(name) || !key_is_extended_resource(name) ||
        (stated && has_devices(machine, stated)))
        return;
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
        put(machine, (struct resource){copy, selector, kind, false});
}

void machine_steer_resource(berth_machine *machine, const char *name)
{
    const struct resource *known = machine_find_resource(machine, name);

    if (known)
        put(machine, (struct resource){known->name, known->selector, known->kind, true});
}

static berth_status read_resources(berth_machine *machine, const struct doc *map, berth_error *error)
{
    TRY(resources_check(map, error));
    doc_foreach (entry, map) {
        struct resource resource = {entry->key, selector_normalize(&machine->arena, entry->text), NONE,
                                    false};

        if (!resource.selector)
            return fail_memory(error);
        if (strcmp(resource.selector, UNKNOWN) != 0 || strings_find(&machine->kinds, UNKNOWN) != NONE)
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
