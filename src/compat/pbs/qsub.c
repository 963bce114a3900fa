/* qsub's options, and those of its resources that are about the whole job. */
#include <ctype.h>
#include <stddef.h>
#include <string.h>

#include "compat/batch/reader.h"
#include "util/doc/json.h"

struct qsub {
    struct batch_reader *reader;
    struct settings resources; /* of -l */
    struct settings groups;    /* each -L, whole */
};

static const struct {
    char letter;
    size_t field;
} texts[] = {
    {'N', offsetof(struct batch, name)},       {'o', offsetof(struct batch, output)},
    {'e', offsetof(struct batch, errors)},     {'d', offsetof(struct batch, dir)},
    {'w', offsetof(struct batch, dir)},        {'q', offsetof(struct batch, queue)},
    {'A', offsetof(struct batch, account)},    {'t', offsetof(struct batch, array)},
    {'J', offsetof(struct batch, array)},      {'S', offsetof(struct batch, shell)},
    {'M', offsetof(struct batch, mail_to)},    {'m', offsetof(struct batch, mail_when)},
    {'a', offsetof(struct batch, start_time)}, {'p', offsetof(struct batch, priority)},
    {'P', offsetof(struct batch, project)},
};

#define SWITCHES "VhnzfIXx"
#define WITH_VALUE "NoedwqAtJSMmaplLjvWrFkcCPuR"

berth_status setting_pbs_size(const struct batch_reader *reader, const struct setting *setting,
                              int64_t *bytes)
{
    static const char multipliers[] = "kmgtp";
    const char *cursor = setting ? setting->value : NULL;
    int shift = 0;

    if (!setting)
        return BERTH_OK;
    if (cursor && number_scan(&cursor, bytes)) {
        const char *multiplier = *cursor ? strchr(multipliers, tolower((unsigned char)*cursor)) : NULL;

        shift = multiplier ? 10 * (int)(multiplier - multipliers + 1) : 0;
        cursor += multiplier != NULL;
        /* A word is 8 bytes on every host that berth runs on. */
        shift += word_is(cursor, "w") ? 3 : 0;
        if ((!*cursor || word_is(cursor, "b") || word_is(cursor, "w")) && *bytes <= MAX_SIZE >> shift) {
            *bytes <<= shift;
            return BERTH_OK;
        }
    }
    return reader_expected(reader, setting, "a whole number with b, kb, mb, gb or tb, up to 1pb");
}

static berth_status read_moab_extension(struct batch_reader *reader, const struct setting *attribute)
{
    if (word_is(attribute->value, "NACCESSPOLICY:SINGLEJOB") ||
        word_is(attribute->value, "NACCESSPOLICY=SINGLEJOB"))
        json_put(&reader->document, "exclusive", json_string("host"));
    else
        reader_warn(reader,
                    arena_printf(reader->arena, "-W x=%s is for Moab, and is passed over", attribute->value));
    return BERTH_OK;
}

static berth_status read_attribute(struct batch_reader *reader, const struct setting *attribute)
{
    enum { DEPEND, GROUP_LIST, UMASK, BLOCK, INTERACTIVE, MOAB, STAGEIN, STAGEOUT };
    static const char *const names[] = {"depend",
                                        "group_list",
                                        "umask",
                                        "block",
                                        "interactive",
                                        "x",
                                        "stagein",
                                        "stageout",
                                        "sandbox",
                                        "run_count",
                                        "tolerate_node_failures",
                                        "release_nodes_on_stageout",
                                        "create_resv_from_job",
                                        NULL};
    struct batch *batch = reader->batch;
    int index = word_index(attribute->name, names);
    const char *value = attribute->value;

    if (index == NONE)
        return reader_reject_name(reader, attribute, "an attribute", names);
    if (!value || !*value)
        return reader_fail(reader, attribute, "needs a value");
    if (index == UMASK && (value[strspn(value, "01234567")] || strlen(value) > 4))
        return reader_expected(reader, attribute, "an octal mask, such as 022");
    if (index == MOAB)
        return read_moab_extension(reader, attribute);
    if (index == DEPEND || index == UMASK)
        *(index == DEPEND ? &batch->depend : &batch->umask) = value;
    else if (index == GROUP_LIST)
        batch->group = arena_substring(reader->arena, value, strcspn(value, "@,"));
    else if (index == BLOCK || index == INTERACTIVE)
        *(index == BLOCK ? &batch->blocks : &batch->interactive) = strchr("tTyY1", *value);
    else if (index == STAGEIN || index == STAGEOUT)
        reader_cannot_run(reader, arena_printf(reader->arena, "-W %s", attribute->name));
    else
        reader_ignore(reader, attribute);
    return BERTH_OK;
}

/* A value may have commas of its own, so only NAME= starts another attribute. */
static berth_status read_attributes(struct batch_reader *reader, const struct setting *option)
{
    struct settings parts =
        settings_split(reader->arena, &(struct setting){"-W ", "", NULL, option->line}, option->value, ',');

    for (int i = 0; i < parts.count;) {
        struct setting attribute = parts.item[i++];
        CLEANUP(strbuf_free) struct strbuf value = {0};

        strbuf_add(&value, attribute.value ? attribute.value : "");
        for (; i < parts.count && !parts.item[i].value; i++)
            strbuf_printf(&value, ",%s", parts.item[i].name);
        attribute.value = arena_take(reader->arena, &value);
        TRY(read_attribute(reader, &attribute));
    }
    return BERTH_OK;
}

static void split_list(struct arena *arena, const char *list, const char *separators, struct strings *items)
{
    for (char *rest = arena_string(arena, list); rest;) {
        const char *item = word_trim(strsep(&rest, separators));

        if (*item)
            strings_add(arena, items, item);
    }
}

static berth_status read_choice(const struct batch_reader *reader, const struct setting *option,
                                const char *const *choices, int *index)
{
    *index = word_index(option->value, choices);
    return *index == NONE ? reader_fail(reader, option, "found \"%s\"; %s", option->value,
                                        word_advice("", choices, word_count(choices)).text)
                          : BERTH_OK;
}

static berth_status read_about_running(struct batch_reader *reader, const struct setting *option)
{
    struct batch *batch = reader->batch;
    int choice = 0;

    switch (*option->name) {
    case 'j':
        TRY(read_choice(reader, option, (const char *const[]){"n", "oe", "eo", NULL}, &choice));
        batch->join = (enum stream_join)choice;
        return BERTH_OK;
    case 'r':
        TRY(read_choice(reader, option, (const char *const[]){"y", "n", NULL}, &choice));
        batch->no_rerun = choice;
        return BERTH_OK;
    case 'v':
    case 'F':
        split_list(reader->arena, option->value, *option->name == 'v' ? "," : " \t",
                   *option->name == 'v' ? &batch->environment : &batch->command);
        return BERTH_OK;
    case 'W':
        return read_attributes(reader, option);
    case 'V':
    case 'h':
        *(*option->name == 'V' ? &batch->whole_environment : &batch->hold) = true;
        return BERTH_OK;
    case 'I':
        batch->interactive = true;
        return BERTH_OK;
    case 'x':
    case 'X':
        *(*option->name == 'x' ? &batch->runs_script : &batch->forwards_x11) = true;
        return BERTH_OK;
    default:
        if (strchr("uC", *option->name))
            reader_cannot_run(reader, (const char[]){'-', *option->name, '\0'});
        else
            reader_ignore(reader, option);
        return BERTH_OK;
    }
}

static berth_status read_option(struct qsub *qsub, const struct setting *option)
{
    struct batch_reader *reader = qsub->reader;

    for (size_t i = 0; i < LENGTH(texts); i++) {
        if (texts[i].letter == *option->name) {
            *(const char **)((char *)reader->batch + texts[i].field) = option->value;
            return BERTH_OK;
        }
    }
    if (*option->name == 'l') {
        struct settings listed = settings_split(
            reader->arena, &(struct setting){"-l ", "", NULL, option->line}, option->value, ',');

        for (int i = 0; i < listed.count; i++) {
            pbs_map_resource(reader, &listed.item[i]);
            settings_add(reader->arena, &qsub->resources, listed.item[i]);
        }
    } else if (*option->name == 'L') {
        /* Those of the command line replace the script's. */
        if (qsub->groups.count && qsub->groups.item->line && !option->line)
            qsub->groups = (struct settings){0};
        settings_add(reader->arena, &qsub->groups, *option);
    } else if (*option->name == 'n') {
        json_put(&reader->document, "exclusive", json_string("host"));
    } else {
        return read_about_running(reader, option);
    }
    return BERTH_OK;
}

/* Moves `at` past a value that is a word of its own. */
static berth_status read_word(struct qsub *qsub, const struct words *words, int *at)
{
    const struct word *word = &words->item[*at];
    const struct batch_reader *reader = qsub->reader;

    if (word->text[0] != '-' || !word->text[1] || word->text[1] == '-')
        return reader_fail(reader, (&(struct setting){"", word->text, NULL, word->line}),
                           "expected an option of qsub; berth's own go on a #BERTH line");
    for (const char *letter = word->text + 1; *letter; letter++) {
        struct setting option = {"-", arena_substring(reader->arena, letter, 1),
                                 letter[1] ? letter + 1 : NULL, word->line};

        if (!option.name)
            return fail_memory(reader->error);
        if (strchr(SWITCHES, *letter)) {
            TRY(read_option(qsub, &option));
            continue;
        }
        if (!strchr(WITH_VALUE, *letter))
            return reader_fail(reader, &option, "not an option of qsub that berth knows");
        if (!option.value && (*at + 1 == words->count || word[1].line != word->line))
            return reader_fail(reader, &option, "needs a value");
        if (!option.value)
            option.value = words->item[++*at].text;
        return read_option(qsub, &option);
    }
    return BERTH_OK;
}

/* [[[days:]hours:]minutes:]seconds, where any field may pass 59. */
static berth_status read_walltime(struct batch_reader *reader, const struct setting *setting)
{
    static const int64_t seconds_in[] = {1, 60, 3600, 86400};
    const char *cursor = setting->value ? setting->value : "";
    int64_t fields[LENGTH(seconds_in)];
    int64_t total = 0;
    size_t count = 0;

    while (count < LENGTH(fields) && (!count || (*cursor == ':' && *++cursor)) &&
           number_scan(&cursor, &fields[count]))
        if (fields[count++] >= INT32_MAX)
            return reader_expected(reader, setting, "a shorter time");
    for (size_t i = 0; i < count; i++)
        total += fields[i] * seconds_in[count - 1 - i];
    if (*cursor == '.')
        cursor += 1 + strspn(cursor + 1, "0123456789");
    if (*cursor || !total || strstr(setting->value, ":.") || cursor[-1] == ':')
        return reader_expected(reader, setting, "a time above 0 as [[HOURS:]MINUTES:]SECONDS");
    json_put(&reader->document, "time", json_integer(total));
    return BERTH_OK;
}

static berth_status read_access(struct batch_reader *reader, const struct setting *setting)
{
    if (word_is(setting->value, "singlejob"))
        json_put(&reader->document, "exclusive", json_string("host"));
    else if (!word_is(setting->value, "shared"))
        return reader_fail(
            reader, setting,
            "\"%s\" is not supported; expected shared, or singlejob for a host of the job's own",
            setting->value);
    return BERTH_OK;
}

enum resource_key {
    WALLTIME,
    PARTITION,
    FEATURE,
    ARCH,
    HOST,
    NACCESSPOLICY,
    QOS,
    FIRST_HARMLESS,
    FIRST_OF_SIZE = FIRST_HARMLESS + 6
};

static const char *const resource_names[] = {
    "walltime", "partition", "feature", "arch",         "host",     "naccesspolicy", "qos",
    "cput",     "pcput",     "nice",    "file",         "prologue", "epilogue",      "nodes",
    "procs",    "ncpus",     "tpn",     "gpus",         "ngpus",    "mem",           "pmem",
    "vmem",     "pvmem",     "flags",   "procs_bitmap", "select",   "place",         NULL};

static berth_status read_resource(struct batch_reader *reader, const struct setting *setting)
{
    int resource = word_index(setting->name, resource_names);
    struct strings items = {0};

    if (resource == NONE)
        return pbs_read_site_resource(reader, setting, resource_names, &reader->document);
    if (!setting->value || !*setting->value)
        return reader_fail(reader, setting, "needs a value");
    split_list(reader->arena, setting->value, ":", &items);
    if (resource == WALLTIME)
        return read_walltime(reader, setting);
    if (resource == NACCESSPOLICY)
        return read_access(reader, setting);
    if (resource == PARTITION)
        json_put(&reader->document, "partition",
                 word_is_name(setting->value) ? json_strings(&items) : json_word(setting->value));
    else if (resource == ARCH || resource == HOST)
        json_put_in(&reader->document, "host-has", resource == ARCH ? "arch" : "name",
                    json_word(setting->value));
    else if (resource == QOS)
        reader->batch->qos = setting->value;
    else if (resource == FEATURE && strchr(setting->value, '|'))
        return reader_fail(reader, setting, "a choice between features is not supported");
    else if (strcasestr(setting->name, "logue"))
        reader_cannot_run(reader, arena_printf(reader->arena, "-l %s", setting->name));
    else if (resource >= FIRST_HARMLESS && resource < FIRST_OF_SIZE)
        reader_ignore(reader, setting);
    for (int i = 0; resource == FEATURE && i < items.count; i++)
        json_add_property(&reader->document, items.item[i]);
    return BERTH_OK;
}

/* A queue is a partition. A lone host has one queue, whatever it is called. */
static void put_queue(struct batch_reader *reader)
{
    const berth_machine *machine = reader->machine;
    const char *queue = reader->batch->queue;
    bool has_partitions = false;

    for (int i = 0; machine && i < machine->host_count; i++)
        has_partitions |= machine->hosts[i]->partitions.count > 0;
    if (!has_partitions || json_object_get(reader->document, "partition"))
        return;
    if (queue && *queue && *queue != '@')
        json_put(&reader->document, "partition",
                 json_word(arena_substring(reader->arena, queue, strcspn(queue, "@"))));
    else if (machine->config->submit.partitions.count)
        json_put(&reader->document, "partition", json_strings(&machine->config->submit.partitions));
}

berth_status read_qsub(struct batch_reader *reader, const struct words *words)
{
    struct qsub qsub = {.reader = reader};
    const struct settings *resources = &qsub.resources;

    for (int at = 0; at < words->count; at++)
        TRY(read_word(&qsub, words, &at));
    bool selects = settings_find(resources, "select") || settings_find(resources, "place");
    for (const struct setting *setting = resources->item; setting < resources->item + resources->count;
         setting++) {
        bool of_select = word_is(setting->name, "select") || word_is(setting->name, "place");

        if (setting == settings_find(resources, setting->name))
            TRY(read_resource(reader, setting));
        if (word_index(setting->name, resource_names) >= FIRST_OF_SIZE &&
            (qsub.groups.count || (selects && !of_select)))
            return reader_fail(reader, setting, "cannot be mixed with %s",
                               qsub.groups.count ? "-L" : "select and place");
    }
    put_queue(reader);
    if (reader->arena->failed)
        return fail_memory(reader->error);
    if (qsub.groups.count)
        return read_torque_tasks(reader, &qsub.groups);
    return selects ? read_select(reader, resources) : read_torque_nodes(reader, resources);
}
