/* Finds the policy for each resource of a task. */
#include <string.h>

#include "model/request/request.h"
#include "util/numbers.h"

/* False unless the entry's key is KIND:NAME. */
static bool key_as_want(const struct policy_entry *entry, struct terms terms, struct want *key)
{
    *key = (struct want){.selector = entry->resource,
                         .name = entry->resource ? selector_name(entry->resource) : NULL};
    return key->name &&
           selector_kind(key->selector, terms.kinds, entry->origin, &key->kind, NULL) == BERTH_OK;
}

static bool is_keyed(const struct policy_table *table, const char *selector)
{
    for (int i = 0; i < table->count; i++)
        if (table->entries[i].resource && strcmp(table->entries[i].resource, selector) == 0)
            return true;
    return false;
}

/* The want's own selector, or else one that names all its devices in other words. */
static const char *key_for(const struct policy_table *table, struct terms terms, const struct want *want)
{
    struct want key;

    if (want->name && is_keyed(table, want->selector))
        return want->selector;
    for (int i = table->count - 1; i >= 0; i--)
        if (key_as_want(&table->entries[i], terms, &key) &&
            terms.coverage(terms.machine, &key, want) == COVERS_ALL)
            return key.selector;
    return want->selector;
}

static bool is_asked_for(const struct task *task, const char *selector)
{
    for (int i = 0; i < task->want_count; i++)
        if (!task->wants[i].near && strcmp(task->wants[i].selector, selector) == 0)
            return true;
    return false;
}

/* A key that would be passed over must not let a hard policy be lost in silence. */
static berth_status check_key(const struct task *task, const struct policy_entry *entry, struct terms terms,
                              berth_error *error)
{
    struct want key;

    if (!key_as_want(entry, terms, &key) || is_asked_for(task, key.selector))
        return BERTH_OK;
    if (terms.coverage(terms.machine, &key, &key) == COVERS_NONE)
        return doc_fail(entry->origin, error, "\"%s\" names no device; berth topo lists them", key.selector);
    for (int i = 0; i < task->want_count && policy_is_hard(entry->policy); i++)
        if (!task->wants[i].near && terms.coverage(terms.machine, &key, &task->wants[i]) == COVERS_SOME)
            return doc_fail(entry->origin, error,
                            "%s is only some of %s; ask for the device as %s, or give %s the policy",
                            key.selector, task->wants[i].selector, key.selector, task->wants[i].selector);
    return BERTH_OK;
}

static void apply_table(struct task *task, const struct policy_table *table, struct terms terms)
{
    task->cpu_policy = policy_lookup(table, "cpu", NULL, task->cpu_policy);
    task->memory_policy = policy_lookup(table, "memory", NULL, task->memory_policy);
    task->huge_policy = policy_lookup(table, "hugepages", "memory", task->huge_policy);
    for (int i = 0; i < task->want_count; i++) {
        struct want *want = &task->wants[i];

        if (want->near)
            want->policy = policy_lookup(table, "near", NULL, want->policy);
        else
            want->policy = policy_lookup(table, key_for(table, terms, want), terms.kinds->item[want->kind],
                                         want->policy);
    }
}

berth_status task_settle_policies(struct task *task, const struct policy_table *own, struct terms terms,
                                  berth_error *error)
{
    TRY(policy_table_check(own, terms.kinds, false, error));
    for (int i = 0; i < own->count; i++)
        TRY(check_key(task, &own->entries[i], terms, error));
    task->cpu_policy = task->memory_policy = task->huge_policy = POLICY_BEST_EFFORT;
    for (int i = 0; i < task->want_count; i++)
        task->wants[i].policy =
            task->wants[i].kind == KIND_GPU && !task->wants[i].near ? POLICY_LOCAL_FIRST : POLICY_BEST_EFFORT;
    apply_table(task, terms.policies, terms);
    apply_table(task, own, terms);
    return BERTH_OK;
}
