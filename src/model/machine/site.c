/* Lays the site's config over what a reader found. */
#include <fnmatch.h>
#include <string.h>

#include "model/machine/draft.h"

/*
 * A setting that names absent hardware is a mistake when the user chose both files. Otherwise the
 * hardware may have been unplugged, or the config be another host's, and berth has to start.
 */
static berth_status report_absent(const struct draft *draft, const struct doc *origin, const char *what,
                                  berth_error *error)
{
    berth_machine *machine = draft->machine;
    berth_error warning;

    if (machine->origin == ORIGIN_FILE &&
        (machine->config->named || strcmp(origin->source, machine->source) == 0))
        return doc_fail(origin, error, "%s has no %s", machine->name, what);
    doc_complain(origin, &warning, "%s has no %s", machine->name, what);
    strings_add(&machine->arena, &machine->warnings, warning.message);
    return BERTH_OK;
}

static berth_status check_ids(const struct draft *draft, const struct doc *origin, const char *noun,
                              const struct idset *named, const struct idset *present, berth_error *error)
{
    struct idset absent = *named;

    idset_subtract(&absent, present);
    return idset_is_empty(&absent) ? BERTH_OK
                                   : report_absent(draft, origin, idset_named(noun, &absent).text, error);
}

static berth_status apply_reserve(struct draft *draft, const struct reserve *reserve, berth_error *error)
{
    berth_machine *machine = draft->machine;

    TRY(check_ids(draft, reserve->cpus_origin, "CPU", &reserve->cpus, &machine->cpus, error));
    idset_unite(&machine->reserved_cpus, &reserve->cpus);
    idset_intersect(&machine->reserved_cpus, &machine->cpus);
    if (reserve->memory_origin) {
        draft->reserve.memory_origin = reserve->memory_origin;
        draft->reserve.memory = MAX(draft->reserve.memory, reserve->memory);
    }
    return BERTH_OK;
}

static berth_status apply_groups(struct draft *draft, const struct idset *nodes, berth_error *error)
{
    berth_machine *machine = draft->machine;

    if (machine->config->groups.count)
        machine->groups = machine->config->groups;
    for (int i = 0; i < machine->groups.count; i++) {
        const struct node_group *group = &machine->groups.item[i];

        TRY(check_ids(draft, group->origin, "node", &group->nodes, nodes, error));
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

static bool matches_rule(const struct draft_device *entry, const struct kind_rule *rule)
{
    bool named = rule->names.count == 0;

    for (int i = 0; i < rule->names.count && !named; i++)
        named = matches_pattern(&entry->device, rule->names.item[i]);
    if (rule->class_mask &&
        (entry->class_code == NONE || (entry->class_code & rule->class_mask) != rule->class_code))
        return false;
    return named && (rule->vendor == NONE || rule->vendor == entry->device.vendor) &&
           (rule->product == NONE || rule->product == entry->product);
}

static void apply_kinds(struct draft *draft)
{
    const berth_config *config = draft->machine->config;

    for (int i = 0; i < draft->device_count; i++) {
        for (int j = 0; j < config->kind_rule_count; j++) {
            if (matches_rule(&draft->devices[i], &config->kind_rules[j])) {
                draft->devices[i].renamed_gpu = draft->devices[i].device.kind == KIND_GPU;
                draft->devices[i].device.kind = config->kind_rules[j].kind;
                break;
            }
        }
    }
}

/* A parent's VFs move with it. */
static berth_status apply_fix(struct draft *draft, const struct node_group *fix, const struct idset *nodes,
                              berth_error *error)
{
    int named = draft_find_device(draft, fix->name);

    if (named == NONE) {
        const char *what = arena_printf(&draft->arena, "device called %s", fix->name);
        return what ? report_absent(draft, fix->origin, what, error) : fail_memory(error);
    }
    if (!idset_within(&fix->nodes, nodes))
        return check_ids(draft, fix->origin, "node", &fix->nodes, nodes, error);
    for (int i = 0; i < draft->device_count; i++)
        if (i == named || device_is_child_of(&draft->devices[i].device, draft->devices[named].device.name))
            draft->devices[i].nodes = &fix->nodes;
    return BERTH_OK;
}

berth_status draft_apply_site(struct draft *draft, berth_error *error)
{
    berth_machine *machine = draft->machine;
    const berth_config *config = machine->config;
    struct idset nodes = {0};

    for (int i = 0; i < draft->node_count; i++)
        idset_add(&nodes, draft->nodes[i].id);
    TRY(apply_reserve(draft, &draft->reserve, error));
    TRY(apply_reserve(draft, &config->reserve, error));
    TRY(apply_groups(draft, &nodes, error));
    apply_kinds(draft);
    for (int i = 0; i < config->localities.count; i++)
        TRY(apply_fix(draft, &config->localities.item[i], &nodes, error));
    strings_unite(&machine->arena, &machine->partitions, &config->partitions);
    strings_unite(&machine->arena, &machine->properties, &config->properties);
    return policy_table_check(&config->policies, &machine->kinds, true, error);
}
