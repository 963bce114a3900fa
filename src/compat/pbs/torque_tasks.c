/* Torque's -L. */
#include <ctype.h>
#include <string.h>

#include "compat/batch/reader.h"
#include "util/doc/json.h"

enum place { PLACE_NODE, PLACE_SOCKET, PLACE_NUMA, PLACE_CORE, PLACE_THREAD };
enum key {
    TASKS,
    LPROCS,
    USECORES,
    USETHREADS,
    ALLOWTHREADS,
    USEFASTCORES,
    PLACE,
    MEMORY,
    MAXTPN,
    GPUS,
    FEATURE,
    FIRST_HARMLESS
};

static const char *const keys[] = {"tasks",
                                   "lprocs",
                                   "usecores",
                                   "usethreads",
                                   "allowthreads",
                                   "usefastcores",
                                   "place",
                                   "memory",
                                   "maxtpn",
                                   "gpus",
                                   "feature",
                                   "swap",
                                   "pack",
                                   "cpt",
                                   "cph",
                                   "cgroup_per_task",
                                   "cgroup_per_host",
                                   "shared",
                                   "exclusive",
                                   "exclusive_thread",
                                   "exclusive_process",
                                   "default",
                                   "reseterr",
                                   NULL};

struct group {
    struct batch_reader *reader;
    struct settings settings;
    json_t *task;
    int per_host; /* 0 for any number */
    bool apart;
};

static void group_free(struct group *group)
{
    json_decref(group->task);
}

static const struct setting *find_setting(const struct group *group, enum key key)
{
    return settings_find(&group->settings, keys[key]);
}

static berth_status check_keys(const struct group *group)
{
    for (const struct setting *setting = group->settings.item;
         setting < group->settings.item + group->settings.count; setting++) {
        int key = word_index(setting->name, keys);

        if (key == NONE)
            return reader_reject_name(group->reader, setting, "a key", keys);
        if ((key == TASKS) != (setting == group->settings.item) ||
            setting != settings_find(&group->settings, setting->name))
            return reader_fail(group->reader, setting, "expected tasks=N first, and each key once");
        if (key >= USECORES && key <= USEFASTCORES && setting->value)
            return reader_fail(group->reader, setting, "takes no value");
        if (key >= FIRST_HARMLESS)
            reader_ignore(group->reader, setting);
    }
    return BERTH_OK;
}

/* Unlike in -l, a bare number is KiB. */
static berth_status read_memory(struct group *group, const struct setting *memory)
{
    struct setting with_unit = *memory;
    int64_t bytes;

    if (memory->value && *memory->value && isdigit((unsigned char)memory->value[strlen(memory->value) - 1]))
        with_unit.value = arena_printf(group->reader->arena, "%skb", memory->value);
    TRY(setting_pbs_size(group->reader, &with_unit, &bytes));
    json_put(&group->task, "mem", json_integer(bytes));
    return BERTH_OK;
}

static berth_status read_place(const struct group *group, int *place, int *units)
{
    static const char *const places[] = {"node", "socket", "numanode", "core", "thread", NULL};
    const struct setting *setting = find_setting(group, PLACE);

    if (!setting)
        return BERTH_OK;
    struct settings kind = settings_split(group->reader->arena, setting, setting->value, ':');
    *place = kind.count ? word_index(kind.item->name, places) : NONE;
    if (*place == NONE)
        return reader_expected(group->reader, setting, "node, socket, numanode, core or thread");
    TRY(setting_count(group->reader, kind.item->value ? kind.item : NULL, 1, units));
    return *place == PLACE_NODE && *units > 1
               ? reader_fail(group->reader, setting, "a task stays on one host")
               : BERTH_OK;
}

/* Whole units are the task's alone, with their memory, and its CPUs lie evenly on them. */
static void put_units(struct group *group, int place, int units)
{
    static const char *const levels[] = {
        [PLACE_NODE] = "host", [PLACE_SOCKET] = "socket", [PLACE_NUMA] = "numa"};

    json_put(&group->task, "exclusive", json_string(levels[place]));
    if (place == PLACE_NODE) {
        group->per_host = 1;
        return;
    }
    group->apart = true;
    json_put(&group->task, place == PLACE_SOCKET ? "sockets" : "numa-nodes", json_integer(units));
    json_put_in(&group->task, "policy", "memory",
                json_string(place == PLACE_SOCKET && units == 1 ? "single-socket" : "restricted"));
}

static berth_status read_cpus(struct group *group)
{
    const struct setting *lprocs = find_setting(group, LPROCS);
    bool all = lprocs && lprocs->value && word_is(lprocs->value, "all");
    int place = NONE;
    int units = 1;
    int count = 1;

    TRY(read_place(group, &place, &units));
    TRY(setting_count(group->reader, all ? NULL : lprocs, 1, &count));
    if (all && place != PLACE_NODE)
        return reader_fail(group->reader, lprocs, "all goes with place=node");
    if (place >= PLACE_CORE && units > 1 && units < count)
        return reader_fail(group->reader, find_setting(group, PLACE), "expected at least lprocs, which is %d",
                           count);
    bool threads = find_setting(group, USETHREADS) || place == PLACE_THREAD;
    bool cores = find_setting(group, USECORES) || find_setting(group, USEFASTCORES) || place == PLACE_CORE;
    if (threads && cores)
        return reader_fail(group->reader, group->settings.item, "asks both for cores and for threads");
    int granted = place >= PLACE_CORE ? MAX(units, count) : (int)divide_up(count, units) * units;
    json_put(&group->task,
             cores     ? "cores"
             : threads ? "cpus"
                       : "slots",
             all ? json_string("1-") : json_integer(granted));
    if (cores || threads)
        json_put(&group->task, "smt", json_string(cores ? "off" : "share"));
    if (!all)
        json_put(&group->task, "ranks", json_integer(count));
    if (find_setting(group, USEFASTCORES))
        json_put(&group->task, "core-kind", json_string("performance"));
    if (place != NONE && place < PLACE_CORE)
        put_units(group, place, units);
    return BERTH_OK;
}

static berth_status read_group(struct group *group)
{
    const struct setting *feature = find_setting(group, FEATURE);
    int tasks = 1;
    int gpus = 0;

    TRY(check_keys(group));
    TRY(setting_count(group->reader, find_setting(group, TASKS), 1, &tasks));
    json_put(&group->task, "tasks", json_integer(tasks));
    TRY(setting_count(group->reader, find_setting(group, MAXTPN), 1, &group->per_host));
    TRY(read_cpus(group));
    if (find_setting(group, MEMORY))
        TRY(read_memory(group, find_setting(group, MEMORY)));
    TRY(setting_count(group->reader, find_setting(group, GPUS), 0, &gpus));
    if (gpus)
        json_put_in(&group->task, "devices", "gpu", json_integer(gpus));
    if (feature && !(feature->value && *feature->value))
        return reader_fail(group->reader, feature, "needs a value");
    if (feature)
        json_add_property(&group->task, feature->value);
    return BERTH_OK;
}

berth_status read_torque_tasks(struct batch_reader *reader, const struct settings *groups)
{
    json_auto_t *tasks = json_array();
    json_int_t total = 0;
    bool apart = false;
    int per_host = 0;

    for (const struct setting *whole = groups->item; whole < groups->item + groups->count; whole++) {
        CLEANUP(group_free)
        struct group group = {
            reader,
            settings_split(reader->arena, &(struct setting){"-L ", "", NULL, whole->line}, whole->value, ':'),
            json_object(), 0, false};

        TRY(group.settings.count ? read_group(&group) : fail_memory(reader->error));
        if (whole > groups->item && group.per_host != per_host)
            return reader_fail(reader, whole,
                               "maxtpn and place=node are supported only if every -L has the same");
        per_host = group.per_host;
        apart |= group.apart;
        total += json_integer_value(json_object_get(group.task, "tasks"));
        json_push(&tasks, TAKE(group.task));
    }
    reader_put_tasks(reader, TAKE(tasks));
    if (total > 1)
        json_put(&reader->document, "hosts", json_string("any"));
    if (total > 1 && per_host)
        json_put(&reader->document, "tasks-per-host", json_sprintf("1-%d", per_host));
    if (total > 1 && apart)
        json_put(&reader->document, "exclusive-tasks", json_true());
    return BERTH_OK;
}
