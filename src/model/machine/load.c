/* Loads a machine: chooses a reader, and runs the steps of builder.h. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "model/machine/builder.h"
#include "util/file.h"

/* A machine that states no name takes its file's, without folder or suffix. */
static void name_after_file(berth_machine *machine, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path;
    const char *dot = strrchr(base, '.');
    const char *name = arena_substring(&machine->arena, base, dot ? (size_t)(dot - base) : strlen(base));

    machine->name = name && word_is_name(name) ? name : "unnamed";
}

static berth_status read_file(struct machine_builder *builder, const char *path, const char *sysfs,
                              berth_error *error)
{
    berth_machine *machine = builder->machine;
    CLEANUP(strbuf_free) struct strbuf content = {0};
    const struct doc *doc;

    machine->origin = ORIGIN_FILE;
    machine->source = arena_string(&machine->arena, file_label(path));
    if (!machine->source)
        return fail_memory(error);
    name_after_file(machine, path);
    TRY(file_read_document(path, &content, error));
    if (file_is_xml(&content))
        return builder_from_hwloc(builder, &content, sysfs, error);
    if (sysfs)
        return fail(error, BERTH_INVALID,
                    "%s: a description states its own huge pages and VFs, and takes no sysfs",
                    machine->source);
    TRY(doc_parse_all(&builder->arena, machine->source, &content, &doc, error));
    TRY(doc_check_alone(doc, error));
    return builder_from_description(builder, doc, error);
}

static berth_status check_memory(const struct machine_builder *builder, berth_error *error)
{
    return builder->arena.failed || builder->machine->arena.failed ? fail_memory(error) : BERTH_OK;
}

/* The live host, unless it has a `path` or a `description`. */
struct source {
    const char *path, *sysfs;
    pid_t caller;
    const char *label;
    json_t *description;
    bool is_cluster;          /* that description */
    const struct doc *member; /* where a cluster names or describes it */
};

static berth_status read_source(struct machine_builder *builder, const struct source *source,
                                berth_error *error)
{
    berth_machine *machine = builder->machine;
    const struct doc *doc;

    builder->is_member = source->member || (source->description && !source->is_cluster);
    if (source->path)
        return read_file(builder, source->path, source->sysfs, error);
    if (source->member) {
        machine->origin = ORIGIN_FILE;
        machine->source = source->member->source;
        machine->name = "the host";
        return builder_from_description(builder, source->member, error);
    }
    if (!source->description)
        return builder_from_hwloc(builder, NULL, source->sysfs, error);
    machine->origin = ORIGIN_FILE;
    machine->source = source->label;
    machine->name = "the host";
    TRY(doc_from_json(&builder->arena, source->label, 0, source->description, &doc, error));
    return builder_from_description(builder, doc, error);
}

/*
 * Copies the strings that still point into the description. The description is freed with the builder,
 * because it takes many times the memory of its machine, and a scheduler keeps thousands of machines.
 */
static void keep_names(berth_machine *machine)
{
    struct arena *arena = &machine->arena;
    struct node_group *groups =
        arena_copy(arena, machine->groups.item, (size_t)machine->groups.count, sizeof *groups);

    machine->name = arena_string(arena, machine->name);
    machine->arch = arena_string(arena, machine->arch);
    for (int i = 0; groups && i < machine->groups.count; i++)
        groups[i] = (struct node_group){arena_string(arena, groups[i].name), groups[i].nodes, NULL};
    machine->groups.item = groups;
    for (struct device *device = machine->devices; device < machine->devices + machine->device_count;
         device++) {
        const char **names[] = {&device->name,   &device->pci,        &device->uuid,
                                &device->parent, &device->parent_pci, &device->model};

        for (size_t i = 0; i < LENGTH(names); i++)
            *names[i] = arena_string(arena, *names[i]);
    }
    for (int i = 0; i < machine->resource_count; i++)
        machine->resources[i].name = arena_string(arena, machine->resources[i].name);
}

static berth_status build(struct machine_builder *builder, const struct source *source, berth_error *error)
{
    berth_machine *machine = builder->machine;
    struct stat dir;

    if (source->sysfs && (stat(source->sysfs, &dir) != 0 || !S_ISDIR(dir.st_mode)))
        return fail(error, BERTH_INVALID, "%s: expected a folder laid out as /sys is", source->sysfs);
    for (int i = 0; i < machine->config->kinds.count; i++)
        strings_add(&machine->arena, &machine->kinds, machine->config->kinds.item[i]);
    TRY(check_memory(builder, error));
    /* A lack of memory can look like a fault in the input, so it is reported first. */
    berth_status read = read_source(builder, source, error);
    TRY(check_memory(builder, error));
    TRY(read);
    if (machine->host_count)
        return BERTH_OK;
    berth_status applied = builder_apply_site(builder, error);
    TRY(check_memory(builder, error));
    TRY(applied);
    TRY(builder_index_nodes(builder, error));
    TRY(builder_index_distances(builder, error));
    TRY(builder_index_devices(builder, error));
    TRY(builder_index_resources(builder, error));
    keep_names(machine);
    return check_memory(builder, error);
}

static void builder_free(struct machine_builder *builder)
{
    arena_free(&builder->arena);
    berth_machine_free(builder->machine);
}

static berth_status load(struct source source, const berth_config *config, berth_machine **machine,
                         berth_error *error)
{
    CLEANUP(builder_free)
    struct machine_builder builder = {.machine = calloc(1, sizeof *builder.machine), .caller = source.caller};

    *machine = NULL;
    if (!builder.machine)
        return fail_memory(error);
    builder.machine->config = config;
    TRY(build(&builder, &source, error));
    *machine = TAKE(builder.machine);
    return BERTH_OK;
}

berth_status berth_machine_load(const char *path, const char *sysfs, const berth_config *config,
                                berth_machine **machine, berth_error *error)
{
    return load((struct source){.path = path, .sysfs = sysfs}, config, machine, error);
}

berth_status machine_load_for(pid_t caller, const berth_config *config, berth_machine **machine,
                              berth_error *error)
{
    return load((struct source){.caller = caller}, config, machine, error);
}

berth_status machine_from_json(const char *source, json_t *json, const berth_config *config,
                               berth_machine **machine, berth_error *error)
{
    *machine = NULL;
    if (!json)
        return fail(error, BERTH_INVALID, "%s: the machine is missing", source);
    return load((struct source){.label = source, .description = json}, config, machine, error);
}

berth_status cluster_check(const char *source, json_t *json, berth_error *error)
{
    CLEANUP(berth_config_freep) berth_config *config = NULL;
    CLEANUP(berth_machine_freep) berth_machine *cluster = NULL;

    TRY(config_from_json(source, NULL, &config, error));
    return load((struct source){.label = source, .description = json, .is_cluster = true}, config, &cluster,
                error);
}

berth_status machine_load_member(const char *path, const struct doc *description, const berth_config *config,
                                 berth_machine **machine, berth_error *error)
{
    return load((struct source){.path = path, .member = description}, config, machine, error);
}

void berth_machine_free(berth_machine *machine)
{
    for (int i = 0; machine && i < machine->model_count; i++)
        berth_machine_free(machine->models[i]);
    if (machine)
        arena_free(&machine->arena);
    free(machine);
}
