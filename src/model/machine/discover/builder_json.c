#include "model/machine/discover/builder_json.h"

#include "util/doc/json.h"

static json_t *ids_or_null(const struct idset *ids)
{
    return ids ? json_id_list(ids) : json_null();
}

static json_t *core_to_json(const struct builder_core *core)
{
    struct idset cpus = {0};

    for (int i = 0; i < core->cpu_count; i++)
        idset_add(&cpus, core->cpus[i]);
    return json_pack("[oiiii]", json_id_list(&cpus), core->node_id, core->socket_id, core->l3,
                     (int)core->kind);
}

static json_t *device_to_json(const struct builder_device *found)
{
    const struct device *device = &found->device;

    return json_pack("[sss?s?s?s?ooiiiiiiiI]", device->name, device->pci, device->uuid, device->parent,
                     device->parent_pci, device->model, json_strings(&device->aliases),
                     ids_or_null(found->nodes), device->has_minor ? device->minor : NONE, device->kind,
                     device->vendor, device->fabric, device->inner_switch, found->product, found->class_code,
                     (json_int_t)device->memory);
}

json_t *builder_to_json(const struct machine_builder *builder)
{
    json_t *nodes = json_array();
    json_t *cores = json_array();
    json_t *devices = json_array();
    json_t *links = json_array();
    json_t *distances = json_array();

    for (const struct builder_node *node = builder->nodes; node < builder->nodes + builder->node_count;
         node++)
        json_push(&nodes, json_pack("[iio]", node->id, (int)node->kind, ids_or_null(node->near)));
    for (int i = 0; i < builder->core_count; i++)
        json_push(&cores, core_to_json(&builder->cores[i]));
    for (int i = 0; i < builder->device_count; i++)
        json_push(&devices, device_to_json(&builder->devices[i]));
    for (int i = 0; i < builder->link_count; i++)
        json_push(&links, json_pack("[iii]", builder->links[i].one, builder->links[i].other,
                                    builder->links[i].bandwidth));
    for (int i = 0; builder->distances && i < builder->node_count * builder->node_count; i++)
        json_push(&distances, json_integer(builder->distances[i]));
    return json_pack("[s?ooooo]", builder->machine->arch, nodes, cores, devices, links, distances);
}

static bool is_within(int value, int least, int end)
{
    return value >= least && value < end;
}

static bool is_name(const json_t *json)
{
    return json_is_string(json) && word_is_name(json_string_value(json));
}

static bool read_ids(struct machine_builder *builder, const json_t *json, const struct idset **ids)
{
    struct idset *read = json_is_string(json) ? arena_new(&builder->arena, struct idset) : NULL;

    *ids = read;
    return json_is_null(json) || (read && idset_parse(json_string_value(json), read));
}

static bool read_node(struct machine_builder *builder, json_t *json)
{
    json_t *near;
    int id;
    int kind;

    if (json_unpack(json, "[iio!]", &id, &kind, &near) != 0 || !is_within(id, 0, MAX_IDS) ||
        !is_within(kind, 0, MEMORY_OTHER + 1) || builder_find_node(builder, id) != NONE)
        return false;
    struct builder_node *node = builder_add_node(builder, id);
    if (node)
        node->kind = (enum memory_kind)kind;
    return node && read_ids(builder, near, &node->near);
}

static bool read_core(struct machine_builder *builder, json_t *json)
{
    struct builder_core found;
    struct idset cpus;
    const char *list;
    int kind;

    if (json_unpack(json, "[siiii!]", &list, &found.node_id, &found.socket_id, &found.l3, &kind) != 0 ||
        !idset_parse(list, &cpus) || idset_is_empty(&cpus) ||
        idset_overlaps(&cpus, &builder->machine->cpus) || builder_find_node(builder, found.node_id) == NONE ||
        !is_within(found.socket_id, 0, MAX_IDS) || !is_within(found.l3, NONE, MAX_IDS))
        return false;
    struct builder_core *core = builder_add_core(builder, &cpus);
    if (!core)
        return false;
    *core =
        (struct builder_core){core->cpus,      core->cpu_count, found.node_id,
                              found.socket_id, found.l3,        kind ? CORE_EFFICIENCY : CORE_PERFORMANCE};
    builder->machine->l3_count = MAX(builder->machine->l3_count, core->l3 + 1);
    return true;
}

static bool read_device(struct machine_builder *builder, json_t *json)
{
    struct arena *arena = &builder->machine->arena;
    struct builder_device *found = builder_add_device(builder);
    json_t *names[6];
    json_int_t memory;
    json_t *aliases;
    json_t *nodes;

    if (!found)
        return false;
    struct device *device = &found->device;
    const char **fields[] = {&device->name,   &device->pci,        &device->uuid,
                             &device->parent, &device->parent_pci, &device->model};
    if (json_unpack(json, "[ooooooooiiiiiiiI!]", &names[0], &names[1], &names[2], &names[3], &names[4],
                    &names[5], &aliases, &nodes, &device->minor, &device->kind, &device->vendor,
                    &device->fabric, &device->inner_switch, &found->product, &found->class_code,
                    &memory) != 0 ||
        memory < 0 || memory > MAX_SIZE)
        return false;
    device->memory = memory;
    for (size_t i = 0; i < LENGTH(fields); i++) {
        if (!json_is_null(names[i]) && !is_name(names[i]))
            return false;
        *fields[i] = arena_string(arena, json_string_value(names[i]));
    }
    device->has_minor = is_within(device->minor, 0, UINT8_MAX + 1);
    for (size_t i = 0; i < json_array_size(aliases); i++) {
        if (!is_name(json_array_get(aliases, i)))
            return false;
        strings_add(arena, &device->aliases, json_string_value(json_array_get(aliases, i)));
    }
    return device->name && device->pci && is_within(device->kind, NONE, BUILT_IN_KINDS) &&
           read_ids(builder, nodes, &found->nodes);
}

static bool read_link(struct machine_builder *builder, json_t *json)
{
    struct builder_link link;

    if (json_unpack(json, "[iii!]", &link.one, &link.other, &link.bandwidth) != 0 ||
        !is_within(link.one, 0, builder->device_count) || !is_within(link.other, 0, builder->device_count))
        return false;
    builder_add_link(builder, link.one, link.other, link.bandwidth);
    return true;
}

bool builder_from_json(json_t *json, struct machine_builder *builder)
{
    static bool (*const readers[])(struct machine_builder *, json_t *) = {read_node, read_core, read_device,
                                                                          read_link};
    const json_t *distances = json_array_get(json, 1 + LENGTH(readers));

    builder->machine->arch =
        arena_string(&builder->machine->arena, json_string_value(json_array_get(json, 0)));
    for (size_t list = 0; list < LENGTH(readers); list++)
        for (size_t i = 0; i < json_array_size(json_array_get(json, 1 + list)); i++)
            if (!readers[list](builder, json_array_get(json_array_get(json, 1 + list), i)))
                return false;
    size_t count = json_array_size(distances);
    if (count && (count != (size_t)builder->node_count * (size_t)builder->node_count ||
                  !(builder->distances = arena_array(&builder->arena, int, count))))
        return false;
    for (size_t i = 0; i < count; i++)
        builder->distances[i] =
            (int)MIN(MAX(json_integer_value(json_array_get(distances, i)), 0), MAX_DISTANCE);
    return builder->core_count && builder->node_count <= MAX_NODES && builder->device_count <= MAX_DEVICES;
}
