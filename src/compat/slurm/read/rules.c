/* Slurm's sizes, times and bindings. */
#include <string.h>

#include "compat/slurm/read/slurm.h"
#include "util/doc/json.h"

berth_status slurm_read_size(const struct batch_reader *reader, const struct setting *setting, int64_t *bytes)
{
    const char *cursor = setting ? setting->value : "";

    if (!setting)
        return BERTH_OK;
    bool bare = number_scan(&cursor, bytes) && !*cursor && *bytes <= MAX_SIZE / MIB;
    if (bare)
        *bytes *= MIB;
    else if (!*cursor || !strchr("KMGTkmgt", *cursor) || !scan_whole(setting->value, size_scan, bytes))
        return reader_expected(reader, setting, "a whole number of MiB, or one with K, M, G or T");
    return *bytes ? BERTH_OK
                  : reader_fail(reader, setting,
                                "0, for all of a host's memory, is not supported; --exclusive holds it all");
}

/*
 * MINUTES, MINUTES:SECONDS, HOURS:MINUTES:SECONDS, or DAYS-HOURS[:MINUTES[:SECONDS]]. False if it is
 * none of them.
 */
static bool parse_time(const char *cursor, int64_t *total)
{
    int64_t fields[3] = {0};
    int64_t days = NONE;
    size_t count = 0;

    if (strchr(cursor, '-') && (!number_scan(&cursor, &days) || days > INT32_MAX || *cursor++ != '-'))
        return false;
    do {
        if (count == LENGTH(fields) || !number_scan(&cursor, &fields[count]) || fields[count++] > INT32_MAX)
            return false;
    } while (*cursor++ == ':');
    *total = days != NONE || count == 3 ? ((MAX(days, 0) * 24 + fields[0]) * 60 + fields[1]) * 60 + fields[2]
                                        : fields[0] * 60 + fields[1];
    return !cursor[-1];
}

static berth_status read_time(struct batch_reader *reader, const struct setting *time)
{
    int64_t seconds = 0;

    if (!word_is(time->value, "infinite") && !word_is(time->value, "unlimited") &&
        !parse_time(time->value, &seconds))
        return reader_expected(reader, time,
                               "MINUTES, [HOURS:]MINUTES:SECONDS or DAYS-HOURS[:MINUTES[:SECONDS]]");
    json_put(&reader->document, "time", seconds ? json_integer(seconds) : json_string("forever"));
    return BERTH_OK;
}

static berth_status read_mem_bind(struct batch_reader *reader, const struct setting *setting)
{
    for (char *rest = arena_string(reader->arena, setting->value); rest;) {
        const char *word = strsep(&rest, ",");
        bool local = word_is(word, "local");

        if (local || word_is(word, "no") || word_is(word, "none"))
            json_put_in(&reader->document, "policy", "memory", json_string(local ? "restricted" : "none"));
        else if (word_index(word, (const char *const[]){"v", "verbose", "q", "quiet", "sort", "nosort",
                                                        NULL}) == NONE)
            return reader_fail(reader, setting, "\"%s\" is not supported; expected local or none", word);
    }
    return BERTH_OK;
}

berth_status slurm_read_rules(struct batch_reader *reader, const struct settings *options)
{
    const struct setting *binding = settings_find(options, "gres-flags");

    if (settings_find(options, "time"))
        TRY(read_time(reader, settings_find(options, "time")));
    if (settings_find(options, "mem-bind"))
        TRY(read_mem_bind(reader, settings_find(options, "mem-bind")));
    if (!binding)
        return BERTH_OK;
    bool enforced = word_is(binding->value, "enforce-binding");
    if (!enforced && !word_is(binding->value, "disable-binding"))
        return reader_expected(reader, binding, "enforce-binding or disable-binding");
    json_put_in(&reader->document, "policy", "gpu", json_string(enforced ? "restricted" : "none"));
    return BERTH_OK;
}
