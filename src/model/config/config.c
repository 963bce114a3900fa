#include "model/config/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/doc/json.h"
#include "util/duration.h"
#include "util/numbers.h"

#define DEFAULT_CONFIG "/etc/berth/config.yaml"

const char *const enforcement_names[] = {"affinity", "cgroup", NULL};

berth_status reserve_read(const struct doc *doc, struct reserve *reserve, berth_error *error)
{
    static const char *const keys[] = {"cpus", "memory", NULL};

    TRY(field_map(doc, keys, error));
    reserve->cpus_origin = doc_get(doc, "cpus");
    reserve->memory_origin = doc_get(doc, "memory");
    TRY(field_idset(reserve->cpus_origin, &reserve->cpus, error));
    return field_size(reserve->memory_origin, &reserve->memory, error);
}

berth_status node_groups_read(struct arena *arena, const struct doc *doc, struct node_groups *groups,
                              berth_error *error)
{
    TRY(field_map(doc, NULL, error));
    groups->item = arena_array(arena, struct node_group, doc ? doc->count : 0);
    if (!groups->item)
        return fail_memory(error);
    doc_foreach (entry, doc) {
        struct node_group *group = &groups->item[groups->count++];

        group->name = entry->key;
        group->origin = entry;
        if (!word_is_name(entry->key))
            return doc_fail(entry, error, "expected a name of 1 to 255 bytes of printable text");
        TRY(field_idset(entry, &group->nodes, error));
        if (idset_is_empty(&group->nodes))
            return doc_expected(entry, error, "at least one node");
    }
    return BERTH_OK;
}

berth_status kind_add(struct arena *arena, struct strings *kinds, const char *name, const struct doc *origin,
                      int *kind, berth_error *error)
{
    static const char *const taken[] = {"cpu", "memory", "hugepages", "near", NULL};

    if (!word_is_name(name) || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_")])
        return doc_fail(origin, error,
                        "expected a kind of lower-case letters, digits and dashes, found \"%s\"", name);
    if (word_index(name, taken) != NONE)
        return doc_fail(origin, error, "\"%s\" is a policy key, and cannot be a kind of device", name);
    *kind = strings_intern(arena, kinds, name);
    if (*kind >= MAX_KINDS)
        return doc_fail(origin, error, "more than %d kinds of device", MAX_KINDS);
    return *kind == NONE ? fail_memory(error) : BERTH_OK;
}

/* Hexadecimal, as lspci -nn prints it. `digits` tells a class, 12, from a subclass, 1200. */
static berth_status read_pci_id(const struct doc *doc, int *value, int *digits, berth_error *error)
{
    if (!doc)
        return BERTH_OK;
    const char *text = doc->text ? doc->text : "";
    text += strncmp(text, "0x", 2) == 0 ? 2 : 0;
    size_t length = strspn(text, "0123456789abcdefABCDEF");
    if (text[length] || (length != 4 && !(digits && length == 2)))
        return doc_expected(doc, error, digits ? "2 or 4 hexadecimal digits" : "4 hexadecimal digits");
    *value = (int)strtol(text, NULL, 16);
    if (digits)
        *digits = (int)length;
    return BERTH_OK;
}

static berth_status add_kind_rule(berth_config *config, int kind, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"vendor", "product", "class", "names", NULL};
    struct kind_rule rule = {.kind = kind, .vendor = NONE, .product = NONE};
    int digits = 0;

    TRY(field_map(doc, keys, error));
    TRY(read_pci_id(doc_get(doc, "vendor"), &rule.vendor, NULL, error));
    TRY(read_pci_id(doc_get(doc, "product"), &rule.product, NULL, error));
    TRY(read_pci_id(doc_get(doc, "class"), &rule.class_code, &digits, error));
    TRY(field_names(&config->arena, doc_get(doc, "names"), &rule.names, error));
    if (rule.vendor == NONE && rule.product == NONE && !digits && !rule.names.count)
        return doc_fail(doc, error, "expected at least one of vendor, product, class and names");
    config->kind_test_count += MAX(rule.names.count, 1);
    if (config->kind_test_count > MAX_KIND_RULES)
        return doc_fail(doc, error, "more than %d rules and patterns in all", MAX_KIND_RULES);
    if (digits == 4) {
        rule.class_mask = 0xffff;
    } else if (digits == 2) {
        /* A class, with any subclass. */
        rule.class_mask = 0xff00;
        rule.class_code <<= 8;
    }
    config->kind_rules = arena_grow(&config->arena, config->kind_rules, config->kind_rule_count, sizeof rule);
    if (!config->kind_rules)
        return fail_memory(error);
    config->kind_rules[config->kind_rule_count++] = rule;
    return BERTH_OK;
}

static berth_status read_kinds(berth_config *config, const struct doc *doc, berth_error *error)
{
    TRY(field_map(doc, NULL, error));
    doc_foreach (entry, doc) {
        int kind;

        TRY(kind_add(&config->arena, &config->kinds, entry->key, entry, &kind, error));
        if (entry->type != DOC_LIST) {
            TRY(add_kind_rule(config, kind, entry, error));
            continue;
        }
        doc_foreach (rule, entry)
            TRY(add_kind_rule(config, kind, rule, error));
    }
    return BERTH_OK;
}

static berth_status read_enforcement(berth_config *config, const struct doc *doc, berth_error *error)
{
    TRY(field_bool(doc_get(doc, "isolate"), &config->isolate, error));
    int enforcement = config->isolate ? ENFORCE_CGROUP : ENFORCE_AFFINITY;
    TRY(field_choice(doc_get(doc, "enforce"), enforcement_names, &enforcement, error));
    if (config->isolate && enforcement != ENFORCE_CGROUP)
        return doc_fail(doc_get(doc, "enforce"), error, "isolate needs cgroup");
    config->enforcement = (enum enforcement)enforcement;
    config->enforcement_stated = doc_get(doc, "enforce") != NULL;
    return BERTH_OK;
}

berth_status resources_check(const struct doc *map, berth_error *error)
{
    TRY(field_map(map, NULL, error));
    doc_foreach (entry, map) {
        const char *selector;

        if (!word_is_name(entry->key) || !strchr(entry->key, '/'))
            return doc_fail(entry, error, "expected the name of an extended resource, as DOMAIN/NAME");
        TRY(field_name(entry, &selector, error));
    }
    return BERTH_OK;
}

static berth_status read_batch(berth_config *config, const struct doc *doc, berth_error *error)
{
    static const char *const slots[] = {"cores", "threads", NULL};
    static const char *const meanings[] = {"ignore",     "property", "ncpus", "ngpus",    "mpiprocs",
                                           "ompthreads", "mem",      "pmem",  "walltime", "partition",
                                           "host",       "arch",     NULL};
    int threads = false;

    TRY(field_choice(doc_get(doc, "slots"), slots, &threads, error));
    config->slots_are_threads = threads;
    TRY(submit_config_read(&config->arena, doc_get(doc, "submit"), &config->submit, error));
    config->pbs_resources = doc_get(doc, "pbs-resources");
    TRY(field_map(config->pbs_resources, NULL, error));
    doc_foreach (entry, config->pbs_resources)
        TRY(field_choice(entry, meanings, &(int){0}, error));
    TRY(field_names(&config->arena, doc_get(doc, "properties"), &config->properties, error));
    return field_names(&config->arena, doc_get(doc, "partitions"), &config->partitions, error);
}

static berth_status read_kubernetes(berth_config *config, const struct doc *doc, berth_error *error)
{
    static const char *const keys[] = {"resources", NULL};

    TRY(field_map(doc, keys, error));
    config->resources = doc_get(doc, "resources");
    return resources_check(config->resources, error);
}

/* With no document, all keys take their defaults. */
static berth_status read_config(berth_config *config, berth_error *error)
{
    static const char *const keys[] = {
        "reserved",   "policy", "groups",  "device-kinds",  "locality", "packing", "isolate-memory",
        "partitions", "ledger", "enforce", "time",          "isolate",  "berthd",  "kubernetes",
        "properties", "slots",  "submit",  "pbs-resources", NULL};
    static const char *const packings[] = {[PACKING_FILL] = "fill", [PACKING_BALANCE] = "balance", NULL};
    struct arena *arena = &config->arena;
    const struct doc *doc = config->document;
    int packing = PACKING_FILL;

    TRY(field_map(doc, keys, error));
    TRY(reserve_read(doc_get(doc, "reserved"), &config->reserve, error));
    TRY(policy_table_read(arena, doc_get(doc, "policy"), &config->policies, error));
    TRY(node_groups_read(arena, doc_get(doc, "groups"), &config->groups, error));
    TRY(read_kinds(config, doc_get(doc, "device-kinds"), error));
    TRY(node_groups_read(arena, doc_get(doc, "locality"), &config->localities, error));
    TRY(field_choice(doc_get(doc, "packing"), packings, &packing, error));
    config->packing = (enum packing)packing;
    TRY(read_enforcement(config, doc, error));
    TRY(read_kubernetes(config, doc_get(doc, "kubernetes"), error));
    TRY(service_config_read(arena, doc_get(doc, "berthd"), &config->kinds, &config->service, error));
    TRY(field_duration(doc_get(doc, "time"), &config->time, error));
    if (!config->time)
        return doc_expected(doc_get(doc, "time"), error, "more than 0, or forever");
    TRY(field_bool(doc_get(doc, "isolate-memory"), &config->isolate_memory, error));
    TRY(read_batch(config, doc, error));
    TRY(field_name(doc_get(doc, "ledger"), &config->host_ledger, error));
    if (config->host_ledger && config->host_ledger[0] != '/')
        return doc_expected(doc_get(doc, "ledger"), error, "the absolute path of a folder");
    return BERTH_OK;
}

/* A default file that exists but cannot be read is an error: its reserve would be lost. */
static const char *default_path(void)
{
    const char *path = secure_getenv("BERTH_CONFIG");

    if (path && *path)
        return path;
    return access(DEFAULT_CONFIG, F_OK) == 0 || errno != ENOENT ? DEFAULT_CONFIG : NULL;
}

/* From `json` if there is one, and else from the file `source` if there is one. */
static berth_status load(const char *source, json_t *json, berth_config **config, berth_error *error)
{
    CLEANUP(berth_config_freep) berth_config *loaded = calloc(1, sizeof *loaded);

    *config = NULL;
    if (!loaded)
        return fail_memory(error);
    for (int i = 0; i < BUILT_IN_KINDS; i++)
        strings_add(&loaded->arena, &loaded->kinds, device_kind_names[i]);
    loaded->time = FOREVER;
    if (loaded->arena.failed)
        return fail_memory(error);
    if (json)
        TRY(doc_from_json(&loaded->arena, source, 0, json, &loaded->document, error));
    else if (source)
        TRY(doc_read(&loaded->arena, source, &loaded->document, error));
    TRY(read_config(loaded, error));
    *config = TAKE(loaded);
    return BERTH_OK;
}

berth_status berth_config_load(const char *path, berth_config **config, berth_error *error)
{
    TRY(load(path ? path : default_path(), NULL, config, error));
    (*config)->named = path != NULL;
    return BERTH_OK;
}

berth_status config_from_json(const char *source, json_t *json, berth_config **config, berth_error *error)
{
    return load(json ? source : NULL, json, config, error);
}

static json_t *keys_to_json(const berth_config *config, const char *const *keys)
{
    json_t *json = json_object();

    for (; *keys; keys++)
        if (doc_get(config->document, *keys))
            json_put(&json, *keys, doc_to_json(doc_get(config->document, *keys)));
    return json;
}

#define RULE_KEYS "policy", "packing", "isolate-memory", "device-kinds"

json_t *config_rules_to_json(const berth_config *config)
{
    return keys_to_json(config, (const char *const[]){RULE_KEYS, NULL});
}

json_t *config_site_to_json(const berth_config *config)
{
    return keys_to_json(config,
                        (const char *const[]){RULE_KEYS, "slots", "time", "reserved", "groups", "locality",
                                              "partitions", "properties", "kubernetes", NULL});
}

void berth_config_free(berth_config *config)
{
    if (config)
        arena_free(&config->arena);
    free(config);
}
