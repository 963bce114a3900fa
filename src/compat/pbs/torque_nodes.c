/* Torque's nodes and procs, with the resources that count per slot. */
#include <string.h>

#include "compat/batch/reader.h"
#include "util/doc/json.h"

/* So many units of so many slots. */
struct group {
    int units, slots, gpus;
    const char *host; /* may be NULL */
    struct strings properties;
};

struct layout {
    struct batch_reader *reader;
    const struct settings *resources;
    struct group *groups;
    int group_count;
    int64_t units, slots; /* of all groups */
    int per_host;         /* tpn, or 0 */
    bool loose;           /* its slots may lie anywhere */
};

static struct group *add_group(struct layout *layout, struct group group)
{
    struct group *groups =
        arena_grow(layout->reader->arena, layout->groups, layout->group_count, sizeof group);

    if (!groups)
        return NULL;
    layout->groups = groups;
    groups[layout->group_count] = group;
    return &groups[layout->group_count++];
}

static berth_status read_attribute(struct layout *layout, const struct setting *attribute,
                                   struct group *group)
{
    static const char *const gpu_modes[] = {
        "shared", "exclusive", "exclusive_thread", "exclusive_process", "default", "reseterr", NULL};
    const struct batch_reader *reader = layout->reader;

    if (word_is(attribute->name, "ppn"))
        return setting_count(reader, attribute, 1, &group->slots);
    if (word_is(attribute->name, "gpus"))
        return setting_count(reader, attribute, 0, &group->gpus);
    if (word_is(attribute->name, "tpn"))
        return setting_count(reader, attribute, 1, &layout->per_host);
    if (attribute->value || !word_is_name(attribute->name) || strchr(attribute->name, ' '))
        return reader_fail(reader, attribute, "expected ppn=N, gpus=N, tpn=N or a property");
    if (group->gpus && word_index(attribute->name, gpu_modes) != NONE)
        reader_ignore(reader, attribute);
    else
        strings_add(reader->arena, &group->properties, attribute->name);
    return BERTH_OK;
}

static berth_status read_nodes(struct layout *layout, const struct setting *nodes)
{
    const struct setting origin = {"-l nodes: ", "", NULL, nodes->line};
    const struct batch_reader *reader = layout->reader;

    for (char *rest = arena_string(reader->arena, nodes->value); rest;) {
        struct settings parts = settings_split(reader->arena, &origin, strsep(&rest, "+"), ':');
        struct group *group = add_group(layout, (struct group){.units = 1, .slots = 1});

        if (!group || !parts.count)
            return fail_memory(reader->error);
        const char *head = parts.item->name;
        bool counts = !head[strspn(head, "0123456789.-")];
        if (parts.item->value || !*head || strpbrk(head, "*?[ "))
            return reader_expected(reader, nodes, "a count or a host before each :ppn");
        if (counts)
            TRY(setting_count(reader, &(struct setting){nodes->option, nodes->name, head, nodes->line}, 1,
                              &group->units));
        group->host = counts ? NULL : head;
        for (int i = 1; i < parts.count; i++)
            TRY(read_attribute(layout, &parts.item[i], group));
    }
    return BERTH_OK;
}

static void count_slots(struct layout *layout)
{
    layout->units = layout->slots = 0;
    for (const struct group *group = layout->groups; group < layout->groups + layout->group_count; group++) {
        layout->units += group->units;
        layout->slots += (int64_t)group->units * group->slots;
    }
}

static berth_status read_size(struct layout *layout)
{
    const struct batch_reader *reader = layout->reader;
    const struct setting *nodes = settings_find(layout->resources, "nodes");
    const struct setting *procs = settings_find(layout->resources, "procs");
    const struct setting *ncpus = settings_find(layout->resources, "ncpus");
    struct group lone = {.units = 1, .slots = 1};

    if ((nodes != NULL) + (procs != NULL) + (ncpus != NULL) > 1)
        return reader_fail(reader, ncpus ? ncpus : procs, "expected only one of nodes, procs and ncpus");
    TRY(setting_count(reader, settings_find(layout->resources, "tpn"), 1, &layout->per_host));
    TRY(setting_count(reader, procs ? procs : ncpus, 1, &lone.slots));
    layout->loose = procs != NULL;
    if (nodes)
        TRY(read_nodes(layout, nodes));
    else
        add_group(layout, lone);
    if (reader->arena->failed)
        return fail_memory(reader->error);
    count_slots(layout);
    if (nodes && layout->slots > MAX_COUNT)
        return reader_fail(reader, nodes, "more than %d slots", MAX_COUNT);
    return BERTH_OK;
}

/* With tpn, a count of nodes is one of slots. The last host takes what is over. */
static berth_status apply_tpn(struct layout *layout)
{
    struct group *group = layout->groups;
    int slots = (int)MAX(layout->slots, 1);

    if (layout->group_count > 1 || group->host || group->gpus || (group->slots > 1 && !layout->loose))
        return reader_fail(layout->reader,
                           (&(struct setting){"-l ", "tpn", NULL, layout->resources->item->line}),
                           "goes with procs=N or a plain nodes=N");
    struct group rest = {.units = 1, .slots = slots % layout->per_host, .properties = group->properties};
    group->slots = MIN(layout->per_host, slots);
    group->units = slots / group->slots;
    layout->loose = false;
    if (rest.slots && slots > layout->per_host && !add_group(layout, rest))
        return fail_memory(layout->reader->error);
    count_slots(layout);
    return BERTH_OK;
}

/* One shared-memory machine has no use for units. */
static berth_status apply_flags(struct layout *layout, const struct setting *flags)
{
    struct group whole = {.units = 1, .slots = (int)layout->slots};

    if (!word_is(flags->value, "sharedmem"))
        return reader_fail(layout->reader, flags, "\"%s\" is not supported; expected sharedmem",
                           flags->value);
    for (const struct group *group = layout->groups; group < layout->groups + layout->group_count; group++) {
        if (group->host && whole.host && !word_is(group->host, whole.host))
            return reader_fail(layout->reader, flags, "sharedmem is for one host, and nodes names several");
        if (group->host)
            whole.host = group->host;
        whole.gpus = (int)MIN(whole.gpus + (int64_t)group->units * group->gpus, MAX_COUNT);
        for (int i = 0; i < group->properties.count; i++)
            strings_intern(layout->reader->arena, &whole.properties, group->properties.item[i]);
    }
    *layout->groups = whole;
    layout->units = layout->group_count = 1;
    layout->per_host = 0;
    layout->loose = false;
    return BERTH_OK;
}

/* In bytes for the whole job. Virtual memory counts only where no physical memory is asked for. */
static berth_status read_memory(const struct layout *layout, int64_t *total)
{
    static const char *const names[][2] = {{"mem", "pmem"}, {"vmem", "pvmem"}};
    const struct batch_reader *reader = layout->reader;

    *total = 0;
    for (size_t kind = 0; kind < LENGTH(names); kind++) {
        bool stated = *total > 0;

        for (size_t each = 0; each < 2; each++) {
            const struct setting *setting = settings_find(layout->resources, names[kind][each]);
            int64_t times = each ? MAX(layout->slots, 1) : 1;
            int64_t bytes = 0;

            TRY(setting_pbs_size(reader, setting, &bytes));
            if (setting && bytes > MAX_SIZE / times)
                return reader_fail(reader, setting, "more than 1pb in all");
            if (setting && stated)
                reader_ignore(reader, setting);
            else if (setting && kind)
                reader_warn(reader,
                            arena_printf(reader->arena, "-l %s is booked as physical memory", setting->name));
            if (!stated)
                *total = MAX(*total, bytes * times);
        }
    }
    return BERTH_OK;
}

/* The rightmost digit is CPU 0. */
static berth_status apply_bitmap(const struct layout *layout, const struct setting *bitmap, json_t **task)
{
    size_t length = strlen(bitmap->value);
    struct idset cpus = {0};

    if (length > MAX_IDS || bitmap->value[strspn(bitmap->value, "01")] || !strchr(bitmap->value, '1'))
        return reader_expected(layout->reader, bitmap, "digits 0 and 1, with at least one 1");
    for (size_t i = 0; i < length; i++)
        if (bitmap->value[length - 1 - i] == '1')
            idset_add(&cpus, (int)i);
    if (layout->units > 1 || (layout->slots > 1 && layout->slots != idset_count(&cpus)))
        return reader_fail(layout->reader, bitmap, "names the CPUs of one host, and so takes no other count");
    json_object_del(*task, "slots");
    json_put(task, "cpu-list", json_id_list(&cpus));
    json_put(task, "ranks", json_integer(idset_count(&cpus)));
    json_put(task, "exclusive", json_string("host"));
    json_put_in(task, "host-has", "cpus", json_sprintf("%zu-", length));
    return BERTH_OK;
}

static json_t *group_to_json(const struct layout *layout, const struct group *group, int64_t memory)
{
    json_t *task = json_pack("{sisisi}", "tasks", group->units, "slots", group->slots, "ranks", group->slots);

    if (memory && layout->slots)
        json_put(&task, "mem",
                 json_integer(memory / layout->slots * group->slots +
                              divide_up(memory % layout->slots * group->slots, layout->slots)));
    if (group->gpus)
        json_put_in(&task, "devices", "gpu", json_integer(group->gpus));
    if (group->host)
        json_put_in(&task, "host-has", "name", json_word(group->host));
    for (int i = 0; i < group->properties.count; i++)
        json_add_property(&task, group->properties.item[i]);
    return task;
}

static berth_status read_job_gpus(const struct layout *layout)
{
    const struct setting *gpus = settings_find(layout->resources, "gpus");
    const struct setting *ngpus = settings_find(layout->resources, "ngpus");

    if (gpus && ngpus)
        return reader_fail(layout->reader, ngpus, "expected only one of gpus and ngpus");
    if (!gpus)
        gpus = ngpus;
    if (gpus && (layout->units > 1 || layout->groups->gpus))
        return reader_fail(layout->reader, gpus, "with nodes, give the GPUs of each as nodes=N:gpus=G");
    return setting_count(layout->reader, gpus, 0, &layout->groups->gpus);
}

berth_status read_torque_nodes(struct batch_reader *reader, const struct settings *resources)
{
    const struct setting *flags = settings_find(resources, "flags");
    const struct setting *bitmap = settings_find(resources, "procs_bitmap");
    struct layout layout = {.reader = reader, .resources = resources};
    int64_t memory;

    TRY(read_size(&layout));
    if (layout.per_host)
        TRY(apply_tpn(&layout));
    if (flags)
        TRY(apply_flags(&layout, flags));
    TRY(read_job_gpus(&layout));
    TRY(read_memory(&layout, &memory));
    json_t *tasks = json_array();
    for (int i = 0; i < layout.group_count; i++)
        json_push(&tasks, group_to_json(&layout, &layout.groups[i], memory));
    reader_put_tasks(reader, tasks);
    /* Units get hosts of their own where they can, and otherwise share, as on one large machine. */
    if (layout.units > 1 && layout.per_host)
        json_put(&reader->document, "tasks-per-host", json_integer(1));
    else if (layout.units > 1 || (layout.loose && layout.slots > 1))
        json_put(&reader->document, "hosts",
                 layout.loose ? json_string("any") : json_sprintf("1-%d", (int)layout.units));
    return bitmap ? apply_bitmap(&layout, bitmap, &reader->document) : BERTH_OK;
}
