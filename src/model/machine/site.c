/* Applies the site's config to a builder: reserves, groups, kinds of device and localities. */
#include <fnmatch.h>
#include <string.h>

#include "model/machine/builder.h"

/*
 * A setting that names absent hardware is a mistake when the user chose both files. Otherwise the
 * hardware may have been unplugged, or the config be another host's, and berth has to start.
 */
static berth_status report_absent(const struct machine_builder *builder, const struct doc *origin,
                                  const char *what, berth_error *error)
{
    berth_machine *machine = builder->machine;
    berth_error warning;

    if (machine->origin == ORIGIN_FILE &&
        (machine->config->named || strcmp(origin->source, machine->source) == 0))
        return doc_fail(origin, error, "%s has no %s", machine->name, what);
    doc_complain(origin, &warning, "%s has no %s", machine->name, what);
    strings_add(&machine->arena, &machine->warnings, warning.message);
    return BERTH_OK;
}

static berth_status check_ids(const struct machine_builder *builder, const struct doc *origin,
                              const char *noun, const struct idset *named, const struct idset *present,
                              berth_error *error)
{
    struct idset absent = *named;

    idset_subtract(&absent, present);
    return idset_is_empty(&absent) ? BERTH_OK
                                   : report_absent(builder, origin, idset_named(noun, &absent).text, error);
}

static berth_status apply_reserve(struct machine_builder *builder, const struct reserve *reserve,
                                  berth_error *error)
{
    berth_machine *machine = builder->machine;

    TRY(check_ids(builder, reserve->cpus_origin, "CPU", &reserve->cpus, &machine->cpus, error));
    idset_unite(&machine->reserved_cpus, &reserve->cpus);
    idset_intersect(&machine->reserved_cpus, &machine->cpus);
    if (reserve->memory_origin) {
        builder->reserve.memory_origin = reserve->memory_origin;
        builder->reserve.memory = MAX(builder->reserve.memory, reserve->memory);
    }
    return BERTH_OK;
}

static berth_status apply_groups(struct machine_builder *builder, const struct idset *nodes,
                                 berth_error *error)
{
    berth_machine *machine = builder->machine;

    if (machine->config->groups.count)
        machine->groups = machine->config->groups;
    for (int i = 0; i < machine->groups.count; i++) {
        const struct node_group *group = &machine->groups.item[i];

        TRY(check_ids(builder, group->origin, "node", &group->nodes, nodes, error));
    }
    return BERTH_OK;
}

static bool matches_pattern(const struct device *device, const char *pattern)
{
    for (int i = 0; i < device->aliases.count; i++)
        if (fnmatch(pattern, device->aliases.item[i], 0) == 0)
            return true;
    return (device->name && fnmatch(pattern, device->name, 0) == 0) ||
           (device->pci && fnmatch(pattern, device->pci, FNM_CASEFOLD) == 0);
}

static bool matches_rule(const struct builder_device *found, const struct kind_rule *rule)
{
    bool named = rule->names.count == 0;

    for (int i = 0; i < rule->names.count && !named; i++)
        named = matches_pattern(&found->device, rule->names.item[i]);
    if (rule->class_mask &&
        (found->class_code == NONE || (found->class_code & rule->class_mask) != rule->class_code))
        return false;
    return named && (rule->vendor == NONE || rule->vendor == found->device.vendor) &&
           (rule->product == NONE || rule->product == found->product);
}

static void apply_kinds(struct machine_builder *builder)
{
    const berth_config *config = builder->machine->config;

    for (int i = 0; i < builder->device_count; i++) {
        for (int j = 0; j < config->kind_rule_count; j++) {
            if (matches_rule(&builder->devices[i], &config->kind_rules[j])) {
                builder->devices[i].renamed_gpu = builder->devices[i].device.kind == KIND_GPU;
                builder->devices[i].device.kind = config->kind_rules[j].kind;
                break;
            }
        }
    }
}

/* A parent's VFs move with it. */
static berth_status apply_locality(struct machine_builder *builder, const struct node_group *locality,
                                   const struct idset *nodes, berth_error *error)
{
    int named = builder_find_device(builder, locality->name);

    if (named == NONE) {
        const char *what = arena_printf(&builder->arena, "device called %s", locality->name);
        return what ? report_absent(builder, locality->origin, what, error) : fail_memory(error);
    }
    if (!idset_within(&locality->nodes, nodes))
        return check_ids(builder, locality->origin, "node", &locality->nodes, nodes, error);
    for (int i = 0; i < builder->device_count; i++)
        if (i == named ||
            device_is_child_of(&builder->devices[i].device, builder->devices[named].device.name))
            builder->devices[i].nodes = &locality->nodes;
    return BERTH_OK;
}

berth_status builder_apply_site(struct machine_builder *builder, berth_error *error)
{
    berth_machine *machine = builder->machine;
    const berth_config *config = machine->config;
    struct idset nodes = {0};

    for (int i = 0; i < builder->node_count; i++)
        idset_add(&nodes, builder->nodes[i].id);
    TRY(apply_reserve(builder, &builder->reserve, error));
    TRY(apply_reserve(builder, &config->reserve, error));
    TRY(apply_groups(builder, &nodes, error));
    apply_kinds(builder);
    for (int i = 0; i < config->localities.count; i++)
        TRY(apply_locality(builder, &config->localities.item[i], &nodes, error));
    strings_unite(&machine->arena, &machine->partitions, &config->partitions);
    strings_unite(&machine->arena, &machine->properties, &config->properties);
    return policy_table_check(&config->policies, &machine->kinds, true, error);
}
