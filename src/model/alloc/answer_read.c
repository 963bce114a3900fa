/* An answer back from its JSON. The readers return false for anything that berth would not have written. */
#include "model/alloc/answer.h"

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

static bool read_pool(struct arena *arena, json_t *json, int64_t page_size, struct task_alloc *alloc)
{
    const char *key;
    const json_t *value;

    json_object_foreach (json, key, value) {
        int64_t amount = json_integer_value(value);
        int64_t id;

        if (!scan_whole(key, number_scan, &id) || id >= MAX_IDS || amount < 1 ||
            amount > MAX_SIZE / MAX(page_size, 1))
            return false;
        task_alloc_add_memory(arena, alloc, (struct mem_alloc){(int)id, page_size, amount});
    }
    return json_is_object(json);
}

static bool read_huge_pages(struct arena *arena, json_t *json, struct task_alloc *alloc)
{
    const char *key;
    json_t *pool;

    json_object_foreach (json, key, pool) {
        int64_t page_size;

        if (!scan_whole(key, size_scan, &page_size) || !page_size ||
            !read_pool(arena, pool, page_size, alloc))
            return false;
    }
    return true;
}

static bool read_memory(struct arena *arena, const json_t *json, struct task_alloc *alloc)
{
    const char *mode_name = json_string_value(json_object_get(json, "mem_mode"));
    int mode = mode_name ? word_index(mode_name, mem_mode_names) : MEM_BIND;

    alloc->mem_mode = (enum mem_mode)MAX(mode, 0);
    alloc->ranks = (int)MIN(MAX(json_integer_value(json_object_get(json, "ranks")), 0), MAX_COUNT);
    return mode != NONE && read_huge_pages(arena, json_object_get(json, "hugepages"), alloc) &&
           read_pool(arena, json_object_get(json, "memory"), 0, alloc) &&
           read_id_array(json_object_get(json, "mem_nodes"), &alloc->bound) &&
           read_id_array(json_object_get(json, "held_nodes"), &alloc->exclusive_nodes);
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

static bool read_task(struct arena *arena, const json_t *json, struct task_alloc *alloc)
{
    const json_t *devices = json_object_get(json, "devices");
    const json_t *device;
    size_t index;

    alloc->devices = arena_array(arena, struct granted_device, json_array_size(devices));
    if (!alloc->devices)
        return false;
    json_array_foreach (devices, index, device)
        if (!read_device(arena, device, &alloc->devices[alloc->device_count++]))
            return false;
    read_sentences(arena, json_object_get(json, "near"), &alloc->near);
    return read_id_list(json_object_get(json, "cpus"), &alloc->cpus) &&
           read_id_list(json_object_get(json, "held"), &alloc->held) &&
           read_id_array(json_object_get(json, "home"), &alloc->home) && read_memory(arena, json, alloc);
}

static bool read_container(const json_t *json, struct placement *placement, struct container_alloc *container)
{
    const json_t *task = json_object_get(json, "task");
    struct idset cpus;
    struct idset nodes;

    if (!read_id_list(json_object_get(json, "cpus"), &cpus) ||
        !read_id_list(json_object_get(json, "mems"), &nodes) || json_integer_value(task) < 0 ||
        json_integer_value(task) >= placement->task_count)
        return false;
    container->task = json_is_integer(task) ? (int)json_integer_value(task) : NONE;
    container->cpus = idset_string(&placement->arena, &cpus);
    container->nodes = idset_string(&placement->arena, &nodes);
    return read_name(&placement->arena, json_object_get(json, "name"), &container->container);
}

static bool read_pod(const json_t *json, struct placement *placement)
{
    const json_t *containers = json_object_get(json, "containers");
    const json_t *uid = json_object_get(json, "pod");
    json_t *held = json_object_get(json, "held_hugepages");

    placement->containers =
        arena_array(&placement->arena, struct container_alloc, json_array_size(containers));
    placement->held_hugepages = held ? arena_new(&placement->arena, struct task_alloc) : NULL;
    for (size_t i = 0; i < json_array_size(containers); i++)
        if (!placement->containers || !read_container(json_array_get(containers, i), placement,
                                                      &placement->containers[placement->container_count++]))
            return false;
    return (!uid || read_name(&placement->arena, uid, &placement->pod)) &&
           (!placement->held_hugepages ||
            read_huge_pages(&placement->arena, held, placement->held_hugepages));
}

static bool read_placement(const json_t *json, struct placement *placement)
{
    const json_t *tasks = json_object_get(json, "tasks");

    placement->has_tasks = tasks != NULL;
    placement->optimal = json_is_true(json_object_get(json, "optimal"));
    placement->whole_host = json_is_true(json_object_get(json, "held_host"));
    if (json_array_size(tasks) > MAX_TASKS)
        return false;
    placement->task_count = tasks ? (int)json_array_size(tasks) : 1;
    placement->tasks = arena_array(&placement->arena, struct task_alloc, placement->task_count);
    if (!placement->tasks || !placement->task_count)
        return false;
    for (int i = 0; i < placement->task_count; i++)
        if (!read_task(&placement->arena, tasks ? json_array_get(tasks, (size_t)i) : json,
                       &placement->tasks[i]))
            return false;
    read_sentences(&placement->arena, json_object_get(json, "notes"), &placement->notes);
    return read_pod(json, placement);
}

static bool read_enforcement(const json_t *json, struct grant *grant)
{
    struct arena *arena = &grant->placement.arena;
    const json_t *enforcement = json_object_get(json, "enforcement");

    grant->cgroup = arena_shown(arena, json_string_value(json_object_get(json, "cgroup")));
    grant->isolated = json_is_true(json_object_get(json, "isolated"));
    grant->unbalanced = json_is_false(json_object_get(json, "load_balancing"));
    grant->housekeeping = arena_shown(arena, json_string_value(json_object_get(json, "housekeeping")));
    grant->power = (struct power){
        .has_latency = json_is_integer(json_object_get(json, "latency")),
        .latency = (int)json_integer_value(json_object_get(json, "latency")),
        .governor = arena_shown(arena, json_string_value(json_object_get(json, "governor"))),
    };
    grant->launched = json_is_true(json_object_get(json, "launched"));
    grant->movable = json_is_true(json_object_get(json, "movable"));
    grant->filters_devices = json_is_true(json_object_get(json, "device_filter"));
    grant->step_of = arena_shown(arena, json_string_value(json_object_get(json, "step_of")));
    read_sentences(arena, json_object_get(json, "visible_devices"), &grant->visible_devices);
    read_sentences(arena, json_object_get(json, "caveats"), &grant->caveats);
    return !enforcement || read_name(arena, enforcement, &grant->enforcement);
}

static bool read_optional_name(struct arena *arena, const json_t *json, const char **name)
{
    return json_is_null(json_object_get(json, "name")) ||
           read_name(arena, json_object_get(json, "name"), name);
}

static bool has_status(const json_t *json, berth_status status)
{
    const char *name = json_string_value(json_object_get(json, "status"));

    return name && word_is(name, status_name(status));
}

static berth_status check_read(bool valid, const struct arena *arena, berth_error *error)
{
    if (arena->failed)
        return fail_memory(error);
    return valid ? BERTH_OK : fail(error, BERTH_FAILED, "a stored grant is damaged");
}

berth_status grant_from_json(const berth_machine *machine, const json_t *json, struct grant *grant,
                             berth_error *error)
{
    struct arena *arena = &grant->placement.arena;

    *grant = (struct grant){
        .placement.machine = machine,
        .expires = MIN(MAX(json_integer_value(json_object_get(json, "expires")), 0), INT64_MAX / 1000)};
    bool valid = has_status(json, BERTH_OK) && read_optional_name(arena, json, &grant->name) &&
                 read_placement(json, &grant->placement) && read_enforcement(json, grant);
    TRY(check_read(valid, arena, error));
    if (grant->enforcement && grant->placement.pod && word_is(grant->enforcement, POD_ENFORCEMENT))
        grant->kind = BERTH_GRANT_POD;
    if (grant->enforcement && word_is(grant->enforcement, SLURM_ENFORCEMENT))
        grant->kind = BERTH_GRANT_SLURM;
    return BERTH_OK;
}

static berth_status read_refusal(const json_t *json, struct refusal *refusal, berth_error *error)
{
    struct arena *arena = &refusal->arena;

    refusal->reason = arena_shown(arena, json_string_value(json_object_get(json, "reason")));
    refusal->resource = arena_shown(arena, json_string_value(json_object_get(json, "resource")));
    refusal->explained = json_object_get(json, "would_fit") != NULL;
    read_sentences(arena, json_object_get(json, "would_fit"), &refusal->would_fit);
    return check_read(read_optional_name(arena, json, &refusal->name) && refusal->reason, arena, error);
}

berth_status answer_from_json(const berth_machine *machine, const json_t *json, berth_answer **answer,
                              berth_error *error)
{
    CLEANUP(berth_answer_freep) berth_answer *read = answer_new(machine);

    *answer = NULL;
    if (!read)
        return fail_memory(error);
    for (berth_status status = BERTH_BUSY; status <= BERTH_UNDECIDED; status++)
        if (has_status(json, status))
            read->status = status;
    TRY(read->status == BERTH_OK ? grant_from_json(machine, json, &read->grant, error)
                                 : read_refusal(json, &read->refusal, error));
    *answer = TAKE(read);
    return BERTH_OK;
}
