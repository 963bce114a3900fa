/* Reads the ledger, and works out from it what is free. */
#include <string.h>

#include "base/duration.h"
#include "base/json_read.h"
#include "ledger/confine.h"
#include "ledger/history.h"
#include "ledger/liveness.h"
#include "ledger/queue.h"
#include "ledger/slurm_host.h"
#include "ledger/sql.h"

struct loader {
    berth_ledger *ledger;
    struct snapshot *snapshot;
    struct entry *gone;
    int gone_count;
};

enum column { UID, CREATED, REQUEST, ANSWER, TOKEN, BOOT, PROCESSES, KEEPER, HOLDER, COMMAND, NAME };

static bool is_gone(const berth_ledger *ledger, const struct entry *entry, const char *boot)
{
    const berth_answer *grant = entry->grant;

    if (ledger_has_rebooted(ledger, boot))
        return true;
    /* berthd kills what runs in an expired grant, and could not once the grant had gone. */
    if (!grant->is_job)
        return grant->expires && grant->expires * 1000 <= milliseconds_now() &&
               !(ledger->caller.served ? job_is_alive(ledger->leases, entry)
                                       : enforcement_is_occupied(grant));
    return !job_is_alive(ledger->leases, entry);
}

static berth_status read_entry(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct loader *loader = context;
    struct snapshot *snapshot = loader->snapshot;
    struct arena *arena = &snapshot->arena;
    struct entry entry = {
        .uid = (uid_t)sqlite3_column_int64(row, UID),
        .created = sqlite3_column_int64(row, CREATED),
        .request = arena_string(arena, sql_text(row, REQUEST)),
        .processes = arena_string(arena, sql_text(row, PROCESSES)),
        .keeper = arena_string(arena, sql_text(row, KEEPER)),
        .holder = arena_string(arena, sql_text(row, HOLDER)),
        .command = sql_shown(arena, row, COMMAND),
    };

    TRY(sql_grant(loader->ledger, row, ANSWER, &entry.grant, error));
    /* Under another name than its row's, it could never be released. */
    if (!sql_text(row, NAME) || strcmp(sql_text(row, NAME), entry.grant->name) != 0 ||
        !sql_text(row, REQUEST) || !sql_text(row, TOKEN)) {
        berth_answer_free(entry.grant);
        return ledger_damage(loader->ledger, "cannot read a grant", error);
    }
    entry.grant->token = sql_shown(&entry.grant->arena, row, TOKEN);
    entry.grant->is_job = entry.command != NULL;
    bool gone = entry.grant->token && !arena->failed && is_gone(loader->ledger, &entry, sql_text(row, BOOT));
    struct entry **entries = gone ? &loader->gone : &snapshot->entries;
    int *count = gone ? &loader->gone_count : &snapshot->count;
    struct entry *grown = arena_grow(arena, *entries, *count, sizeof entry);
    if (arena->failed || !entry.grant->token) {
        berth_answer_free(entry.grant);
        return fail_memory(error);
    }
    *entries = grown;
    grown[(*count)++] = entry;
    if (!gone)
        vacancy_book(&snapshot->vacancy, entry.grant);
    return BERTH_OK;
}

static berth_status read_drains(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct loader *loader = context;
    struct drains *drains = &loader->snapshot->drains;
    json_t *devices;

    TRY(json_read_stored(sql_text(row, 2), &devices, error));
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
    return valid ? BERTH_OK : ledger_damage(loader->ledger, "cannot read the drains", error);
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

/* A named grant has a cgroup only while commands run in it. */
static berth_status forget_if_idle(berth_ledger *ledger, bool reclaim, berth_answer *grant,
                                   berth_error *error)
{
    if (grant->is_job || !grant->cgroup || enforcement_is_occupied(grant))
        return BERTH_OK;
    if (reclaim)
        enforcement_undo(grant);
    confine_forget(grant);
    return reclaim ? confine_record(ledger, grant, error) : BERTH_OK;
}

static berth_status read_tables(struct loader *loader, bool reclaim, berth_error *error)
{
    berth_ledger *ledger = loader->ledger;
    struct snapshot *snapshot = loader->snapshot;

    TRY(sql_run(ledger,
                "SELECT uid, created, request, answer, token, boot, processes, keeper, holder, command, name"
                " FROM grants ORDER BY id",
                NULL, read_entry, loader, error));
    TRY(sql_run(ledger, "SELECT cpus, nodes, devices FROM drains", NULL, read_drains, loader, error));
    TRY(queue_load(ledger, reclaim, snapshot, error));
    for (int i = 0; i < snapshot->count; i++)
        TRY(forget_if_idle(ledger, reclaim, snapshot->entries[i].grant, error));
    for (int i = 0; i < loader->gone_count && reclaim; i++)
        TRY(history_retire(ledger, loader->gone[i].grant, error));
    return BERTH_OK;
}

berth_status snapshot_load(berth_ledger *ledger, bool reclaim, struct snapshot *snapshot, berth_error *error)
{
    struct loader loader = {.ledger = ledger, .snapshot = snapshot};

    *snapshot = (struct snapshot){0};
    if (!vacancy_init(&snapshot->vacancy, ledger->machine, &snapshot->drains, &snapshot->arena))
        return fail_memory(error);
    snapshot->slurm_host = slurm_host_reason(ledger, &snapshot->arena);
    berth_status status = ledger->db ? read_tables(&loader, reclaim, error) : BERTH_OK;
    for (int i = 0; i < loader.gone_count; i++)
        berth_answer_free(loader.gone[i].grant);
    return status == BERTH_OK ? find_problems(ledger, snapshot, error) : status;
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
