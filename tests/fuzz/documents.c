/* YAML and JSON, and what berth makes of them. */
#include <string.h>

#include "fuzz.h"
#include "model/alloc/answer.h"
#include "model/alloc/usage.h"
#include "model/machine/discover/builder_json.h"
#include "util/doc/yaml_write.h"

/* berth never writes a null or a merge key. */
static bool is_odd(const struct doc *doc)
{
    doc_foreach (child, doc)
        if (is_odd(child))
            return true;
    return doc->type == DOC_NULL || (doc->key && strcmp(doc->key, "<<") == 0);
}

/* The YAML that berth writes of a document has to read back as the same. */
bool fuzz_document(char *input, size_t length)
{
    const struct doc *doc, *again;
    struct arena arena = {0};
    struct strbuf yaml = {0};
    berth_error error;

    (void)input, (void)length;
    bool read = taken(doc_read(&arena, INPUT_FILE, &doc, &error), &error);
    json_t *json = read && doc->type == DOC_MAP && !is_odd(doc) ? doc_to_json(doc) : NULL;
    if (json_object_size(json)) {
        strbuf_add_yaml(&yaml, json_incref(json));
        expect_ok(doc_parse(&arena, "what was written", strbuf_string(&yaml), &again, &error), &error);
        json_t *other = doc_to_json(again);
        expect(json_equal(json, other), strbuf_string(&yaml));
        json_decref(other);
    }
    json_decref(json);
    strbuf_free(&yaml);
    arena_free(&arena);
    return read;
}

bool fuzz_request(char *input, size_t length)
{
    berth_request request = {0};
    berth_error error;

    (void)input, (void)length;
    bool valid = taken(berth_request_read(&request, INPUT_FILE, &error), &error) &&
                 check_request(&request, fixture_host);
    if (valid)
        check_request(&request, fixture_cluster);
    arena_free(&request.arena);
    return valid;
}

/* Hosts and clusters, described or in hwloc's XML. */
bool fuzz_machine(char *input, size_t length)
{
    berth_machine *machine;
    berth_error error;

    (void)input, (void)length;
    if (!taken(berth_machine_load(INPUT_FILE, NULL, fixture_config, &machine, &error), &error))
        return false;
    check_described_machine(machine);
    berth_machine_free(machine);
    return true;
}

bool fuzz_config(char *input, size_t length)
{
    berth_machine *machine;
    berth_config *config;
    berth_error error;

    (void)input, (void)length;
    if (!taken(berth_config_load(INPUT_FILE, &config, &error), &error))
        return false;
    sandbox_offer(fixture_description, strlen(fixture_description));
    if (taken(berth_machine_load(INPUT_FILE, NULL, config, &machine, &error), &error))
        check_described_machine(machine);
    berth_machine_free(machine);
    berth_config_free(config);
    return true;
}

static bool index_builder(struct machine_builder *builder)
{
    static berth_status (*const steps[])(struct machine_builder *, berth_error *) = {
        builder_apply_site, builder_index_nodes, builder_index_distances, builder_index_devices,
        builder_index_resources};
    berth_error error;

    for (size_t i = 0; i < LENGTH(steps); i++)
        if (!taken(steps[i](builder, &error), &error))
            return false;
    return true;
}

/* The builder that is cached of the live host. */
bool fuzz_cache(char *input, size_t length)
{
    struct machine_builder builder = {.machine = calloc(1, sizeof *builder.machine)};
    json_t *json = json_loadb(input, length, 0, NULL);

    expect(builder.machine, "out of memory");
    *builder.machine = (berth_machine){
        .config = fixture_config, .name = "cached", .source = "the cache", .origin = ORIGIN_FILE};
    for (int i = 0; i < fixture_config->kinds.count; i++)
        strings_add(&builder.machine->arena, &builder.machine->kinds, fixture_config->kinds.item[i]);
    idset_fill(&builder.allowed_nodes);
    bool read = builder_from_json(json, &builder) && index_builder(&builder);
    if (read)
        check_machine(builder.machine);
    berth_machine_free(builder.machine);
    arena_free(&builder.arena);
    json_decref(json);
    return read;
}

/* As a ledger stores it, berthd sends it, or a pod's annotation has it. */
bool fuzz_answer(char *input, size_t length)
{
    json_t *json = json_loadb(input, length, 0, NULL);
    struct drains drains = {0};
    struct host_usage usage;
    berth_answer *answer;
    bool read = answer_from_json(fixture_host, json, &answer, NULL) == BERTH_OK;

    if (read)
        check_answer(answer);
    if (read && answer->status == BERTH_OK && usage_init(&usage, fixture_host, &drains, &drains.arena))
        usage_book(&usage, &answer->grant.placement);
    arena_free(&drains.arena);
    berth_answer_free(answer);
    json_decref(json);
    return read;
}

static bool replay_lines(const berth_machine *machine, const char *line, const char *end)
{
    berth_replay *replay = berth_replay_new(machine, 0);
    bool any = false;

    for (const char *next; line < end; line = next + 1) {
        const char *answer;
        berth_error error;

        next = memchr(line, '\n', (size_t)(end - line));
        next = next ? next : end;
        any |=
            taken(berth_replay_event(replay, line, (size_t)(next - line), &answer, &error), &error) && answer;
        json_t *json = answer ? json_loads(answer, 0, NULL) : NULL;
        expect(json || !answer, answer);
        json_decref(json);
    }
    berth_replay_free(replay);
    return any;
}

bool fuzz_replay(char *input, size_t length)
{
    bool on_host = replay_lines(fixture_host, input, input + length);

    return replay_lines(fixture_cluster, input, input + length) || on_host;
}
