/* Rebuilds a snapshot from the reports that berthd gives anyone, so that berthd need not draw as root. */
#include "report/survey.h"

#include <stdlib.h>

#include "base/json_read.h"
#include "ledger/remote.h"

static berth_status fetch(berth_ledger *ledger, const char *call, json_t **json, berth_error *error)
{
    char *text;

    TRY(remote_report(ledger, call, BERTH_FORMAT_JSON, &text, error));
    berth_status status = json_read(text, strlen(text), json, error);
    free(text);
    return status;
}

struct idset ids_in(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    struct idset ids = {0};
    const json_t *id;
    size_t index;

    if (json_is_string(value))
        idset_parse(json_string_value(value), &ids);
    json_array_foreach (value, index, id)
        if (json_integer_value(id) >= 0 && json_integer_value(id) < MAX_IDS)
            idset_add(&ids, (int)json_integer_value(id));
    return ids;
}

static int64_t grantable(const json_t *pool)
{
    return json_integer_value(json_object_get(pool, "grantable"));
}

/* berthd applies its own config, which may reserve more than the caller's. NULL on failure. */
static const berth_machine *with_reserves(struct arena *arena, const berth_machine *own,
                                          const json_t *topology)
{
    berth_machine *machine = arena_copy(arena, own, 1, sizeof *own);
    const json_t *served;
    size_t index;

    if (!machine ||
        !(machine->nodes = arena_copy(arena, own->nodes, (size_t)own->node_count, sizeof *own->nodes)))
        return NULL;
    machine->reserved_cpus = ids_in(topology, "reserved_cpus");
    json_array_foreach (json_object_get(topology, "numa"), index, served) {
        int node = machine_find_node(own, (int)json_integer_value(json_object_get(served, "id")));

        if (node != NONE)
            machine->nodes[node].capacity[ORDINARY] =
                grantable(json_object_get(served, "memory")) / BASE_PAGE;
    }
    return machine;
}

static void read_drains(const json_t *drained, struct drains *drains)
{
    const json_t *item;
    size_t index;

    drains->cpus = ids_in(drained, "cpus");
    drains->nodes = ids_in(drained, "numa");
    json_array_foreach (json_object_get(drained, "devices"), index, item)
        if (json_is_string(item))
            strings_add(&drains->arena, &drains->devices, json_string_value(item));
}

static berth_status rebuild(const berth_machine *own, const json_t *topology, const json_t *list,
                            struct snapshot *snapshot, berth_error *error)
{
    const berth_machine *machine = with_reserves(&snapshot->arena, own, topology);
    json_t *listed;
    size_t index;

    read_drains(json_object_get(topology, "drained"), &snapshot->drains);
    snapshot->entries = arena_array(&snapshot->arena, struct entry, json_array_size(list));
    if (!machine || !snapshot->entries || snapshot->drains.arena.failed ||
        !vacancy_init(&snapshot->vacancy, machine, &snapshot->drains, &snapshot->arena))
        return fail_memory(error);
    json_array_foreach (list, index, listed) {
        berth_answer *grant;

        if (!json_object_get(listed, "cpus"))
            continue; /* a waiter */
        TRY(answer_from_json(own, listed, &grant, error));
        snapshot->entries[snapshot->count++].grant = grant;
        vacancy_book(&snapshot->vacancy, grant);
    }
    return BERTH_OK;
}

berth_status survey_read(berth_ledger *ledger, struct snapshot *snapshot, berth_error *error)
{
    json_t *topology = NULL;
    json_t *list = NULL;

    if (!ledger->socket)
        return snapshot_read(ledger, snapshot, error);
    *snapshot = (struct snapshot){0};
    berth_status status = fetch(ledger, "topology", &topology, error);
    if (status == BERTH_OK)
        status = fetch(ledger, "list", &list, error);
    if (status == BERTH_OK)
        status = rebuild(ledger->machine, topology, list, snapshot, error);
    json_decref(topology);
    json_decref(list);
    return status;
}
