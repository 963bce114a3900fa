/* A pod's tasks as ordinary requests, in the terms of one host. */
#include <inttypes.h>
#include <string.h>

#include "compat/pod/place.h"

struct writer {
    struct pod_rules rules;
    struct pod_layout *layout;
    bool *claimed; /* by device, those that the kubelet gave and some task asks for */
    int task;
    struct doc *doc, *devices, *policies;
};

static void put_text(const struct writer *writer, struct doc *map, const char *key, const char *text)
{
    if (map && key && text)
        doc_add(writer->rules.arena, map, DOC_SCALAR, key, text);
}

static void put_number(const struct writer *writer, struct doc *map, const char *key, int64_t number)
{
    if (number)
        put_text(writer, map, key, arena_printf(writer->rules.arena, "%" PRId64, number));
}

static berth_status put_policy(const struct writer *writer, const char *key)
{
    enum policy policy;

    TRY(pod_task_policy(&writer->rules, writer->task, (struct subject){key, NULL, NONE}, &policy));
    put_text(writer, writer->policies, key, policy_name(policy));
    return BERTH_OK;
}

/* Whether the kubelet's choice is known for every container that asks for the resource. */
static bool is_given(const berth_machine *machine, const struct pod *pod, int resource)
{
    for (const struct container *container = pod->containers;
         container < pod->containers + pod->container_count; container++) {
        int64_t need = container->needs.of[resource];

        if (need && (!container->given || container->given[resource].count != need))
            return false;
        for (int i = 0; i < need; i++)
            if (machine_find_called(machine, container->given[resource].item[i]) == NONE)
                return false;
    }
    return pod_peak(pod).of[resource] <= MAX_DEVICE_REQS / 2;
}

static bool serves_later_container(const struct writer *writer, int resource, const char *id)
{
    const struct pod *pod = writer->layout->pod;

    for (int i = 0; i < pod->container_count; i++)
        if (pod->containers[i].role != ROLE_INIT && writer->layout->task_of[i] != NONE &&
            pod->containers[i].given && strings_find(&pod->containers[i].given[resource], id) != NONE)
            return true;
    return false;
}

/* The kubelet hands an init container's devices on to later containers. */
static void put_given_devices(const struct writer *writer, int resource, enum policy policy)
{
    const berth_machine *machine = writer->rules.machine;
    const struct pod *pod = writer->layout->pod;

    for (int i = 0; i < pod->container_count; i++) {
        const struct container *container = &pod->containers[i];

        for (int j = 0; writer->layout->task_of[i] == writer->task && j < container->needs.of[resource];
             j++) {
            const char *id = container->given[resource].item[j];
            int index = machine_find_called(machine, id);
            const struct device *device = &machine->devices[index];

            if (writer->claimed[index] ||
                (container->role == ROLE_INIT && serves_later_container(writer, resource, id)))
                continue;
            writer->claimed[index] = true;
            const char *selector = arena_printf(writer->rules.arena, "%s:%s",
                                                machine->kinds.item[device->kind], device_key(device));
            put_number(writer, writer->devices, selector, 1);
            put_text(writer, writer->policies, selector, policy_name(policy));
        }
    }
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

static berth_status put_devices(const struct writer *writer, int resource)
{
    struct pod_layout *layout = writer->layout;
    const char *name = layout->pod->resources[resource].name;
    const struct resource *pool = machine_find_resource(writer->rules.machine, name);
    enum policy policy;

    if (!pool)
        return BERTH_OK;
    TRY(pod_task_policy(&writer->rules, writer->task, (struct subject){name, pool, resource}, &policy));
    if (is_given(writer->rules.machine, layout->pod, resource)) {
        put_given_devices(writer, resource, policy);
        return BERTH_OK;
    }
    if (doc_get(writer->devices, pool->selector))
        return fail(writer->rules.error, BERTH_INVALID,
                    "%s and another of the pod's resources are both %s in the site's config", name,
                    pool->selector);
    put_number(writer, writer->devices, pool->selector, layout->needs[writer->task].of[resource]);
    put_text(writer, writer->policies, pool->selector, policy_name(policy));
    if (!layout->scattered_is_hard && is_scattered(writer->rules.machine, pool, policy)) {
        layout->scattered = name;
        layout->scattered_is_hard = policy_is_hard(policy);
    }
    return BERTH_OK;
}

/* The flag itself asks for the devices. Their policies come from the same layers as the pod's own. */
static berth_status put_flagged_devices(const struct writer *writer)
{
    const struct pod_rules *rules = &writer->rules;
    const struct doc *pairs;

    TRY(field_pairs(rules->arena, doc_get(rules->flag_doc, "devices"), &pairs, rules->error));
    doc_foreach (entry, pairs) {
        const char *selector = selector_normalize(rules->arena, entry->key ? entry->key : entry->text);
        struct resource pool = {selector, selector, NONE};
        enum policy policy;

        if (!selector)
            return fail_memory(rules->error);
        if (doc_get(writer->policies, selector))
            continue;
        TRY(selector_kind(selector, &rules->machine->kinds, entry, &pool.kind, rules->error));
        TRY(pod_task_policy(rules, writer->task, (struct subject){selector, &pool, NONE}, &policy));
        put_text(writer, writer->policies, selector, policy_name(policy));
    }
    return BERTH_OK;
}

/* An extended resource stands for its devices, and one of the pod's without locality for nothing. */
static berth_status add_near(const struct writer *writer, const struct doc *wish, struct strings *near)
{
    const struct pod *pod = writer->layout->pod;
    struct strings names = {0};

    TRY(field_names(writer->rules.arena, wish, &names, writer->rules.error));
    for (int i = 0; i < names.count; i++) {
        const struct resource *pool = machine_find_resource(writer->rules.machine, names.item[i]);
        bool asked_for = false;

        for (int j = POD_OTHERS; j < pod->resource_count; j++)
            asked_for |= !pod->resources[j].page_size && word_is(pod->resources[j].name, names.item[i]);
        if (pool || !asked_for)
            strings_intern(writer->rules.arena, near, pool ? pool->selector : names.item[i]);
    }
    return BERTH_OK;
}

static berth_status put_near(const struct writer *writer)
{
    const struct pod *pod = writer->layout->pod;
    const struct doc *flag = doc_get(writer->rules.flag_doc, "near");
    struct strings near = {0};

    for (int i = 0; i < pod->container_count; i++) {
        const struct doc *wish = pod->containers[i].annotations.near;

        wish = wish ? wish : pod->annotations.near;
        if (writer->layout->task_of[i] == writer->task)
            TRY(add_near(writer, flag ? flag : wish, &near));
    }
    struct doc *list = near.count ? doc_add(writer->rules.arena, writer->doc, DOC_LIST, "near", NULL) : NULL;
    for (int i = 0; list && i < near.count; i++)
        doc_add(writer->rules.arena, list, DOC_SCALAR, NULL, near.item[i]);
    return near.count ? put_policy(writer, "near") : BERTH_OK;
}

static berth_status put_smt(const struct writer *writer)
{
    const struct pod *pod = writer->layout->pod;
    const struct container *first = NULL;
    const struct pod_annotations *chosen = &pod->annotations;

    for (int i = 0; i < pod->container_count && !doc_get(writer->rules.flag_doc, "smt"); i++) {
        const struct container *container = &pod->containers[i];
        const struct pod_annotations *own =
            container->annotations.smt ? &container->annotations : &pod->annotations;

        if (writer->layout->task_of[i] != writer->task || !container->needs.of[POD_CPUS])
            continue;
        if (first && own->smt_choice != chosen->smt_choice)
            return doc_fail(container->annotations.smt ? own->smt : chosen->smt, writer->rules.error,
                            "containers %s and %s share their cores, and so need one setting", first->name,
                            container->name);
        first = container;
        chosen = own;
    }
    bool with_cpus = writer->layout->needs[writer->task].of[POD_CPUS] > 0;
    put_text(writer, writer->doc, "smt", smt_names[with_cpus ? chosen->smt_choice : SMT_SHARE]);
    return BERTH_OK;
}

/* A task without CPUs is placed as if it had one, which it does not keep. That gives its pages a home. */
static berth_status write_task(struct writer *writer)
{
    const struct pod *pod = writer->layout->pod;
    const struct needs *needs = &writer->layout->needs[writer->task];
    struct arena *arena = writer->rules.arena;
    struct doc *huge = doc_add(arena, writer->doc, DOC_MAP, "hugepages", NULL);

    writer->devices = doc_add(arena, writer->doc, DOC_MAP, "devices", NULL);
    writer->policies = doc_add(arena, writer->doc, DOC_MAP, "policy", NULL);
    put_number(writer, writer->doc, "cpus", MAX(needs->of[POD_CPUS], 1));
    put_number(writer, writer->doc, "mem", needs->of[POD_MEMORY]);
    TRY(put_policy(writer, "cpu"));
    TRY(put_policy(writer, "memory"));
    TRY(put_policy(writer, "hugepages"));
    for (int i = POD_OTHERS; i < pod->resource_count; i++) {
        if (pod->resources[i].page_size)
            put_number(writer, huge, size_exact(pod->resources[i].page_size).text, needs->of[i]);
        else if (needs->of[i])
            TRY(put_devices(writer, i));
    }
    TRY(put_flagged_devices(writer));
    TRY(put_near(writer));
    return put_smt(writer);
}

static const char *const count_flags[] = {"cpus", "cores", "cpu-list", "cores-per-socket", NULL};
static const char *const shape_flags[] = {"smt", "sockets", "numa-nodes", "core-kind", "exclusive", NULL};

static bool is_about_cpus(const struct doc *flag)
{
    return word_index(flag->key, count_flags) != NONE || word_index(flag->key, shape_flags) != NONE;
}

/* Policies and `near` are in the document already, and the CPU of a task without any is only for show. */
static struct doc *flags_for(struct arena *arena, const struct doc *flags, enum crowd crowd)
{
    struct doc *copy = doc_add(arena, NULL, DOC_MAP, NULL, NULL);

    doc_foreach (flag, copy ? flags : NULL) {
        if (word_is(flag->key, "policy") || word_is(flag->key, "near") ||
            (crowd == WITHOUT_CPUS && is_about_cpus(flag)))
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
        with_cpus += layout->pod->containers[i].needs.of[POD_CPUS] > 0;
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

static berth_status write_request(struct writer *writer, const berth_request *original, enum crowd crowd)
{
    struct arena *arena = writer->rules.arena;
    berth_request *request = &writer->layout->requests[crowd];
    struct doc *root = doc_add(arena, NULL, DOC_MAP, NULL, NULL);

    if (!root)
        return fail_memory(writer->rules.error);
    root->source = "the pod";
    request->document = root;
    struct doc *list = original->pod->container_scope ? doc_add(arena, root, DOC_LIST, "tasks", NULL) : NULL;
    for (int i = 0; i < writer->layout->task_count[crowd]; i++, writer->task++) {
        writer->doc = list ? doc_add(arena, list, DOC_MAP, NULL, NULL) : root;
        if (arena->failed)
            return fail_memory(writer->rules.error);
        TRY(write_task(writer));
    }
    return BERTH_OK;
}

berth_status pod_lay_out(const berth_machine *machine, const berth_request *request, struct arena *arena,
                         struct pod_layout *layout, berth_error *error)
{
    struct writer writer = {.rules = {.machine = machine, .layout = layout, .arena = arena, .error = error},
                            .layout = layout,
                            .claimed = arena_array(arena, bool, machine->device_count)};

    *layout = (struct pod_layout){.pod = request->pod};
    writer.rules.flag_doc = request->flags;
    TRY(policy_table_read(arena, doc_get(request->flags, "policy"), &writer.rules.flags, error));
    TRY(pod_check_policies(&writer.rules));
    TRY(check_flags(&writer.rules, layout));
    if (!pod_group(&writer.rules, layout))
        return fail_memory(error);
    for (enum crowd crowd = 0; crowd < CROWDS; crowd++) {
        layout->requests[crowd].flags = flags_for(arena, request->flags, crowd);
        if (layout->task_count[crowd])
            TRY(write_request(&writer, request, crowd));
    }
    return arena->failed ? fail_memory(error) : BERTH_OK;
}
