/* The table of drains, which has one row at most. */
#include "ledger/store/format.h"
#include "ledger/store/sql.h"
#include "util/doc/json.h"

struct reader {
    const berth_ledger *ledger;
    struct drains *drains;
};

static berth_status read_row(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    struct drains *drains = reader->drains;
    json_auto_t *devices = NULL;

    TRY(json_read_stored(sql_text(row, 2), &devices, error));
    bool valid = sqlite3_column_int(row, 3) && sql_text(row, 0) && sql_text(row, 1) &&
                 idset_parse(sql_text(row, 0), &drains->cpus) &&
                 idset_parse(sql_text(row, 1), &drains->nodes) && drains_read_devices(devices, drains);
    if (drains->arena.failed)
        return fail_memory(error);
    return valid ? BERTH_OK : ledger_damage(reader->ledger, "cannot read the drains", error);
}

berth_status store_read_drains(berth_ledger *ledger, struct drains *drains, berth_error *error)
{
    return sql_run(ledger,
                   ledger->format == 1 ? "SELECT cpus, nodes, devices, 1 FROM drains"
                                       : "SELECT cpus, nodes, devices, checksum = " DRAINS_CHECKSUM
                                         " FROM drains",
                   NULL, read_row, &(struct reader){ledger, drains}, error);
}

berth_status store_write_drains(berth_ledger *ledger, const struct drains *drains, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(strbuf_free) struct strbuf devices = {0};

    strbuf_add_json(&devices, json_strings(&drains->devices));
    const char *const values[] = {idset_string(&arena, &drains->cpus), idset_string(&arena, &drains->nodes),
                                  devices.data};
    if (arena.failed || devices.failed)
        return fail_memory(error);
    return sql_run(ledger,
                   "REPLACE INTO drains (rowid, cpus, nodes, devices, checksum)"
                   " VALUES (1, ?1, ?2, ?3, checksum(?1, ?2, ?3))",
                   values, NULL, NULL, error);
}
