/* The ledger's grants, as a table or as JSON. */
#include <time.h>

#include "report/report.h"
#include "report/table.h"
#include "util/doc/json.h"

static json_t *describe(const struct grant *grant)
{
    json_t *json = grant_to_json(grant);

    json_put(&json, "kind", json_string(grant_kind_name(grant->kind)));
    put_owner(&json, grant->uid, grant->created, grant->command);
    json_put(&json, "leftovers", json_boolean(grant->leftovers));
    json_put(&json, "problems", json_strings(&grant->problems));
    return json;
}

/* By name, since berthd tells no tokens. */
static bool is_step_within(const berth_snapshot *snapshot, const struct grant *step,
                           const struct grant *grant)
{
    for (int depth = 0; step && depth < snapshot->step_count; depth++)
        if ((step = snapshot_find(snapshot, step->step_of)) == grant)
            return true;
    return false;
}

static json_t *listed_grant_to_json(const berth_snapshot *snapshot, const struct grant *grant)
{
    json_t *json = describe(grant);
    json_t *steps = json_array();

    for (int i = 0; i < snapshot->step_count; i++)
        if (is_step_within(snapshot, &snapshot->steps[i], grant))
            json_push(&steps, describe(&snapshot->steps[i]));
    json_put(&json, "steps", steps);
    return json;
}

static json_t *waiter_to_json(const struct waiter *waiter)
{
    json_t *json = json_pack("{ssssss?ss}", "status", "waiting", "name", waiter->name, "reason",
                             waiter->reason, "kind", waiter->command ? "job" : "named");

    put_owner(&json, waiter->uid, waiter->created, waiter->command);
    return json;
}

static void add_row(struct table *table, const struct grant *grant)
{
    enum { MAX_DEVICES_LISTED = 4 };
    const struct task_alloc *total = placement_total(&grant->placement, &table->arena);

    if (!total)
        return;
    int64_t huge_bytes = task_alloc_huge_bytes(total, NONE);
    strbuf_printf(&table->cell, "%s%s", grant->step_of ? "  " : "", grant->name);
    table_next(table);
    table_put(table, user_name(grant->uid).text);
    strbuf_add_age(&table->cell, time(NULL) - grant->created);
    table_next(table);
    if (grant->expires)
        strbuf_add_age(&table->cell, grant->expires - time(NULL));
    table_next(table);
    table_put(table, idset_shortstr(&total->cpus).text);
    table_put(table, idset_shortstr(&total->home).text);
    table_put(table,
              task_alloc_bytes(total, NONE, 0) ? size_rounded(task_alloc_bytes(total, NONE, 0)).text : "");
    table_put(table, huge_bytes ? size_rounded(huge_bytes).text : "");
    for (int i = 0; i < MIN(total->device_count, MAX_DEVICES_LISTED); i++)
        strbuf_printf(&table->cell, "%s%s", i ? "," : "", total->devices[i].name);
    if (total->device_count > MAX_DEVICES_LISTED)
        strbuf_printf(&table->cell, " and %d more", total->device_count - MAX_DEVICES_LISTED);
    table_next(table);
    if (grant->leftovers)
        strbuf_add(&table->cell, grant->command ? "(leftovers of) " : "(leftovers)");
    strbuf_add(&table->cell, grant->command ? grant->command : "");
    table_next(table);
}

static void add_table(struct strbuf *text, const berth_snapshot *snapshot)
{
    static const char *const headings[] = {"NAME",   "USER",      "AGE",     "LEFT",    "CPUS", "HOME",
                                           "MEMORY", "HUGEPAGES", "DEVICES", "COMMAND", NULL};
    struct table table = {0};

    strbuf_printf(text, "ledger: %s\n", snapshot->place.description);
    if (drains_matter(snapshot->usage->drains, snapshot->machine)) {
        strbuf_add(text, "drained: ");
        strbuf_add_drains(text, snapshot->usage->drains, snapshot->machine);
        strbuf_add(text, "\n");
    }
    if (!snapshot->count) {
        strbuf_add(text, "no grants\n");
        return;
    }
    table_head(&table, headings);
    for (int i = 0; i < snapshot->count; i++) {
        add_row(&table, &snapshot->grants[i]);
        for (int j = 0; j < snapshot->step_count; j++)
            if (is_step_within(snapshot, &snapshot->steps[j], &snapshot->grants[i]))
                add_row(&table, &snapshot->steps[j]);
    }
    table_finish(&table, text);
}

static void add_waiters(struct strbuf *text, const berth_snapshot *snapshot)
{
    static const char *const headings[] = {"WAITING", "USER", "FOR", "BECAUSE", NULL};
    struct table table = {0};

    if (!snapshot->waiter_count)
        return;
    strbuf_add(text, "\n");
    table_head(&table, headings);
    for (int i = 0; i < snapshot->waiter_count; i++) {
        const struct waiter *waiter = &snapshot->waiters[i];

        table_put(&table, waiter->name);
        table_put(&table, user_name(waiter->uid).text);
        strbuf_add_age(&table.cell, time(NULL) - waiter->created);
        table_next(&table);
        table_put(&table, waiter->reason ? waiter->reason : "");
    }
    table_finish(&table, text);
}

void strbuf_add_list(struct strbuf *text, const berth_snapshot *snapshot)
{
    add_table(text, snapshot);
    add_waiters(text, snapshot);
}

json_t *list_to_json(const berth_snapshot *snapshot)
{
    json_t *list = json_array();

    for (int i = 0; i < snapshot->count; i++)
        json_push(&list, listed_grant_to_json(snapshot, &snapshot->grants[i]));
    for (int i = 0; i < snapshot->waiter_count; i++)
        json_push(&list, waiter_to_json(&snapshot->waiters[i]));
    return list;
}
