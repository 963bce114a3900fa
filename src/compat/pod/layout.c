/* Writes a pod's tasks as ordinary requests, in the terms of one host. */
#include <inttypes.h>
#include <string.h>

#include "compat/pod/place.h"

struct request_builder {
    struct pod_rules rules;
    struct pod_layout *layout;
    bool *claimed; /* by device, those that the kubelet gave and some task asks for */
    int task;
    struct doc *doc, *devices, *policies;
};

static void put_text(const struct request_builder *builder, struct doc *map, const char *key,
                     const char *text)
{
    if (map && key && text)
        doc_add(builder->rules.arena, map, DOC_SCALAR, key, text);
}

static void put_number(const struct request_builder *builder, struct doc *map, const char *key,
                       int64_t number)
{
    if (number)
        put_text(builder, map, key, arena_printf(builder->rules.arena, "%" PRId64, number));
}

static berth_status put_policy(const struct request_builder *builder, const char *key)
{
    enum policy policy;

    TRY(pod_task_policy(&builder->rules, builder->task, (struct policy_subject){key, NULL, NONE}, &policy));
    put_text(builder, builder->policies, key, policy_name(policy));
    return BERTH_OK;
}

/* Whether the kubelet has picked the container's devices of a resource, and berth knows them. */
static bool is_given(const berth_machine *machine, const struct pod *pod, int index, int resource)
{
    const struct container_spec *container = &pod->containers[index];
    int64_t need = container->needs.of[resource];

    if (!container->given || container->given[resource].count != need)
        return false;
    for (int i = 0; i < need; i++)
        if (machine_find_called(machine, container->given[resource].item[i]) == NONE)
            return false;
    return pod_peak(pod).of[resource] <= MAX_DEVICE_REQS / 2;
}

static bool is_given_to_all(const berth_machine *machine, const struct pod *pod, int resource)
{
    for (int i = 0; i < pod->container_count; i++)
        if (pod->containers[i].needs.of[resource] && !is_given(machine, pod, i, resource))
            return false;
    return true;
}

static bool serves_later_container(const struct request_builder *builder, int resource, const char *id)
{
    const struct pod *pod = builder->layout->pod;

    for (int i = 0; i < pod->container_count; i++)
        if (pod->containers[i].role != ROLE_INIT && builder->layout->task_of[i] != NONE &&
            pod->containers[i].given && strings_find(&pod->containers[i].given[resource], id) != NONE)
            return true;
    return false;
}

/* The kubelet hands an init container's devices on to later containers. Returns how many it has put. */
static int put_given_devices(const struct request_builder *builder, int resource, enum policy policy)
{
    int count = 0;
    const berth_machine *machine = builder->rules.machine;
    const struct pod *pod = builder->layout->pod;

    for (int i = 0; i < pod->container_count; i++) {
        const struct container_spec *container = &pod->containers[i];

        if (builder->layout->task_of[i] != builder->task || !is_given(machine, pod, i, resource))
            continue;
        for (int j = 0; j < container->needs.of[resource]; j++) {
            const char *id = container->given[resource].item[j];
            int index = machine_find_called(machine, id);
            const struct device *device = &machine->devices[index];

            if (builder->claimed[index] ||
                (container->role == ROLE_INIT && serves_later_container(builder, resource, id)))
                continue;
            builder->claimed[index] = true;
            const char *selector = arena_printf(builder->rules.arena, "%s:%s",
                                                machine->kinds.item[device->kind], device_key(device));
            put_number(builder, builder->devices, selector, 1);
            put_text(builder, builder->policies, selector, policy_name(policy));
            count++;
        }
    }
    return count;
}

static bool is_scattered(const berth_machine *machine, const struct resource *pool, enum policy policy)
{
    const struct device *first = NULL;

    for (int i = 0; i < machine->device_count && policy != POLICY_NONE; i++) {
        const struct device *device = &machine->devices[i];

        if (!resource_has(machine, pool, i))
            continue;
        first = first ? first : device;
        if (device->locality != first->locality ||
            (policy == POLICY_SINGLE_SWITCH && device->fabric != first->fabric))
            return true;
    }
    return false;
}

static bool passes_between_tasks(const struct pod_layout *layout, int resource)
{
    const struct pod *pod = layout->pod;

    for (int init = 0; init < pod->container_count; init++)
        for (int later = init; later < pod->container_count && pod->containers[init].role == ROLE_INIT;
             later++)
            if (pod->containers[init].needs.of[resource] && pod->containers[later].needs.of[resource] &&
                layout->task_of[init] != layout->task_of[later])
                return true;
    return false;
}

static berth_status put_devices(const struct request_builder *builder, int resource)
{
    struct pod_layout *layout = builder->layout;
    const char *name = layout->pod->resources[resource].name;
    const struct resource *pool = machine_find_resource(builder->rules.machine, name);
    enum policy policy;

    if (!pool && pod_has_hard_policy_for(&builder->rules, resource))
        layout->unidentified = name;
    if (!pool)
        return BERTH_OK;
    TRY(pod_task_policy(&builder->rules, builder->task, (struct policy_subject){name, pool, resource},
                        &policy));
    int64_t missing =
        layout->needs[builder->task].of[resource] - put_given_devices(builder, resource, policy);
    if (missing <= 0 || is_given_to_all(builder->rules.machine, layout->pod, resource))
        return BERTH_OK;
    if (doc_get(builder->devices, pool->selector))
        return fail(builder->rules.error, BERTH_INVALID,
                    "%s and another of the pod's resources are both %s in the site's config", name,
                    pool->selector);
    put_number(builder, builder->devices, pool->selector, missing);
    put_text(builder, builder->policies, pool->selector, policy_name(policy));
    if (pool->is_steered && policy_is_hard(policy) && passes_between_tasks(layout, resource) &&
        is_scattered(builder->rules.machine, pool, policy))
        layout->inherited = name;
    if (!pool->is_steered && !layout->scattered_is_hard &&
        is_scattered(builder->rules.machine, pool, policy)) {
        layout->scattered = name;
        layout->scattered_is_hard = policy_is_hard(policy);
    }
    return BERTH_OK;
}

/* The flag itself asks for the devices. Their policies come from the same layers as the pod's own. */
static berth_status put_flagged_devices(const struct request_builder *builder)
{
    const struct pod_rules *rules = &builder->rules;
    const struct doc *pairs;

    TRY(field_pairs(rules->arena, doc_get(rules->flag_doc, "devices"), &pairs, rules->error));
    doc_foreach (entry, pairs) {
        const char *selector = selector_normalize(rules->arena, entry->key ? entry->key : entry->text);
        struct resource pool = {selector, selector, NONE, false};
        enum policy policy;

        if (!selector)
            return fail_memory(rules->error);
        if (doc_get(builder->policies, selector))
            continue;
        TRY(selector_kind(selector, &rules->machine->kinds, entry, &pool.kind, rules->error));
        TRY(pod_task_policy(rules, builder->task, (struct policy_subject){selector, &pool, NONE}, &policy));
        put_text(builder, builder->policies, selector, policy_name(policy));
    }
    return BERTH_OK;
}

/*
 * An extended resource stands for its devices. One that the pod asks for, but that has no locality, is left
 * out.
 */
static berth_status add_near(const struct request_builder *builder, const struct doc *annotation,
                             struct strings *near)
{
    const struct pod *pod = builder->layout->pod;
    struct strings names = {0};
    enum policy policy;

    TRY(field_names(builder->rules.arena, annotation, &names, builder->rules.error));
    for (int i = 0; i < names.count; i++) {
        const struct resource *pool = machine_find_resource(builder->rules.machine, names.item[i]);
        bool asked_for = false;

        for (int j = POD_OTHERS; j < pod->resource_count; j++)
            asked_for |= !pod->resources[j].page_size && word_is(pod->resources[j].name, names.item[i]);
        if (pool || !asked_for) {
            strings_intern(builder->rules.arena, near, pool ? pool->selector : names.item[i]);
            continue;
        }
        TRY(pod_task_policy(&builder->rules, builder->task, (struct policy_subject){"near", NULL, NONE},
                            &policy));
        if (policy_is_hard(policy))
            builder->layout->unidentified = names.item[i];
    }
    return BERTH_OK;
}

static berth_status put_near(const struct request_builder *builder)
{
    const struct pod *pod = builder->layout->pod;
    const struct doc *flag = doc_get(builder->rules.flag_doc, "near");
    struct strings near = {0};

    for (int i = 0; i < pod->container_count; i++) {
        const struct doc *annotation = pod->containers[i].annotations.near;

        annotation = annotation ? annotation : pod->annotations.near;
        if (builder->layout->task_of[i] == builder->task)
            TRY(add_near(builder, flag ? flag : annotation, &near));
    }
    TRY(pod_add_claimed(&builder->rules, builder->layout, builder->task, &near));
    struct doc *list =
        near.count ? doc_add(builder->rules.arena, builder->doc, DOC_LIST, "near", NULL) : NULL;
    for (int i = 0; list && i < near.count; i++)
        doc_add(builder->rules.arena, list, DOC_SCALAR, NULL, near.item[i]);
    return near.count ? put_policy(builder, "near") : BERTH_OK;
}

static berth_status put_smt(const struct request_builder *builder)
{
    const struct pod *pod = builder->layout->pod;
    const struct container_spec *first = NULL;
    const struct pod_annotations *chosen = &pod->annotations;

    for (int i = 0; i < pod->container_count && !doc_get(builder->rules.flag_doc, "smt"); i++) {
        const struct container_spec *container = &pod->containers[i];
        const struct pod_annotations *own =
            container->annotations.smt ? &container->annotations : &pod->annotations;

        if (builder->layout->task_of[i] != builder->task || !container_has_cpus(container))
            continue;
        if (first && own->smt_choice != chosen->smt_choice)
            return doc_fail(container->annotations.smt ? own->smt : chosen->smt, builder->rules.error,
                            "containers %s and %s share their cores, and so need one setting", first->name,
                            container->name);
        first = container;
        chosen = own;
    }
    bool with_cpus = builder->layout->needs[builder->task].of[POD_CPUS] > 0;
    int smt = with_cpus ? chosen->smt_choice : SMT_SHARE;
    /* Listed CPUs hold their cores anyway. */
    put_text(builder, builder->doc, "smt",
             smt_names[smt == SMT_OFF && doc_get(builder->doc, "cpu-list") ? SMT_ON : smt]);
    return BERTH_OK;
}

/*
 * A task without CPUs is placed as if it had one, which it does not keep. That gives its pages a home. A task
 * that a resize leaves as large as it was stays where it is.
 */
static void put_cpus(const struct request_builder *builder, int64_t count)
{
    const struct pod *pod = builder->layout->pod;

    for (int i = 0; i < pod->container_count && count; i++) {
        const struct idset *previous = pod->containers[i].previous_task;

        if (builder->layout->task_of[i] == builder->task && pod->containers[i].role != ROLE_INIT &&
            previous && idset_count(previous) == count) {
            put_text(builder, builder->doc, "cpu-list", idset_string(builder->rules.arena, previous));
            return;
        }
    }
    put_number(builder, builder->doc, "cpus", MAX(count, 1));
}

static berth_status write_task(struct request_builder *builder)
{
    const struct pod *pod = builder->layout->pod;
    const struct needs *needs = &builder->layout->needs[builder->task];
    struct arena *arena = builder->rules.arena;
    struct doc *huge = doc_add(arena, builder->doc, DOC_MAP, "hugepages", NULL);

    builder->devices = doc_add(arena, builder->doc, DOC_MAP, "devices", NULL);
    builder->policies = doc_add(arena, builder->doc, DOC_MAP, "policy", NULL);
    put_cpus(builder, needs->of[POD_CPUS]);
    put_number(builder, builder->doc, "mem", needs->of[POD_MEMORY]);
    TRY(put_policy(builder, "cpu"));
    TRY(put_policy(builder, "memory"));
    TRY(put_policy(builder, "hugepages"));
    for (int i = POD_OTHERS; i < pod->resource_count; i++) {
        if (pod->resources[i].page_size)
            put_number(builder, huge, size_exact(pod->resources[i].page_size).text, needs->of[i]);
        else if (needs->of[i] && !pod_resource_is_claimed(pod, i))
            TRY(put_devices(builder, i));
    }
    TRY(put_flagged_devices(builder));
    TRY(put_near(builder));
    return put_smt(builder);
}

static const char *const count_flags[] = {"cpus", "cores", "cpu-list", "cores-per-socket", NULL};
static const char *const shape_flags[] = {"smt",       "sockets", "numa-nodes", "core-kind",
                                          "exclusive", "latency", "governor",   NULL};

static bool is_about_cpus(const struct doc *flag)
{
    return word_index(flag->key, count_flags) != NONE || word_index(flag->key, shape_flags) != NONE;
}

/*
 * The flags that apply to a group. Policies and `near` are in the document already, and flags about CPUs do
 * not apply to tasks without any.
 */
static struct doc *flags_for(struct arena *arena, const struct doc *flags, enum task_group group)
{
    struct doc *copy = doc_add(arena, NULL, DOC_MAP, NULL, NULL);

    doc_foreach (flag, copy ? flags : NULL) {
        if (word_is(flag->key, "policy") || word_is(flag->key, "near") ||
            (group == WITHOUT_CPUS && is_about_cpus(flag)))
            continue;
        struct doc *own = doc_add(arena, copy, flag->type, flag->key, flag->text);
        doc_foreach (item, own ? flag : NULL)
            doc_add(arena, own, DOC_SCALAR, NULL, item->text);
    }
    return copy;
}

/* A flag must not be passed over, nor leave a container short of its count. */
static berth_status check_flags(const struct pod_rules *rules, struct pod_layout *layout)
{
    int with_cpus = 0;

    for (int i = 0; i < layout->pod->container_count; i++)
        with_cpus += container_has_cpus(&layout->pod->containers[i]);
    doc_foreach (flag, rules->flag_doc) {
        bool counts = word_index(flag->key, count_flags) != NONE;
        bool holds_cpus = word_is(flag->key, "policy")
                              ? policy_is_hard(policy_lookup(&rules->flags, "cpu", NULL, POLICY_NONE))
                              : is_about_cpus(flag);

        if (word_is(flag->key, "tasks"))
            return doc_fail(flag, rules->error, "a pod's tasks are its containers");
        if (holds_cpus && !with_cpus)
            return doc_fail(flag, rules->error,
                            "the pod has no CPUs of its own: that takes whole CPUs in a Guaranteed pod");
        if (counts && with_cpus > 1)
            return doc_fail(flag, rules->error,
                            "%d containers have CPUs of their own; change their counts in the manifest",
                            with_cpus);
        layout->resized |= counts;
    }
    return BERTH_OK;
}

static berth_status write_request(struct request_builder *builder, const berth_request *original,
                                  enum task_group group)
{
    struct arena *arena = builder->rules.arena;
    berth_request *request = &builder->layout->requests[group];
    struct doc *root = doc_add(arena, NULL, DOC_MAP, NULL, NULL);

    if (!root)
        return fail_memory(builder->rules.error);
    root->source = "the pod";
    request->document = root;
    struct doc *list = original->pod->container_scope ? doc_add(arena, root, DOC_LIST, "tasks", NULL) : NULL;
    for (int i = 0; i < builder->layout->task_count[group]; i++, builder->task++) {
        builder->doc = list ? doc_add(arena, list, DOC_MAP, NULL, NULL) : root;
        if (arena->failed)
            return fail_memory(builder->rules.error);
        TRY(write_task(builder));
    }
    return BERTH_OK;
}

berth_status pod_lay_out(const berth_machine *machine, const berth_request *request, struct arena *arena,
                         struct pod_layout *layout, berth_error *error)
{
    struct request_builder builder = {
        .rules = {.machine = machine, .layout = layout, .arena = arena, .error = error},
        .layout = layout,
        .claimed = arena_array(arena, bool, machine->device_count)};

    *layout = (struct pod_layout){.pod = request->pod};
    builder.rules.flag_doc = request->flags;
    TRY(policy_table_read(arena, doc_get(request->flags, "policy"), &builder.rules.flags, error));
    TRY(pod_check_policies(&builder.rules));
    TRY(check_flags(&builder.rules, layout));
    if (!pod_group(&builder.rules, layout))
        return fail_memory(error);
    for (enum task_group group = 0; group < TASK_GROUPS; group++) {
        layout->requests[group].flags = flags_for(arena, request->flags, group);
        if (layout->task_count[group])
            TRY(write_request(&builder, request, group));
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}
