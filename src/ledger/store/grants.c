/* The table of grants. A grant's placement and enforcement are stored as its JSON answer. */
#include <stdio.h>

#include "ledger/store/footprint.h"
#include "ledger/store/format.h"
#include "ledger/store/sql.h"
#include "util/doc/json.h"

enum {
    NAME,
    ANSWER,
    UID,
    CREATED,
    REQUEST,
    TOKEN,
    COMMAND,
    BOOT,
    PROCESSES,
    KEEPER,
    HOLDER,
    PARENT,
    JOINED,
    ADOPTED,
    RELEASED,
    OUTCOME,
    IS_INTACT,
    PREVIOUS,
    MOVER,
    CPU_OFFSET
};

#define COLUMNS_OF_1 "name, answer, uid, created, request, token, command, boot, processes, keeper, holder"
#define COLUMNS_OF_2 "parent, joined, adopted, released, outcome, checksum = " GRANT_CHECKSUM
#define COLUMNS_OF_3 "previous, mover, cpu_offset"

struct reader {
    const berth_ledger *ledger;
    grant_visitor *visit;
    void *context;
    int count;
};

struct summing_reader {
    struct reader reader;
    berth_ledger *ledger;
    berth_snapshot *snapshot;
    struct footprint_sums sums;
    struct sql_statement by_id; /* prepared when it is first needed */
};

static void summing_reader_free(struct summing_reader *reader)
{
    footprint_sums_free(&reader->sums);
    sql_statement_free(&reader->by_id);
}

static berth_status read_answer(const berth_ledger *ledger, sqlite3_stmt *row, struct grant *grant,
                                berth_error *error)
{
    json_auto_t *json = NULL;

    TRY(json_read_stored(sql_text(row, ANSWER), &json, error));
    berth_status status = grant_from_json(ledger->machine, json, grant, error);
    if (status == BERTH_NO_MEMORY)
        return status;
    /* Under another name than its row's, it could never be released. */
    if (status != BERTH_OK || !grant->name || !sql_text(row, NAME) ||
        strcmp(sql_text(row, NAME), grant->name) != 0 || !sql_text(row, REQUEST) || !sql_text(row, TOKEN))
        return ledger_damage(ledger, "cannot read a grant", error);
    return sqlite3_column_int(row, IS_INTACT)
               ? BERTH_OK
               : ledger_damage(ledger, "a grant does not match its checksum", error);
}

static berth_status read_grant(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct reader *reader = context;
    CLEANUP(grant_free) struct grant grant = {0};
    struct arena *arena = &grant.placement.arena;

    TRY(read_answer(reader->ledger, row, &grant, error));
    reader->count++;
    grant.uid = (uid_t)sqlite3_column_int64(row, UID);
    grant.created = sqlite3_column_int64(row, CREATED);
    grant.command = sql_shown(arena, row, COMMAND);
    if (grant.command)
        grant.kind = BERTH_GRANT_JOB;
    else if (grant.kind == BERTH_GRANT_NONE)
        grant.kind = BERTH_GRANT_NAMED;
    grant.token = sql_shown(arena, row, TOKEN);
    grant.request = arena_string(arena, sql_text(row, REQUEST));
    grant.boot = arena_string(arena, sql_text(row, BOOT));
    grant.processes = arena_string(arena, sql_text(row, PROCESSES));
    grant.keeper = arena_string(arena, sql_text(row, KEEPER));
    grant.holder = arena_string(arena, sql_text(row, HOLDER));
    grant.parent = arena_string(arena, sql_text(row, PARENT));
    grant.joined = arena_string(arena, sql_text(row, JOINED));
    grant.adopted = sqlite3_column_int(row, ADOPTED);
    grant.released = sqlite3_column_int(row, RELEASED);
    grant.outcome = outcome_named(sql_text(row, OUTCOME));
    grant.previous = arena_string(arena, sql_text(row, PREVIOUS));
    grant.mover = arena_string(arena, sql_text(row, MOVER));
    grant.cpu_offset = sqlite3_column_int64(row, CPU_OFFSET);
    return arena->failed ? fail_memory(error) : reader->visit(reader->context, &grant, error);
}

berth_status store_read_grants(berth_ledger *ledger, grant_visitor *visit, void *context, berth_error *error)
{
    char query[512];

    snprintf(query, sizeof query, "SELECT " COLUMNS_OF_1 ", %s, %s FROM grants ORDER BY id",
             ledger->format < 2 ? "NULL, NULL, NULL, NULL, NULL, 1" : COLUMNS_OF_2,
             ledger->format < 3 ? "NULL, NULL, NULL" : COLUMNS_OF_3);
    return sql_run(ledger, query, NULL, read_grant, &(struct reader){ledger, visit, context, 0}, error);
}

static berth_status sum_or_read(void *context, sqlite3_stmt *row, berth_error *error)
{
    struct summing_reader *reader = context;
    berth_snapshot *snapshot = reader->snapshot;
    const char *name = sql_text(row, 1);
    const char *token = sql_text(row, 2);
    const char *footprint = sql_text(row, 3);

    if (name && token && footprint &&
        footprint_sums_add(&reader->sums, snapshot->machine, name, token, footprint)) {
        strings_add(&snapshot->arena, &snapshot->summed_names, name);
        strings_add(&snapshot->arena, &snapshot->summed_tokens, token);
        return BERTH_OK;
    }
    if (!reader->by_id.prepared)
        TRY(sql_prepare(reader->ledger,
                        "SELECT " COLUMNS_OF_1 ", " COLUMNS_OF_2 ", " COLUMNS_OF_3
                        " FROM grants WHERE id = ?",
                        &reader->by_id, error));
    int before = reader->reader.count;
    TRY(sql_repeat_query(&reader->by_id, (const char *const[]){sql_decimal(sqlite3_column_int64(row, 0))},
                         read_grant, &reader->reader, error));
    return reader->reader.count > before ? BERTH_OK
                                         : ledger_damage(reader->ledger, "cannot find a grant", error);
}

berth_status store_sum_grants(berth_ledger *ledger, const char *but, berth_snapshot *snapshot,
                              grant_visitor *visit, void *context, berth_error *error)
{
    CLEANUP(summing_reader_free)
    struct summing_reader reader = {
        .reader = {ledger, visit, context, 0}, .ledger = ledger, .snapshot = snapshot};

    TRY(sql_run(ledger,
                "SELECT id, name, token, CASE WHEN name IS NOT ? THEN footprint END FROM grants ORDER BY id",
                (const char *const[]){but}, sum_or_read, &reader, error));
    if (reader.sums.arena.failed || snapshot->arena.failed)
        return fail_memory(error);
    for (int i = 0; i < reader.sums.count; i++)
        if (!snapshot_add_grant(snapshot, &reader.sums.sums[i]))
            return fail_memory(error);
    snapshot->usage->grants += snapshot->summed_names.count - reader.sums.count;
    return BERTH_OK;
}

berth_status store_insert_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf answer = {0};
    CLEANUP(strbuf_free) struct strbuf footprint = {0};

    strbuf_add_grant(&answer, grant);
    strbuf_add_footprint(&footprint, grant);
    if (answer.failed || footprint.failed)
        return fail_memory(error);
    const char *const values[] = {
        grant->name,    answer.data,   sql_decimal(grant->uid), sql_decimal(grant->created),
        grant->request, grant->token,  grant->command,          grant->boot,
        grant->parent,  grant->holder, footprint.data};
    return sql_run(
        ledger,
        "INSERT INTO grants (name, answer, uid, created, request, token, command, boot, parent, holder,"
        " footprint, checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, checksum(?1, ?2, ?3, ?4, ?5, ?6, ?7, "
        "?8, ?9))",
        values, NULL, NULL, error);
}

berth_status store_update_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf answer = {0};
    CLEANUP(strbuf_free) struct strbuf footprint = {0};

    strbuf_add_grant(&answer, grant);
    strbuf_add_footprint(&footprint, grant);
    if (answer.failed || footprint.failed)
        return fail_memory(error);
    const char *const values[] = {grant->name,
                                  answer.data,
                                  grant->joined,
                                  sql_decimal(grant->released),
                                  grant->outcome ? outcome_name(grant->outcome) : NULL,
                                  footprint.data,
                                  grant->token};
    return sql_run(
        ledger,
        "UPDATE grants SET name = ?, answer = ?, joined = ?, released = ?, outcome = ?, footprint = ?,"
        " checksum = checksum(?1, ?2, uid, created, request, token, command, boot, parent)"
        " WHERE token = ?",
        values, NULL, NULL, error);
}

berth_status store_change_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    const char *const values[] = {grant->request, grant->previous, grant->mover,
                                  sql_decimal(grant->cpu_offset), grant->token};

    TRY(sql_run(ledger,
                "UPDATE grants SET request = ?, previous = ?, mover = ?, cpu_offset = ? WHERE token = ?",
                values, NULL, NULL, error));
    return store_update_grant(ledger, grant, error);
}

berth_status store_end_move(berth_ledger *ledger, const struct grant *grant, bool is_done, berth_error *error)
{
    return sql_run(ledger,
                   is_done ? "UPDATE grants SET mover = NULL, previous = NULL WHERE token = ?"
                           : "UPDATE grants SET mover = NULL WHERE token = ?",
                   (const char *const[]){grant->token}, NULL, NULL, error);
}

berth_status store_set_processes(berth_ledger *ledger, const struct grant *job, const char *processes,
                                 const char *keeper, bool *found, berth_error *error)
{
    const char *const values[] = {processes, keeper, sql_decimal(job->adopted), job->token};

    TRY(sql_run(ledger, "UPDATE grants SET processes = ?, keeper = ?, adopted = ? WHERE token = ?", values,
                NULL, NULL, error));
    *found = sqlite3_changes(ledger->db) > 0;
    return BERTH_OK;
}

berth_status store_delete_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    const char *const values[] = {grant->name, grant->token};

    return sql_run(ledger, "DELETE FROM grants WHERE name = ? AND token = ?", values, NULL, NULL, error);
}

berth_status store_count_ever(berth_ledger *ledger, bool with_waiters, int64_t *count, berth_error *error)
{
    return sql_number(ledger,
                      with_waiters ? "SELECT total(seq) FROM sqlite_sequence"
                                   : "SELECT total(seq) FROM sqlite_sequence WHERE name = 'grants'",
                      count, error);
}
