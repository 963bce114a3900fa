/* Reads the ledger, and works out from it what is free. */
#include <string.h>

#include "base/duration.h"
#include "ledger/history.h"
#include "ledger/liveness.h"
#include "ledger/queue.h"
#include "ledger/sql.h"

struct loader {
    berth_ledger *ledger;
    struct snapshot *snapshot;
    struct strings gone;
};

enum column { NAME, UID, CREATED, REQUEST, ANSWER, TOKEN, BOOT, PROCESSES, COMMAND };

static berth_status report_damage(const berth_ledger *ledger, const char *what, berth_error *error)
{
    return fail(error, BERTH_FAILED, "the ledger in %s is damaged: cannot read %s", ledger->folder, what);
}

static berth_status read_answer(const berth_ledger *ledger, sqlite3_stmt *row, berth_answer **grant,
                                berth_error *error)
{
    json_t *json = sql_text(row, ANSWER) ? json_loads(sql_text(row, ANSWER), 0, NULL) : NULL;
    berth_status status = answer_from_json(ledger->machine, json, grant, error);

    json_decref(json);
    return status == BERTH_FAILED ? report_damage(ledger, "a grant", error) : status;
}

static bool is_gone(const berth_ledger *ledger, sqlite3_stmt *row, const berth_answer *grant)
{
    struct idset cpus = {0};
    struct job_marks job = {sql_text(row, TOKEN), sql_text(row, PROCESSES),
                            (uid_t)sqlite3_column_int64(row, UID), &cpus};
    const char *boot = sql_text(row, BOOT);

    if (!job.token)
        return grant->expires && grant->expires * 1000 <= milliseconds_now();
    if (boot && *boot && *ledger->boot && strcmp(boot, ledger->boot) != 0)
        return true;
    for (int i = 0; i < grant->part_count; i++)
        idset_unite(&cpus, &grant->parts[i].cpus);
    return !job_is_alive(ledger->leases, &job);
}

static berth_status read_entry(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct loader *loader = context;
    struct snapshot *snapshot = loader->snapshot;
    struct arena *arena = &snapshot->arena;
    berth_answer *grant;

    TRY(read_answer(loader->ledger, row, &grant, error));
    bool gone = is_gone(loader->ledger, row, grant);
    struct entry *entries =
        gone ? NULL : arena_grow(arena, snapshot->entries, snapshot->count, sizeof *entries);
    if (gone)
        strings_add(arena, &loader->gone, sql_text(row, NAME));
    if (!entries) {
        berth_answer_free(grant);
        return arena->failed ? fail_memory(error) : BERTH_OK;
    }
    grant->token = sql_shown(&grant->arena, row, TOKEN);
    snapshot->entries = entries;
    entries[snapshot->count++] = (struct entry){
        .grant = grant,
        .uid = (uid_t)sqlite3_column_int64(row, UID),
        .created = sqlite3_column_int64(row, CREATED),
        .request = arena_string(arena, sql_text(row, REQUEST)),
        .processes = arena_string(arena, sql_text(row, PROCESSES)),
        .command = sql_shown(arena, row, COMMAND),
    };
    vacancy_book(&snapshot->vacancy, grant);
    return arena->failed || grant->arena.failed ? fail_memory(error) : BERTH_OK;
}

static berth_status read_drains(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct loader *loader = context;
    struct drains *drains = &loader->snapshot->drains;
    json_t *devices = sql_text(row, 2) ? json_loads(sql_text(row, 2), 0, NULL) : NULL;
    bool valid = json_is_array(devices) && sql_text(row, 0) && sql_text(row, 1) &&
                 idset_parse(sql_text(row, 0), &drains->cpus) &&
                 idset_parse(sql_text(row, 1), &drains->nodes);
    const json_t *device;
    size_t index;

    json_array_foreach (devices, index, device) {
        valid = valid && json_is_string(device) && word_is_name(json_string_value(device));
        if (valid)
            strings_add(&drains->arena, &drains->devices, json_string_value(device));
    }
    json_decref(devices);
    if (drains->arena.failed)
        return fail_memory(error);
    return valid ? BERTH_OK : report_damage(loader->ledger, "the drains", error);
}

static berth_status find_problems(berth_ledger *ledger, struct snapshot *snapshot, berth_error *error)
{
    struct arena *arena = &ledger->warning_arena;
    const struct strings *of_machine = &ledger->machine->warnings;

    arena_free(arena);
    ledger->warnings = (struct strings){0};
    for (int i = 0; i < of_machine->count; i++)
        strings_add(arena, &ledger->warnings, of_machine->item[i]);
    for (int at = 0; at < snapshot->count; at++) {
        struct entry *entry = &snapshot->entries[at];

        vacancy_find_problems(&snapshot->vacancy, entry->grant, &snapshot->arena, &entry->problems);
        for (int i = 0; i < entry->problems.count; i++)
            strings_add(arena, &ledger->warnings,
                        arena_printf(arena, "grant %s: %s", entry->grant->name, entry->problems.item[i]));
    }
    return arena->failed || snapshot->arena.failed ? fail_memory(error) : BERTH_OK;
}

berth_status snapshot_load(berth_ledger *ledger, bool reclaim, struct snapshot *snapshot, berth_error *error)
{
    struct loader loader = {.ledger = ledger, .snapshot = snapshot};

    *snapshot = (struct snapshot){0};
    if (!vacancy_init(&snapshot->vacancy, ledger->machine, &snapshot->drains, &snapshot->arena))
        return fail_memory(error);
    if (ledger->db) {
        TRY(sql_run(ledger,
                    "SELECT name, uid, created, request, answer, token, boot, processes, command FROM grants "
                    "ORDER BY id",
                    NULL, read_entry, &loader, error));
        TRY(sql_run(ledger, "SELECT cpus, nodes, devices FROM drains", NULL, read_drains, &loader, error));
        TRY(queue_load(ledger, reclaim, snapshot, error));
    }
    for (int i = 0; i < loader.gone.count && reclaim; i++)
        TRY(history_retire(ledger, loader.gone.item[i], NULL, error));
    return find_problems(ledger, snapshot, error);
}

berth_status snapshot_read(berth_ledger *ledger, struct snapshot *snapshot, berth_error *error)
{
    *snapshot = (struct snapshot){0};
    TRY(ledger_connect(ledger, false, error));
    if (!ledger->db)
        return snapshot_load(ledger, false, snapshot, error);
    TRY(sql_begin(ledger, TRANSACTION_READ, error));
    return sql_end(ledger, snapshot_load(ledger, false, snapshot, error), error);
}

struct entry *snapshot_find(const struct snapshot *snapshot, const char *name)
{
    for (int i = 0; i < snapshot->count; i++)
        if (snapshot->entries[i].grant && strcmp(snapshot->entries[i].grant->name, name) == 0)
            return &snapshot->entries[i];
    return NULL;
}

void snapshot_free(struct snapshot *snapshot)
{
    for (int i = 0; i < snapshot->count; i++)
        berth_answer_free(snapshot->entries[i].grant);
    drains_free(&snapshot->drains);
    arena_free(&snapshot->arena);
    *snapshot = (struct snapshot){0};
}
