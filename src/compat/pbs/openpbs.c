/* OpenPBS's select and place. A host is one vnode, however large. */
#include <string.h>

#include "compat/batch/reader.h"
#include "util/doc/json.h"

static berth_status read_chunk_resource(const struct batch_reader *reader, const struct setting *setting,
                                        json_t **task)
{
    enum { NCPUS, MPIPROCS, NGPUS, OMPTHREADS, MEM, HOST, VNODE, ARCH, VMEM };
    static const char *const names[] = {"ncpus", "mpiprocs", "ngpus", "ompthreads", "mem",
                                        "host",  "vnode",    "arch",  "vmem",       NULL};
    int resource = word_index(setting->name, names);
    int64_t bytes = 0;
    int count = 0;

    if (!setting->value || !*setting->value)
        return reader_fail(reader, setting, "expected RESOURCE=VALUE");
    if (resource == NONE)
        return pbs_read_site_resource(reader, setting, names, task);
    TRY(setting_count(reader, resource < MEM ? setting : NULL, resource == NCPUS, &count));
    TRY(setting_pbs_size(reader, resource == MEM ? setting : NULL, &bytes));
    if (resource == NCPUS || (resource == MPIPROCS && count))
        json_put(task, resource == NCPUS ? "slots" : "ranks", json_integer(count));
    else if (resource == NGPUS)
        json_put_in(task, "devices", "gpu", json_integer(count));
    else if (resource == OMPTHREADS && count)
        strings_add(reader->arena, &reader->batch->environment,
                    arena_printf(reader->arena, "OMP_NUM_THREADS=%d", count));
    else if (resource == MEM)
        json_put(task, "mem", json_integer(bytes));
    else if (resource == HOST || resource == VNODE || (resource == ARCH && !word_is(setting->value, "linux")))
        json_put_in(task, "host-has", resource == ARCH ? "arch" : "name", json_word(setting->value));
    else
        reader_ignore(reader, setting);
    return BERTH_OK;
}

static berth_status read_chunk(const struct batch_reader *reader, const struct setting *select,
                               const char *text, json_t **task)
{
    struct settings parts =
        settings_split(reader->arena, &(struct setting){"-l select: ", "", NULL, select->line}, text, ':');
    bool counted = parts.count && !parts.item->value;
    int copies = 1;

    if (counted)
        TRY(setting_count(reader,
                          &(struct setting){select->option, select->name, parts.item->name, select->line}, 1,
                          &copies));
    json_put(task, "tasks", json_integer(copies));
    for (int i = counted; i < parts.count; i++)
        pbs_map_resource(reader, &parts.item[i]);
    for (int i = counted; i < parts.count; i++) {
        if (&parts.item[i] != settings_find(&parts, parts.item[i].name))
            return reader_fail(reader, &parts.item[i], "given twice in one chunk");
        TRY(read_chunk_resource(reader, &parts.item[i], task));
    }
    return BERTH_OK;
}

static berth_status read_place(struct batch_reader *reader, const struct setting *place, bool several)
{
    enum { FREE, PACK, SCATTER, VSCATTER, SHARED, EXCL, EXCLHOST };
    static const char *const names[] = {"free",   "pack", "scatter",  "vscatter",
                                        "shared", "excl", "exclhost", NULL};
    struct settings parts =
        place ? settings_split(reader->arena, &(struct setting){"-l place: ", "", NULL, place->line},
                               place->value, ':')
              : (struct settings){0};
    int chosen[2] = {NONE, NONE}; /* the arrangement, and the sharing */

    for (const struct setting *setting = parts.item; setting < parts.item + parts.count; setting++) {
        int word = setting->value ? NONE : word_index(setting->name, names);

        if (word == NONE)
            return reader_fail(reader, setting, "not supported; %s",
                               word_advice(setting->name, names, word_count(names)).text);
        if (chosen[word >= SHARED] != NONE)
            return reader_fail(reader, setting, "%s is given too", names[chosen[word >= SHARED]]);
        chosen[word >= SHARED] = word;
    }
    if (chosen[1] >= EXCL)
        json_put(&reader->document, "exclusive", json_string("host"));
    if (several && chosen[0] != PACK)
        json_put(&reader->document, "hosts", json_string("any"));
    if (several && chosen[0] >= SCATTER)
        json_put(&reader->document, "tasks-per-host", json_integer(1));
    return BERTH_OK;
}

berth_status read_select(struct batch_reader *reader, const struct settings *resources)
{
    const struct setting *select = settings_find(resources, "select");
    json_auto_t *tasks = json_array();
    json_int_t total = 0;

    for (char *rest = arena_string(reader->arena, select ? select->value : "1"); rest;) {
        json_auto_t *task = json_pack("{sisi}", "slots", 1, "ranks", 1);

        TRY(read_chunk(reader, select ? select : resources->item, strsep(&rest, "+"), &task));
        total += json_integer_value(json_object_get(task, "tasks"));
        json_push(&tasks, TAKE(task));
    }
    reader_put_tasks(reader, TAKE(tasks));
    return read_place(reader, settings_find(resources, "place"), total > 1);
}
