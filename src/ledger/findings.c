#include "ledger/findings.h"

#include "util/doc/json.h"

struct finding *findings_add(struct findings *findings, const char *kind, const char *grant, const char *text)
{
    struct arena *arena = &findings->arena;
    struct finding *items = arena_grow(arena, findings->item, findings->count, sizeof *items);
    struct finding finding = {.kind = arena_shown(arena, kind),
                              .grant = arena_shown(arena, grant),
                              .text = arena_shown(arena, text),
                              .broken = true};

    if (arena->failed)
        return NULL;
    findings->item = items;
    items[findings->count] = finding;
    return &items[findings->count++];
}

void findings_free(struct findings *findings)
{
    arena_free(&findings->arena);
}

const char *finding_verdict(const struct finding *finding)
{
    if (finding->repaired)
        return "repaired";
    return finding->broken ? "broken" : "warning";
}

json_t *findings_to_json(const struct findings *findings)
{
    json_t *array = json_array();

    for (const struct finding *finding = findings->item; finding < findings->item + findings->count;
         finding++)
        json_push(&array, json_pack("{ssssss?sssoso}", "verdict", finding_verdict(finding), "kind",
                                    finding->kind, "grant", finding->grant, "reason", finding->text, "cpus",
                                    json_id_list(&finding->cpus), "numa", json_id_array(&finding->nodes)));
    return array;
}

static berth_status read_finding(json_t *json, struct findings *findings, berth_error *error)
{
    const char *verdict;
    const char *kind;
    const char *text;
    const char *cpus;
    const json_t *node;
    size_t index;

    if (json_unpack(json, "{ssssssss}", "verdict", &verdict, "kind", &kind, "reason", &text, "cpus", &cpus) !=
        0)
        return fail(error, BERTH_FAILED, "berthd's answer has a finding that cannot be read");
    struct finding *finding =
        findings_add(findings, kind, json_string_value(json_object_get(json, "grant")), text);
    if (!finding)
        return fail_memory(error);
    finding->repaired = word_is(verdict, "repaired");
    finding->broken = !word_is(verdict, "warning");
    idset_parse(cpus, &finding->cpus);
    json_array_foreach (json_object_get(json, "numa"), index, node)
        if (json_integer_value(node) >= 0 && json_integer_value(node) < MAX_IDS)
            idset_add(&finding->nodes, (int)json_integer_value(node));
    return BERTH_OK;
}

berth_status findings_from_json(const json_t *json, struct findings *findings, berth_error *error)
{
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(read_finding(json_array_get(json, i), findings, error));
    return BERTH_OK;
}
