/* An answer back from its JSON. The readers return false for anything that berth would not have written. */
#include "base/json_read.h"
#include "grant/answer.h"

static bool read_id_list(const json_t *json, struct idset *set)
{
    return json_is_string(json) && idset_parse(json_string_value(json), set);
}

/* A key that is left out is the empty set. */
static bool read_id_array(const json_t *json, struct idset *set)
{
    size_t index;
    const json_t *id;

    json_array_foreach (json, index, id) {
        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= MAX_IDS)
            return false;
        idset_add(set, (int)json_integer_value(id));
    }
    return !json || json_is_array(json);
}

static bool read_name(struct arena *arena, const json_t *json, const char **name)
{
    if (!json_is_string(json) || !word_is_name(json_string_value(json)))
        return false;
    *name = arena_string(arena, json_string_value(json));
    return true;
}

static bool read_pool(struct arena *arena, json_t *json, int64_t page_size, struct part *part)
{
    const char *key;
    const json_t *value;

    json_object_foreach (json, key, value) {
        int64_t amount = json_integer_value(value);
        int64_t id;

        if (!scan_whole(key, number_scan, &id) || id >= MAX_IDS || amount < 1 ||
            amount > LARGEST_SIZE / MAX(page_size, 1))
            return false;
        part_add_share(arena, part, (struct share){(int)id, page_size, amount});
    }
    return json_is_object(json);
}

static bool read_huge_pages(struct arena *arena, json_t *json, struct part *part)
{
    const char *key;
    json_t *pool;

    json_object_foreach (json, key, pool) {
        int64_t page_size;

        if (!scan_whole(key, size_scan, &page_size) || !page_size || !read_pool(arena, pool, page_size, part))
            return false;
    }
    return true;
}

static bool read_memory(struct arena *arena, const json_t *json, struct part *part)
{
    const char *mode_name = json_string_value(json_object_get(json, "mem_mode"));
    int mode = mode_name ? word_index(mode_name, mem_mode_names) : MEM_BIND;

    part->mem_mode = (enum mem_mode)MAX(mode, 0);
    return mode != NONE && read_huge_pages(arena, json_object_get(json, "hugepages"), part) &&
           read_pool(arena, json_object_get(json, "memory"), 0, part) &&
           read_id_array(json_object_get(json, "mem_nodes"), &part->bound) &&
           read_id_array(json_object_get(json, "held_nodes"), &part->sealed);
}

static bool read_device(struct arena *arena, const json_t *json, struct granted_device *device)
{
    struct idset *nodes = arena_new(arena, struct idset);
    const json_t *pci = json_object_get(json, "pci");

    device->nodes = nodes;
    device->distance = (int)json_integer_value(json_object_get(json, "distance"));
    device->local = json_is_true(json_object_get(json, "local"));
    device->locality_known = !json_object_get(json, "locality");
    return nodes && read_id_array(json_object_get(json, "numa"), nodes) &&
           read_name(arena, json_object_get(json, "name"), &device->name) &&
           read_name(arena, json_object_get(json, "kind"), &device->kind) &&
           (json_is_null(pci) || read_name(arena, pci, &device->pci));
}

static bool read_part(struct arena *arena, const json_t *json, struct part *part)
{
    const json_t *devices = json_object_get(json, "devices");
    const json_t *device;
    size_t index;

    part->devices = arena_array(arena, struct granted_device, json_array_size(devices));
    if (!part->devices)
        return false;
    json_array_foreach (devices, index, device)
        if (!read_device(arena, device, &part->devices[part->device_count++]))
            return false;
    return read_id_list(json_object_get(json, "cpus"), &part->cpus) &&
           read_id_list(json_object_get(json, "held"), &part->held) &&
           read_id_array(json_object_get(json, "home"), &part->home) && read_memory(arena, json, part);
}

static void read_sentences(struct arena *arena, const json_t *array, struct strings *sentences)
{
    const json_t *sentence;
    size_t index;

    json_array_foreach (array, index, sentence) {
        berth_error shown;

        error_write(&shown, "%s", json_is_string(sentence) ? json_string_value(sentence) : "");
        strings_add(arena, sentences, shown.message);
    }
}

static bool read_enforcement(const json_t *json, berth_answer *answer)
{
    const json_t *enforcement = json_object_get(json, "enforcement");

    answer->cgroup = arena_shown(&answer->arena, json_string_value(json_object_get(json, "cgroup")));
    answer->isolated = json_is_true(json_object_get(json, "isolated"));
    answer->filters_devices = json_is_true(json_object_get(json, "device_filter"));
    read_sentences(&answer->arena, json_object_get(json, "caveats"), &answer->caveats);
    return !enforcement || read_name(&answer->arena, enforcement, &answer->enforcement);
}

static bool read_seat(const json_t *json, berth_answer *answer, struct seat *seat)
{
    const json_t *task = json_object_get(json, "task");
    struct idset cpus;
    struct idset nodes;

    if (!read_id_list(json_object_get(json, "cpus"), &cpus) ||
        !read_id_list(json_object_get(json, "mems"), &nodes) || json_integer_value(task) < 0 ||
        json_integer_value(task) >= answer->part_count)
        return false;
    seat->task = json_is_integer(task) ? (int)json_integer_value(task) : NONE;
    seat->cpus = idset_string(&answer->arena, &cpus);
    seat->nodes = idset_string(&answer->arena, &nodes);
    return read_name(&answer->arena, json_object_get(json, "name"), &seat->container);
}

static bool read_pod(const json_t *json, berth_answer *answer)
{
    const json_t *seats = json_object_get(json, "containers");
    const json_t *uid = json_object_get(json, "pod");
    json_t *margin = json_object_get(json, "held_hugepages");

    answer->seats = arena_array(&answer->arena, struct seat, json_array_size(seats));
    answer->margin = margin ? arena_new(&answer->arena, struct part) : NULL;
    for (size_t i = 0; i < json_array_size(seats); i++)
        if (!answer->seats ||
            !read_seat(json_array_get(seats, i), answer, &answer->seats[answer->seat_count++]))
            return false;
    return (!uid || read_name(&answer->arena, uid, &answer->pod)) &&
           (!answer->margin || read_huge_pages(&answer->arena, margin, answer->margin));
}

static bool read_grant(const json_t *json, berth_answer *answer)
{
    const json_t *tasks = json_object_get(json, "tasks");

    answer->expires = MIN(MAX(json_integer_value(json_object_get(json, "expires")), 0), INT64_MAX / 1000);
    answer->has_tasks = tasks != NULL;
    answer->optimal = json_is_true(json_object_get(json, "optimal"));
    answer->whole_host = json_is_true(json_object_get(json, "held_host"));
    if (json_array_size(tasks) > MAX_TASKS)
        return false;
    answer->part_count = tasks ? (int)json_array_size(tasks) : 1;
    answer->parts = arena_array(&answer->arena, struct part, answer->part_count);
    if (!answer->parts || !answer->part_count)
        return false;
    for (int i = 0; i < answer->part_count; i++)
        if (!read_part(&answer->arena, tasks ? json_array_get(tasks, (size_t)i) : json, &answer->parts[i]))
            return false;
    read_sentences(&answer->arena, json_object_get(json, "notes"), &answer->notes);
    return read_enforcement(json, answer) && read_pod(json, answer);
}

static bool read_refusal(const json_t *json, berth_answer *answer)
{
    answer->reason = arena_shown(&answer->arena, json_string_value(json_object_get(json, "reason")));
    answer->resource = arena_shown(&answer->arena, json_string_value(json_object_get(json, "resource")));
    answer->explained = json_object_get(json, "would_fit") != NULL;
    read_sentences(&answer->arena, json_object_get(json, "would_fit"), &answer->would_fit);
    return answer->reason != NULL;
}

static bool read_answer(const json_t *json, berth_answer *answer)
{
    const char *status = json_string_value(json_object_get(json, "status"));
    const json_t *name = json_object_get(json, "name");

    if (!status || (!json_is_null(name) && !read_name(&answer->arena, name, &answer->name)))
        return false;
    for (answer->status = BERTH_OK; answer->status <= BERTH_UNDECIDED; answer->status++)
        if (word_is(status, status_name(answer->status)))
            return answer->status == BERTH_OK ? read_grant(json, answer) : read_refusal(json, answer);
    return false;
}

berth_status answer_from_json(const berth_machine *machine, json_t *json, berth_answer **answer,
                              berth_error *error)
{
    berth_answer *grant = answer_new(machine, NULL);

    *answer = NULL;
    if (!grant)
        return fail_memory(error);
    bool valid = read_answer(json, grant);
    berth_status status = grant->arena.failed ? fail_memory(error)
                          : valid             ? BERTH_OK
                                              : fail(error, BERTH_FAILED, "a stored grant is damaged");
    if (status == BERTH_OK)
        *answer = grant;
    else
        berth_answer_free(grant);
    return status;
}

berth_status grant_from_text(const berth_machine *machine, const char *text, berth_answer **grant,
                             berth_error *error)
{
    json_t *json;

    *grant = NULL;
    TRY(json_read_stored(text, &json, error));
    berth_status status = answer_from_json(machine, json, grant, error);
    json_decref(json);
    if (status != BERTH_OK || ((*grant)->status == BERTH_OK && (*grant)->name))
        return status;
    berth_answer_free(*grant);
    *grant = NULL;
    return fail(error, BERTH_FAILED, "a stored grant is damaged");
}
