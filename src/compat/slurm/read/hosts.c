/*
 * The flags with which Slurm chooses hosts. Those about sockets, cores and threads are minimums, and
 * shape nothing.
 */
#include <string.h>

#include "compat/slurm/read/slurm.h"
#include "util/doc/json.h"

static berth_status put_minimum(struct batch_reader *reader, const struct setting *setting, const char *key)
{
    int least = 0;

    TRY(setting_count(reader, setting && !word_is(setting->value, "*") ? setting : NULL, 1, &least));
    if (least > 1)
        json_put_in(&reader->document, "host-has", key, json_sprintf("%d-", least));
    return BERTH_OK;
}

static berth_status read_minimums(struct batch_reader *reader, const struct settings *options,
                                  bool *one_thread)
{
    static const char *const flags[] = {"sockets-per-node", "cores-per-socket", "threads-per-core"};
    static const char *const keys[] = {"sockets", "cores-per-socket", "threads-per-core"};
    const struct setting *all = settings_find(options, "extra-node-info");
    char *rest = arena_string(reader->arena, all ? all->value : NULL);

    for (size_t i = 0; i < LENGTH(flags); i++) {
        const struct setting *own = settings_find(options, flags[i]);
        struct setting item = {"--", "extra-node-info", strsep(&rest, ":"), all ? all->line : 0};
        const struct setting *setting = own ? own : item.value ? &item : NULL;

        TRY(put_minimum(reader, setting, keys[i]));
        *one_thread = setting && word_is(setting->value, "1");
    }
    if (all && rest)
        return reader_expected(reader, all, "SOCKETS[:CORES[:THREADS]]");
    return put_minimum(reader, settings_find(options, "mincpus"), "cpus");
}

static berth_status read_hint(const struct batch_reader *reader, const struct setting *hint, bool *one_thread)
{
    static const char *const hints[] = {"nomultithread", "compute_bound", "multithread", NULL};
    int index = word_index(hint->value, hints);

    if (index == NONE)
        return reader_fail(reader, hint, "\"%s\" is not supported; %s", hint->value,
                           word_advice(hint->value, hints, word_count(hints)).text);
    *one_thread = !word_is(hint->value, "multithread");
    return BERTH_OK;
}

static berth_status read_constraint(struct batch_reader *reader, const struct setting *constraint)
{
    if (strpbrk(constraint->value, "|[*(!"))
        return reader_fail(reader, constraint,
                           "only features that must all be there are supported, as in a&b");
    for (char *rest = arena_string(reader->arena, constraint->value); rest;)
        json_add_property(&reader->document, strsep(&rest, "&,"));
    return BERTH_OK;
}

berth_status slurm_read_hosts(struct batch_reader *reader, const struct settings *options, bool *one_thread)
{
    const struct setting *exclusive = settings_find(options, "exclusive");
    const struct setting *partition = settings_find(options, "partition");

    TRY(read_minimums(reader, options, one_thread));
    if (settings_find(options, "hint"))
        TRY(read_hint(reader, settings_find(options, "hint"), one_thread));
    if (settings_find(options, "constraint"))
        TRY(read_constraint(reader, settings_find(options, "constraint")));
    if (exclusive && exclusive->value)
        return reader_fail(reader, exclusive,
                           "\"%s\" is not supported; without a value, the hosts are the job's own",
                           exclusive->value);
    if (exclusive)
        json_put(&reader->document, "exclusive", json_string("host"));
    if (partition)
        json_put(&reader->document, "partition", json_word(partition->value));
    return BERTH_OK;
}
