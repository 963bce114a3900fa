/* A ledger knows its machine by name rather than by hardware, which can change under running jobs. */
#include <string.h>

#include "ledger/store/sql.h"
#include "util/file.h"

struct comparison {
    const berth_ledger *ledger;
    char machine_id[64];
    bool recorded, current;
};

static bool agrees(const char *stored, const char *own)
{
    return stored && *stored && strcmp(stored, own) == 0;
}

static berth_status compare_machine(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct comparison *comparison = context;
    const berth_ledger *ledger = comparison->ledger;
    bool live = ledger->machine->origin == ORIGIN_LIVE;
    bool was_live = sqlite3_column_int(row, 0);
    bool same_name = agrees(sql_text(row, 1), ledger->machine->name);
    bool same_boot = agrees(sql_text(row, 3), ledger->boot);

    if (!sql_text(row, 1))
        return ledger_damage(ledger, "cannot read its machine", error);
    comparison->recorded = true;
    comparison->current = same_name && (!live || same_boot);
    /* A host may be renamed, and a container has a name of its own. */
    if (live == was_live &&
        (same_name || (live && (same_boot || agrees(sql_text(row, 2), comparison->machine_id)))))
        return BERTH_OK;
    return fail(error, BERTH_INVALID, "the ledger in %s is for the %s \"%s\", not for the %s \"%s\"; %s",
                ledger->place.folder, was_live ? "live host" : "described machine", sql_text(row, 1),
                live ? "live host" : "described machine", ledger->machine->name,
                was_live ? "use another folder" : "name its machine, or use another folder");
}

berth_status store_check_machine(berth_ledger *ledger, bool claim, berth_error *error)
{
    struct comparison comparison = {.ledger = ledger};
    bool live = ledger->machine->origin == ORIGIN_LIVE;

    if (live)
        file_read_line(comparison.machine_id, sizeof comparison.machine_id, "/etc/machine-id");
    TRY(sql_run(ledger, "SELECT live, name, machine_id, boot FROM machine", NULL, compare_machine,
                &comparison, error));
    if (!claim || (comparison.recorded && comparison.current))
        return BERTH_OK;
    const char *const values[] = {live ? "1" : "0", ledger->machine->name, comparison.machine_id,
                                  live ? ledger->boot : NULL};
    return sql_run(ledger,
                   "REPLACE INTO machine (rowid, live, name, machine_id, boot) VALUES (1, ?, ?, ?, ?)",
                   values, NULL, NULL, error);
}
