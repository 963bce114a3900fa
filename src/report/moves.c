/* The moves of a rebalance, as a table or as JSON. */
#include "report/report.h"
#include "report/table.h"
#include "util/doc/json.h"

static const char *text_of(const json_t *json, const char *key)
{
    const char *text = json_string_value(json_object_get(json, key));

    return text ? text : "";
}

static void put_place(struct table *table, const json_t *place)
{
    struct idset cpus = {0};
    struct idset home = {0};
    const json_t *node;
    size_t index;

    idset_parse(text_of(place, "cpus"), &cpus);
    json_array_foreach (json_object_get(place, "home"), index, node)
        idset_add(&home, (int)((uint64_t)json_integer_value(node) % MAX_IDS));
    strbuf_printf(&table->cell, "%s on %s", idset_shortstr(&cpus).text, idset_named("node", &home).text);
    table_next(table);
}

static void add_table(struct strbuf *text, const json_t *moves, bool dry_run)
{
    static const char *const headings[] = {"NAME", "FROM", "TO", "MEMORY", "WHY", NULL};
    struct table table = {0};
    int64_t total = 0;
    const json_t *move;
    size_t index;

    table_head(&table, headings);
    json_array_foreach (moves, index, move) {
        int64_t bytes = json_integer_value(json_object_get(move, "bytes"));
        const char *waiter = text_of(move, "makes_room_for");

        total += bytes;
        table_put(&table, text_of(move, "name"));
        put_place(&table, json_object_get(move, "from"));
        put_place(&table, json_object_get(move, "to"));
        table_put(&table, size_rounded(bytes).text);
        strbuf_printf(&table.cell, "%s%s", *waiter ? "makes room for " : "a better place", waiter);
        table_next(&table);
    }
    table_finish(&table, text);
    strbuf_printf(text, "%s %zu job%s and %s of memory\n", dry_run ? "would move" : "moved", index,
                  plural((int64_t)index), size_rounded(total).text);
}

berth_status berth_ledger_rebalance(berth_ledger *ledger, bool dry_run, berth_format format, char **text,
                                    berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf lines = {0};
    json_auto_t *moves = NULL;

    *text = NULL;
    if (format > BERTH_FORMAT_JSON)
        return fail(error, BERTH_INVALID, "moves come as text or JSON");
    TRY(ledger->ops->rebalance(ledger, dry_run, &moves, error));
    if (format == BERTH_FORMAT_JSON) {
        strbuf_add_json(&lines, TAKE(moves));
        strbuf_add(&lines, "\n");
    } else if (json_array_size(moves)) {
        add_table(&lines, moves, dry_run);
    } else {
        strbuf_add(&lines, "nothing to move\n");
    }
    return strbuf_take(&lines, text, error);
}
