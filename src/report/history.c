/* Past jobs, as a table or as JSON. */
#include "base/json.h"
#include "ledger/remote.h"
#include "ledger/sql.h"
#include "report/report.h"
#include "report/table.h"

enum column { UID, STARTED, ENDED, ANSWER, COMMAND, EXIT_STATUS, PEAK_MEMORY };

struct listing {
    const berth_ledger *ledger;
    bool as_json;
    json_t *array;
    struct table table;
};

static bool is_known(sqlite3_stmt *row, enum column column)
{
    return sqlite3_column_type(row, (int)column) != SQLITE_NULL;
}

static json_t *number_or_null(sqlite3_stmt *row, enum column column)
{
    return is_known(row, column) ? json_integer(sqlite3_column_int64(row, (int)column)) : json_null();
}

static void add_json(struct listing *listing, sqlite3_stmt *row, const berth_answer *grant)
{
    json_t *json = answer_to_json(grant);

    put_owner(&json, (uid_t)sqlite3_column_int64(row, UID), sqlite3_column_int64(row, STARTED),
              sql_shown(&listing->table.arena, row, COMMAND));
    json_put(&json, "ended", json_string(utc_time(sqlite3_column_int64(row, ENDED)).text));
    json_put(&json, "exit_status", number_or_null(row, EXIT_STATUS));
    json_put(&json, "peak_memory", number_or_null(row, PEAK_MEMORY));
    json_push(&listing->array, json);
}

static void add_row(struct table *table, sqlite3_stmt *row, const berth_answer *grant)
{
    const struct part *total = answer_total(grant, &table->arena);
    const char *command = sql_shown(&table->arena, row, COMMAND);

    if (!total)
        return;
    table_put(table, grant->name);
    table_put(table, user_name((uid_t)sqlite3_column_int64(row, UID)).text);
    table_put(table, utc_time(sqlite3_column_int64(row, STARTED)).text);
    text_add_age(&table->cell, sqlite3_column_int64(row, ENDED) - sqlite3_column_int64(row, STARTED));
    table_next(table);
    if (is_known(row, EXIT_STATUS))
        text_printf(&table->cell, "%d", sqlite3_column_int(row, EXIT_STATUS));
    table_put(table, is_known(row, EXIT_STATUS) ? "" : "?");
    table_put(table, idset_phrase(&total->cpus).text);
    table_put(table, idset_phrase(&total->home).text);
    table_put(table, part_bytes(total, NONE, 0) ? size_rounded(part_bytes(total, NONE, 0)).text : "");
    table_put(table, is_known(row, PEAK_MEMORY)
                         ? size_rounded(MAX(sqlite3_column_int64(row, PEAK_MEMORY), 0)).text
                         : "?");
    table_put(table, command ? command : "");
}

static berth_status read_job(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct listing *listing = context;
    berth_answer *grant;
    berth_status status = sql_grant(listing->ledger, row, ANSWER, &grant, error);

    if (status == BERTH_OK && listing->as_json)
        add_json(listing, row, grant);
    else if (status == BERTH_OK)
        add_row(&listing->table, row, grant);
    berth_answer_free(grant);
    return status;
}

static berth_status describe(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    static const char *const headings[] = {"NAME", "USER",   "STARTED", "RAN",     "STATUS", "CPUS",
                                           "HOME", "MEMORY", "PEAK",    "COMMAND", NULL};
    struct listing listing = {
        .ledger = ledger, .as_json = format == BERTH_FORMAT_JSON, .array = json_array()};
    struct text lines = {0};
    berth_status status = ledger_connect(ledger, false, error);

    table_head(&listing.table, headings);
    if (status == BERTH_OK && ledger->db)
        status = sql_run(
            ledger,
            "SELECT uid, started, ended, answer, command, exit_status, peak_memory FROM history ORDER BY id",
            NULL, read_job, &listing, error);
    bool empty = listing.table.cells.count == listing.table.columns;
    table_finish(&listing.table, &lines);
    if (empty)
        text_clear(&lines);
    if (listing.as_json)
        text_add_json(&lines, json_incref(listing.array));
    text_add(&lines, listing.as_json ? "\n" : empty ? "no past jobs\n" : "");
    json_decref(listing.array);
    *text = NULL;
    if (status == BERTH_OK)
        return text_take(&lines, text, error);
    text_free(&lines);
    return status;
}

berth_status berth_ledger_history(berth_ledger *ledger, berth_format format, char **text, berth_error *error)
{
    return ledger->socket ? remote_report(ledger, "history", format, text, error)
                          : describe(ledger, format, text, error);
}
