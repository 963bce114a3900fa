/* The table of waiters. */
#include "ledger/store/sql.h"

enum {
    NAME,
    UID,
    CREATED,
    REQUEST,
    COMMAND,
    TOKEN,
    CPUS,
    PREFER_UNTIL,
    GIVE_UP_AT,
    BOOT,
    HOLDER,
    REASON,
    CLAIM,
    FREE_BY,
    CAPPED,
    LOOKED_AT,
    PARENT
};

#define FIXED_COLUMNS                                                                                        \
    "name, uid, created, request, command, token, cpus, prefer_until, give_up_at, boot, holder"

#define COLUMNS_OF_1 FIXED_COLUMNS ", reason, claim, free_by, capped, looked_at"

struct reader {
    const berth_ledger *ledger;
    berth_snapshot *snapshot;
};

static berth_status read_waiter(void *context, sqlite3_stmt *row, berth_error *error)
{
    const struct reader *reader = context;
    struct arena *arena = &reader->snapshot->arena;

    if (!sql_text(row, NAME) || !sql_text(row, REQUEST))
        return ledger_damage(reader->ledger, "cannot read a waiter", error);
    const struct waiter waiter = {
        .name = sql_shown(arena, row, NAME),
        .uid = (uid_t)sqlite3_column_int64(row, UID),
        .created = sqlite3_column_int64(row, CREATED),
        .request = arena_string(arena, sql_text(row, REQUEST)),
        .command = sql_shown(arena, row, COMMAND),
        .token = sql_shown(arena, row, TOKEN),
        .cpus = arena_string(arena, sql_text(row, CPUS)),
        .deadlines = {sqlite3_column_int64(row, PREFER_UNTIL), sqlite3_column_int64(row, GIVE_UP_AT)},
        .boot = arena_string(arena, sql_text(row, BOOT)),
        .holder = arena_string(arena, sql_text(row, HOLDER)),
        .reason = sql_shown(arena, row, REASON),
        .reserved = arena_string(arena, sql_text(row, CLAIM)),
        .reserved_from = sqlite3_column_int64(row, FREE_BY),
        .capped = sqlite3_column_int(row, CAPPED),
        .looked_at = sqlite3_column_int64(row, LOOKED_AT),
        .parent = arena_string(arena, sql_text(row, PARENT)),
    };
    return snapshot_add_waiter(reader->snapshot, &waiter) ? BERTH_OK : fail_memory(error);
}

berth_status store_read_waiters(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error)
{
    const char *query = ledger->format == 1 ? "SELECT " COLUMNS_OF_1 ", NULL FROM waiters ORDER BY id"
                                            : "SELECT " COLUMNS_OF_1 ", parent FROM waiters ORDER BY id";

    return sql_run(ledger, query, NULL, read_waiter, &(struct reader){ledger, snapshot}, error);
}

berth_status store_insert_waiter(berth_ledger *ledger, const struct waiter *waiter, berth_error *error)
{
    const char *const values[] = {
        waiter->name,
        sql_decimal(waiter->uid),
        sql_decimal(waiter->created),
        waiter->request,
        waiter->command,
        waiter->token,
        waiter->cpus,
        sql_decimal(waiter->deadlines.prefer_until),
        sql_decimal(waiter->deadlines.give_up_at),
        waiter->boot,
        waiter->holder,
        waiter->parent,
    };

    return sql_run(
        ledger, "INSERT INTO waiters (" FIXED_COLUMNS ", parent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        values, NULL, NULL, error);
}

berth_status store_update_waiter(berth_ledger *ledger, const struct waiter *waiter, berth_error *error)
{
    const char *const values[] = {waiter->reason,
                                  waiter->reserved,
                                  sql_decimal(waiter->reserved_from),
                                  sql_decimal(waiter->capped),
                                  sql_decimal(waiter->looked_at),
                                  waiter->name};

    return sql_run(
        ledger,
        "UPDATE waiters SET reason = ?, claim = ?, free_by = ?, capped = ?, looked_at = ? WHERE name = ?",
        values, NULL, NULL, error);
}

berth_status store_delete_waiter(berth_ledger *ledger, const char *name, berth_error *error)
{
    return sql_run(ledger, "DELETE FROM waiters WHERE name = ?", &name, NULL, NULL, error);
}

berth_status store_touch_served_waiters(berth_ledger *ledger, int64_t now, berth_error *error)
{
    const char *const values[] = {sql_decimal(now)};

    return sql_run(ledger, "UPDATE waiters SET looked_at = ? WHERE holder IS NOT NULL", values, NULL, NULL,
                   error);
}

berth_status store_skip_number(berth_ledger *ledger, berth_error *error)
{
    return sql_script(ledger,
                      "INSERT INTO sqlite_sequence SELECT 'waiters', 0 WHERE NOT EXISTS"
                      " (SELECT 1 FROM sqlite_sequence WHERE name = 'waiters');"
                      "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'waiters'",
                      error);
}
