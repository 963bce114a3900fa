#include "solver/move/changed_request.h"

#include "util/doc/json.h"

bool changes_any(const berth_request *changes, const char *const *keys)
{
    for (; changes && *keys; keys++)
        if (berth_request_has(changes, *keys))
            return true;
    return false;
}

bool changes_placement(const berth_request *changes)
{
    static const char *const others[] = {"time", "movable", "wait", "prefer-for", NULL};

    for (const char *const *key = request_keys; *key; key++)
        if (word_index(*key, others) == NONE && berth_request_has(changes, *key))
            return true;
    return false;
}

/* A stored request names each resource's policy, which would win over a new policy that covers several. */
static void drop_covered_policies(json_t *task, const struct policy_table *changed)
{
    json_t *policies = json_object_get(task, "policy");

    for (int i = 0; i < changed->count; i++) {
        const char *resource = changed->entries[i].resource;

        if (!resource)
            json_object_clear(policies);
        else if (word_is(resource, "memory") &&
                 json_equal(json_object_get(policies, "memory"), json_object_get(policies, "hugepages")))
            json_object_del(policies, "hugepages");
    }
}

static berth_status prepare_stored(json_t *stored, const berth_request *changes, struct arena *arena,
                                   berth_error *error)
{
    json_auto_t *tasks = json_incref(json_object_get(stored, "tasks"));
    struct policy_table changed = {0};

    /* Copies of one task are stored as a list, whose length could not be changed. */
    if (json_array_size(tasks) == 1 && json_object_update(stored, json_array_get(tasks, 0)) != 0)
        return fail_memory(error);
    TRY(policy_table_read(arena, doc_get(changes->document, "policy"), &changed, error));
    TRY(policy_table_read(arena, doc_get(changes->flags, "policy"), &changed, error));
    drop_covered_policies(stored, &changed);
    for (size_t i = 0; i < json_array_size(tasks); i++)
        drop_covered_policies(json_array_get(tasks, i), &changed);
    return BERTH_OK;
}

berth_status changed_request_compile(const char *stored, const berth_request *changes,
                                     const berth_machine *machine, struct arena *arena, const berth_job **job,
                                     berth_error *error)
{
    berth_request *request = arena_new(arena, berth_request);
    berth_job *compiled = arena_new(arena, berth_job);
    json_auto_t *json = NULL;

    if (arena->failed)
        return fail_memory(error);
    TRY(json_read_stored(stored, &json, error));
    if (!json_is_object(json))
        return fail(error, BERTH_FAILED, "the grant's request cannot be read");
    if (changes) {
        if (changes->ops || changes->batch || changes->resolve || changes->directives)
            return fail(error, BERTH_INVALID, "a resize takes berth's own keys, and no pod or batch request");
        TRY(field_map(changes->document, request_keys, error));
        TRY(prepare_stored(json, changes, arena, error));
        if (changes->document &&
            !(request->directives = arena_copy(arena, changes->document, 1, sizeof *changes->document)))
            return fail_memory(error);
        request->flags = changes->flags;
    }
    TRY(doc_from_json(arena, "the grant's request", 0, json, &request->document, error));
    TRY(job_compile(request, machine, arena, compiled, error));
    *job = compiled;
    return BERTH_OK;
}
