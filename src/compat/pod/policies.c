/*
 * Settles the policy for each resource of a pod's task. Flags win over a container's annotations, those over
 * the pod's, and those over the site's config.
 */
#include <string.h>

#include "compat/pod/place.h"

enum { LAYERS = 4 };

/* How many of the pool's devices a KIND:NAME key names; of all devices, if there is no pool. */
static enum coverage cover(const berth_machine *machine, const char *key, const struct resource *pool)
{
    int members = 0;
    int named = 0;
    int kind;

    if (!key || !selector_name(key) ||
        selector_kind(key, &machine->kinds, &(struct doc){0}, &kind, NULL) != BERTH_OK)
        return COVERS_NONE;
    if (pool && strcmp(key, pool->selector) == 0)
        return COVERS_ALL;
    for (int i = 0; i < machine->device_count; i++) {
        if (pool && !resource_has(machine, pool, i))
            continue;
        members++;
        named += device_is_selected(&machine->devices[i], kind, selector_name(key));
    }
    if (!named)
        return COVERS_NONE;
    return named < members ? COVERS_SOME : COVERS_ALL;
}

static berth_status check_resource_name(const struct pod_rules *rules, const struct policy_entry *entry)
{
    const struct pod *pod = rules->layout->pod;
    const char *names[MAX_POD_RESOURCES + 2] = {"hugepages", "near"};

    for (int i = 0; i < pod->resource_count; i++) {
        names[2 + i] = pod->resources[i].page_size ? "hugepages" : pod->resources[i].name;
        if (word_is(names[2 + i], entry->resource))
            return BERTH_OK;
    }
    if (machine_find_resource(rules->machine, entry->resource))
        return BERTH_OK;
    const char *nearest = word_nearest(entry->resource, names, 2 + pod->resource_count);
    if (nearest)
        return doc_fail(entry->origin, rules->error, "unknown resource; did you mean \"%s\"?", nearest);
    return doc_fail(entry->origin, rules->error,
                    "unknown resource: the pod does not ask for it, and the host has none");
}

static berth_status check_table(const struct pod_rules *rules, const struct policy_table *table)
{
    TRY(policy_table_check(table, &rules->machine->kinds, true, rules->error));
    for (const struct policy_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
        bool selects = entry->resource && selector_name(entry->resource);

        for (int i = 0; selects && i < rules->machine->resource_count; i++)
            selects = strcmp(entry->resource, rules->machine->resources[i].selector) != 0;
        if (key_is_extended_resource(entry->resource))
            TRY(check_resource_name(rules, entry));
        else if (selects && cover(rules->machine, entry->resource, NULL) == COVERS_NONE)
            return doc_fail(entry->origin, rules->error, "\"%s\" names no device", entry->resource);
    }
    return BERTH_OK;
}

berth_status pod_check_policies(const struct pod_rules *rules)
{
    const struct pod *pod = rules->layout->pod;

    TRY(check_table(rules, &rules->flags));
    TRY(check_table(rules, &pod->annotations.policies));
    for (int i = 0; i < pod->container_count; i++)
        TRY(check_table(rules, &pod->containers[i].annotations.policies));
    return BERTH_OK;
}

/* The resource's own name comes first, then a selector that covers its pool, then its kind. */
static berth_status look_up_pool(const struct pod_rules *rules, const struct policy_table *table,
                                 const struct resource *pool, enum policy *policy)
{
    const char *key = rules->machine->kinds.item[pool->kind];
    const char *broader = key;

    for (const struct policy_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
        enum coverage coverage = cover(rules->machine, entry->resource, pool);

        /* As for any request, the site's rule for some devices says nothing of a wider choice. */
        if (coverage == COVERS_SOME && policy_is_hard(entry->policy) &&
            table != &rules->machine->config->policies)
            return doc_fail(entry->origin, rules->error, "%s is only some of %s; give %s the policy",
                            entry->resource, pool->name, pool->name);
        if ((entry->resource && word_is(entry->resource, pool->name)) ||
            (coverage == COVERS_ALL && !key_is_extended_resource(key)))
            key = entry->resource;
    }
    *policy = policy_lookup(table, key, broader, *policy);
    return BERTH_OK;
}

static berth_status container_policy(const struct pod_rules *rules, const struct container_spec *container,
                                     const char *key, const struct resource *pool, enum policy *policy)
{
    const struct policy_table *tables[LAYERS] = {&rules->machine->config->policies,
                                                 &rules->layout->pod->annotations.policies,
                                                 &container->annotations.policies, &rules->flags};

    *policy = pool && pool->kind == KIND_GPU ? POLICY_LOCAL_FIRST : POLICY_BEST_EFFORT;
    for (int i = 0; i < LAYERS; i++) {
        if (pool)
            TRY(look_up_pool(rules, tables[i], pool, policy));
        else
            *policy = policy_lookup(tables[i], key, strcmp(key, "hugepages") == 0 ? "memory" : NULL, *policy);
    }
    return BERTH_OK;
}

static bool nodes_nest_in_sockets(const berth_machine *machine)
{
    for (int node = 0; node < machine->node_count; node++)
        if (machine->nodes[node].core_count && machine->nodes[node].socket == NONE)
            return false;
    return true;
}

/* Whether every placement that meets `one` meets `other`, or `other` is only a weaker preference. */
static bool suffices(const berth_machine *machine, enum policy one, enum policy other)
{
    if (one == other || other == POLICY_NONE)
        return true;
    if (!policy_is_hard(other))
        return policy_is_hard(one) || (other == POLICY_BEST_EFFORT && one != POLICY_NONE);
    return one == POLICY_SINGLE_NODE &&
           (other == POLICY_RESTRICTED || (other == POLICY_SINGLE_SOCKET && nodes_nest_in_sockets(machine)));
}

static bool uses(const struct container_spec *container, struct policy_subject subject)
{
    if (subject.pool)
        return subject.resource == NONE || container->needs.of[subject.resource] > 0;
    return strcmp(subject.key, "cpu") != 0 || container_has_cpus(container);
}

/* The first pass finds the strongest policy, and the second sees that it serves for all the others. */
berth_status pod_task_policy(const struct pod_rules *rules, int task, struct policy_subject subject,
                             enum policy *policy)
{
    const struct pod *pod = rules->layout->pod;
    int strongest = NONE;

    for (int turn = 0; turn < 2 * pod->container_count; turn++) {
        int index = turn % pod->container_count;
        const struct container_spec *container = &pod->containers[index];
        enum policy own;

        if (rules->layout->task_of[index] != task || !uses(container, subject))
            continue;
        TRY(container_policy(rules, container, subject.key, subject.pool, &own));
        if (strongest != NONE && suffices(rules->machine, *policy, own))
            continue;
        if (strongest == NONE || !policy_is_hard(*policy) || suffices(rules->machine, own, *policy)) {
            strongest = index;
            *policy = own;
        } else if (turn >= pod->container_count) {
            const struct container_spec *other = &pod->containers[strongest];

            return fail(rules->error, BERTH_INVALID,
                        "berth/policy.%s: containers %s and %s share a home, but ask for %s and %s for %s%s",
                        (container->annotations.policies.count ? container : other)->name, other->name,
                        container->name, policy_name(*policy), policy_name(own), subject.key,
                        pod->container_scope ? "" : "; berth/scope: container gives each its own");
        }
    }
    if (strongest == NONE)
        *policy = POLICY_BEST_EFFORT;
    return BERTH_OK;
}

static bool names_hard(const struct policy_table *table, const char *name)
{
    for (const struct policy_entry *entry = table->entries; entry < table->entries + table->count; entry++)
        if (entry->resource && word_is(entry->resource, name))
            return policy_is_hard(entry->policy);
    return false;
}

bool pod_has_hard_policy_for(const struct pod_rules *rules, int resource)
{
    const struct pod *pod = rules->layout->pod;
    const char *name = pod->resources[resource].name;

    for (int i = 0; i < pod->container_count; i++) {
        const struct policy_table *tables[LAYERS] = {&rules->machine->config->policies,
                                                     &pod->annotations.policies,
                                                     &pod->containers[i].annotations.policies, &rules->flags};
        bool is_hard = false;

        for (int layer = 0; layer < LAYERS && pod->containers[i].needs.of[resource]; layer++)
            is_hard = (is_hard || names_hard(tables[layer], name)) &&
                      policy_is_hard(policy_lookup(tables[layer], name, NULL, POLICY_RESTRICTED));
        if (is_hard)
            return true;
    }
    return false;
}

/* A policy that cannot be settled is reported when the task is written. */
static bool is_hard_for(const struct pod_rules *rules, const struct container_spec *container,
                        const char *key, const struct resource *pool)
{
    enum policy policy;

    return container_policy(rules, container, key, pool, &policy) != BERTH_OK || policy_is_hard(policy);
}

bool pod_container_is_strict(const struct pod_rules *rules, const struct container_spec *container)
{
    const struct pod *pod = rules->layout->pod;
    bool near = container->annotations.near || pod->annotations.near || doc_get(rules->flag_doc, "near");

    for (int i = POD_OTHERS; i < pod->resource_count; i++) {
        const struct resource *pool = machine_find_resource(rules->machine, pod->resources[i].name);

        if (container->needs.of[i] && (pool || pod->resources[i].page_size) &&
            is_hard_for(rules, container, "hugepages", pool))
            return true;
    }
    return (container_has_cpus(container) && is_hard_for(rules, container, "cpu", NULL)) ||
           is_hard_for(rules, container, "memory", NULL) ||
           (near && is_hard_for(rules, container, "near", NULL));
}

const char *pod_policy_key(const berth_machine *machine, const struct pod *pod, const char *selector)
{
    for (int i = POD_OTHERS; pod && i < pod->resource_count; i++) {
        const struct resource *pool = machine_find_resource(machine, pod->resources[i].name);

        if (pool && strcmp(pool->selector, selector) == 0)
            return pool->name;
    }
    return selector;
}
