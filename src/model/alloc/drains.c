#include "model/alloc/drains.h"

#include "util/doc/json.h"

#include <stdio.h>
#include <string.h>

enum level { LEVEL_HOST, LEVEL_SOCKET, LEVEL_NUMA, LEVEL_CPU, LEVEL_DEVICE };

struct extent {
    struct idset cpus, nodes;
};

static void add_socket(const berth_machine *machine, int socket, struct extent *extent)
{
    struct idset cpus;

    machine_socket_cpus(machine, socket, &cpus);
    idset_unite(&extent->cpus, &cpus);
    /* A node that also serves another socket keeps its memory. */
    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].socket == socket)
            idset_add(&extent->nodes, machine->nodes[node].id);
}

static void add_node(const berth_machine *machine, int node, struct extent *extent)
{
    struct idset cpus;

    machine_node_cpus(machine, node, &cpus);
    idset_unite(&extent->cpus, &cpus);
    idset_add(&extent->nodes, machine->nodes[node].id);
}

static struct idset ids_at(const berth_machine *machine, enum level level)
{
    struct idset ids = level == LEVEL_CPU ? machine->cpus : (struct idset){0};

    for (int socket = 0; level == LEVEL_SOCKET && socket < machine->socket_count; socket++)
        idset_add(&ids, machine->socket_ids[socket]);
    for (int node = 0; level == LEVEL_NUMA && node < machine->node_count; node++)
        idset_add(&ids, machine->nodes[node].id);
    return ids;
}

/* What is drained may be resumed even after it has left the machine. */
static berth_status find_extent(const struct drains *drains, const berth_machine *machine, enum level level,
                                const char *list, struct extent *extent, berth_error *error)
{
    static const char *const nouns[] = {
        [LEVEL_SOCKET] = "socket", [LEVEL_NUMA] = "node", [LEVEL_CPU] = "CPU"};
    struct idset present = ids_at(machine, level);
    struct idset ids;

    if (!idset_parse(list, &ids) || idset_is_empty(&ids))
        return fail(error, BERTH_INVALID, "expected %s numbers such as 1 or 4-7, found \"%s\"", nouns[level],
                    list);
    struct idset absent = ids;
    idset_subtract(&absent, &present);
    if (drains && level != LEVEL_SOCKET)
        idset_subtract(&absent, level == LEVEL_CPU ? &drains->cpus : &drains->nodes);
    if (!idset_is_empty(&absent))
        return fail(error, BERTH_INVALID, "%s has no %s; it has %s", machine->name,
                    idset_named(nouns[level], &absent).text, idset_shortstr(&present).text);
    if (level != LEVEL_SOCKET)
        *(level == LEVEL_CPU ? &extent->cpus : &extent->nodes) = ids;
    idset_intersect(&ids, &present);
    idset_foreach (id, &ids) {
        if (level == LEVEL_SOCKET)
            add_socket(machine, machine_find_socket(machine, id), extent);
        else if (level == LEVEL_NUMA)
            add_node(machine, machine_find_node(machine, id), extent);
    }
    return BERTH_OK;
}

static bool forget_device(struct drains *drains, const char *key)
{
    int index = strings_find(&drains->devices, key);

    if (index != NONE)
        drains->devices.item[index] = drains->devices.item[--drains->devices.count];
    return index != NONE;
}

/* A parent's VFs go with it. */
static berth_status change_devices(struct drains *drains, const berth_machine *machine,
                                   enum drain_action action, const char *name, berth_error *error)
{
    bool found = action == RESUME && forget_device(drains, name);

    for (int i = 0; i < machine->device_count; i++) {
        const struct device *device = &machine->devices[i];

        if (!device_is_called(device, name) && !device_is_child_of(device, name))
            continue;
        found = true;
        if (action == RESUME)
            forget_device(drains, device_key(device));
        else if (strings_intern(&drains->arena, &drains->devices, device_key(device)) == NONE)
            return fail_memory(error);
    }
    if (!found)
        return fail(error, BERTH_INVALID, "%s has no device called \"%s\"; %s", machine->name, name,
                    machine_device_advice(machine, name).text);
    return BERTH_OK;
}

static berth_status read_level(const char *target, int *level, berth_error *error)
{
    static const char *const levels[] = {"host", "socket", "numa", "cpu", "device", NULL};
    char word[32];

    snprintf(word, sizeof word, "%.*s", (int)strcspn(target, ":"), target);
    *level = word_index(word, levels);
    if (*level != NONE && (*level == LEVEL_HOST) == !strchr(target, ':'))
        return BERTH_OK;
    const char *nearest = *level != NONE          ? NULL
                          : word_is(word, "node") ? "numa"
                                                  : berth_suggest(word, levels);
    return fail(error, BERTH_INVALID,
                "expected host, socket:N, numa:N, cpu:LIST or device:NAME, found \"%s\"%s%s%s", target,
                nearest ? "; did you mean \"" : "", nearest ? nearest : "", nearest ? "\"?" : "");
}

berth_status drains_change(struct drains *drains, const berth_machine *machine, enum drain_action action,
                           const char *target, berth_error *error)
{
    struct extent extent = {0};
    int level;

    TRY(read_level(target, &level, error));
    if (level == LEVEL_DEVICE)
        return change_devices(drains, machine, action, strchr(target, ':') + 1, error);
    if (level == LEVEL_HOST) {
        /* Every id, so that hardware which comes online later is covered too. */
        idset_fill(&extent.cpus);
        idset_fill(&extent.nodes);
    } else {
        TRY(find_extent(action == RESUME ? drains : NULL, machine, (enum level)level, strchr(target, ':') + 1,
                        &extent, error));
    }
    (action == DRAIN ? idset_unite : idset_subtract)(&drains->cpus, &extent.cpus);
    (action == DRAIN ? idset_unite : idset_subtract)(&drains->nodes, &extent.nodes);
    if (action == RESUME && level == LEVEL_HOST) {
        arena_free(&drains->arena);
        drains->devices = (struct strings){0};
    }
    return BERTH_OK;
}

bool drains_matter(const struct drains *drains, const berth_machine *machine)
{
    for (int node = 0; node < machine->node_count; node++)
        if (idset_has(&drains->nodes, machine->nodes[node].id))
            return true;
    return drains->devices.count || idset_overlaps(&drains->cpus, &machine->cpus);
}

void strbuf_add_drains(struct strbuf *text, const struct drains *drains, const berth_machine *machine)
{
    enum { MAX_SHOWN = 8 };
    struct extent extent = {machine->cpus, ids_at(machine, LEVEL_NUMA)};
    size_t start = text->length;

    idset_intersect(&extent.cpus, &drains->cpus);
    idset_intersect(&extent.nodes, &drains->nodes);
    if (!idset_is_empty(&extent.cpus))
        strbuf_add(text, idset_named("CPU", &extent.cpus).text);
    if (!idset_is_empty(&extent.nodes)) {
        strbuf_separate(text, start, ", ");
        strbuf_printf(text, "the memory of %s", idset_named("node", &extent.nodes).text);
    }
    for (int i = 0; i < MIN(drains->devices.count, MAX_SHOWN); i++) {
        int device = machine_find_device(machine, drains->devices.item[i]);

        strbuf_separate(text, start, ", ");
        strbuf_add(text, device == NONE ? drains->devices.item[i] : machine->devices[device].name);
    }
    if (drains->devices.count > MAX_SHOWN)
        strbuf_printf(text, " and %d more", drains->devices.count - MAX_SHOWN);
}

void drains_free(struct drains *drains)
{
    arena_free(&drains->arena);
    *drains = (struct drains){0};
}

bool drains_copy(struct drains *copy, const struct drains *drains)
{
    copy->cpus = drains->cpus;
    copy->nodes = drains->nodes;
    for (int i = 0; i < drains->devices.count; i++)
        strings_add(&copy->arena, &copy->devices, drains->devices.item[i]);
    return !copy->arena.failed;
}

json_t *drains_to_json(const struct drains *drains)
{
    return json_pack("{sososo}", "cpus", json_id_list(&drains->cpus), "nodes", json_id_list(&drains->nodes),
                     "devices", json_strings(&drains->devices));
}

static bool read_ids(const json_t *json, struct idset *ids)
{
    return json_is_string(json) && idset_parse(json_string_value(json), ids);
}

bool drains_read_devices(const json_t *devices, struct drains *drains)
{
    const json_t *device;
    size_t index;

    json_array_foreach (devices, index, device) {
        if (!json_is_string(device) || !word_is_name(json_string_value(device)))
            return false;
        strings_add(&drains->arena, &drains->devices, json_string_value(device));
    }
    return json_is_array(devices) && !drains->arena.failed;
}

bool drains_from_json(const json_t *json, struct drains *drains)
{
    return read_ids(json_object_get(json, "cpus"), &drains->cpus) &&
           read_ids(json_object_get(json, "nodes"), &drains->nodes) &&
           drains_read_devices(json_object_get(json, "devices"), drains);
}
