/* Finds the policy for each resource of a task. */
#include <string.h>

#include "model/request/request.h"
#include "util/numbers.h"

/* False unless the entry's key is KIND:NAME. */
static bool key_as_device_req(const struct policy_entry *entry, struct compile_ctx ctx,
                              struct device_req *key)
{
    *key = (struct device_req){.selector = entry->resource,
                               .name = entry->resource ? selector_name(entry->resource) : NULL};
    return key->name && selector_kind(key->selector, ctx.kinds, entry->origin, &key->kind, NULL) == BERTH_OK;
}

static bool is_keyed(const struct policy_table *table, const char *selector)
{
    for (int i = 0; i < table->count; i++)
        if (table->entries[i].resource && strcmp(table->entries[i].resource, selector) == 0)
            return true;
    return false;
}

/* The device request's own selector, or else one that names all its devices in other words. */
static const char *key_for(const struct policy_table *table, struct compile_ctx ctx,
                           const struct device_req *req)
{
    struct device_req key;

    if (req->name && is_keyed(table, req->selector))
        return req->selector;
    for (int i = table->count - 1; i >= 0; i--)
        if (key_as_device_req(&table->entries[i], ctx, &key) &&
            ctx.coverage(ctx.machine, &key, req) == COVERS_ALL)
            return key.selector;
    return req->selector;
}

static bool is_asked_for(const struct task *task, const char *selector)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (!task->device_reqs[i].near && strcmp(task->device_reqs[i].selector, selector) == 0)
            return true;
    return false;
}

/* A key that would be passed over must not let a hard policy be lost in silence. */
static berth_status check_key(const struct task *task, const struct policy_entry *entry,
                              struct compile_ctx ctx, berth_error *error)
{
    struct device_req key;

    if (!key_as_device_req(entry, ctx, &key) || is_asked_for(task, key.selector))
        return BERTH_OK;
    if (ctx.coverage(ctx.machine, &key, &key) == COVERS_NONE)
        return doc_fail(entry->origin, error, "\"%s\" names no device; berth topo lists them", key.selector);
    for (int i = 0; i < task->device_req_count && policy_is_hard(entry->policy); i++)
        if (!task->device_reqs[i].near &&
            ctx.coverage(ctx.machine, &key, &task->device_reqs[i]) == COVERS_SOME)
            return doc_fail(entry->origin, error,
                            "%s is only some of %s; ask for the device as %s, or give %s the policy",
                            key.selector, task->device_reqs[i].selector, key.selector,
                            task->device_reqs[i].selector);
    return BERTH_OK;
}

static void apply_table(struct task *task, const struct policy_table *table, struct compile_ctx ctx)
{
    task->cpu_policy = policy_lookup(table, "cpu", NULL, task->cpu_policy);
    task->memory_policy = policy_lookup(table, "memory", NULL, task->memory_policy);
    task->huge_policy = policy_lookup(table, "hugepages", "memory", task->huge_policy);
    for (int i = 0; i < task->device_req_count; i++) {
        struct device_req *req = &task->device_reqs[i];

        if (req->near)
            req->policy = policy_lookup(table, "near", NULL, req->policy);
        else
            req->policy =
                policy_lookup(table, key_for(table, ctx, req), ctx.kinds->item[req->kind], req->policy);
    }
}

berth_status task_settle_policies(struct task *task, const struct policy_table *own, struct compile_ctx ctx,
                                  berth_error *error)
{
    TRY(policy_table_check(own, ctx.kinds, false, error));
    for (int i = 0; i < own->count; i++)
        TRY(check_key(task, &own->entries[i], ctx, error));
    task->cpu_policy = task->memory_policy = task->huge_policy = POLICY_BEST_EFFORT;
    for (int i = 0; i < task->device_req_count; i++)
        task->device_reqs[i].policy = task->device_reqs[i].kind == KIND_GPU && !task->device_reqs[i].near
                                          ? POLICY_LOCAL_FIRST
                                          : POLICY_BEST_EFFORT;
    apply_table(task, ctx.policies, ctx);
    apply_table(task, own, ctx);
    return BERTH_OK;
}
