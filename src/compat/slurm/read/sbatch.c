/* sbatch's options: sorting them into those that ask for resources, and those that do not. */
#include <string.h>

#include "compat/batch/reader.h"

enum purpose {
    RESOURCE,
    OWN,      /* of berth's SPANK plugin */
    RUNNING,  /* no matter for placing, and Slurm's to act on */
    HARMLESS, /* passed on too, though berth's own plan does not follow it */
    UNSUPPORTED,
};

enum value { NO_VALUE, VALUE, MAYBE_VALUE };

static const struct option {
    const char *name;
    char letter;
    enum value value;
    enum purpose purpose;
} options[] = {
    /* clang-format off */
    {"nodes", 'N', VALUE, RESOURCE}, {"ntasks", 'n', VALUE, RESOURCE}, {"cpus-per-task", 'c', VALUE, RESOURCE},
    {"ntasks-per-node", 0, VALUE, RESOURCE}, {"tasks-per-node", 0, VALUE, RESOURCE},
    {"ntasks-per-socket", 0, VALUE, RESOURCE}, {"ntasks-per-core", 0, VALUE, RESOURCE},
    {"mem", 0, VALUE, RESOURCE}, {"mem-per-cpu", 0, VALUE, RESOURCE}, {"mem-per-gpu", 0, VALUE, RESOURCE},
    {"mem-bind", 0, VALUE, RESOURCE}, {"gres", 0, VALUE, RESOURCE}, {"gres-flags", 0, VALUE, RESOURCE},
    {"gpus", 'G', VALUE, RESOURCE}, {"gpus-per-node", 0, VALUE, RESOURCE}, {"gpus-per-task", 0, VALUE, RESOURCE},
    {"cpus-per-gpu", 0, VALUE, RESOURCE}, {"sockets-per-node", 0, VALUE, RESOURCE},
    {"cores-per-socket", 0, VALUE, RESOURCE}, {"threads-per-core", 0, VALUE, RESOURCE},
    {"extra-node-info", 'B', VALUE, RESOURCE}, {"mincpus", 0, VALUE, RESOURCE}, {"hint", 0, VALUE, RESOURCE},
    {"exclusive", 0, MAYBE_VALUE, RESOURCE}, {"partition", 'p', VALUE, RESOURCE},
    {"constraint", 'C', VALUE, RESOURCE}, {"nodelist", 'w', VALUE, RESOURCE}, {"time", 't', VALUE, RESOURCE},

    {"berth-policy", 0, VALUE, OWN}, {"berth-hugepages", 0, VALUE, OWN}, {"berth-device", 0, VALUE, OWN},

    {"job-name", 'J', VALUE, RUNNING}, {"output", 'o', VALUE, RUNNING}, {"error", 'e', VALUE, RUNNING},
    {"input", 'i', VALUE, RUNNING}, {"chdir", 'D', VALUE, RUNNING}, {"export", 0, VALUE, RUNNING},
    {"account", 'A', VALUE, RUNNING}, {"qos", 'q', VALUE, RUNNING}, {"array", 'a', VALUE, RUNNING},
    {"dependency", 'd', VALUE, RUNNING}, {"begin", 'b', VALUE, RUNNING}, {"deadline", 0, VALUE, RUNNING},
    {"mail-type", 0, VALUE, RUNNING}, {"mail-user", 0, VALUE, RUNNING}, {"comment", 0, VALUE, RUNNING},
    {"hold", 'H', NO_VALUE, RUNNING}, {"requeue", 0, NO_VALUE, RUNNING}, {"no-requeue", 0, NO_VALUE, RUNNING},
    {"no-kill", 'k', MAYBE_VALUE, RUNNING}, {"open-mode", 0, VALUE, RUNNING}, {"signal", 0, VALUE, RUNNING},
    {"nice", 0, MAYBE_VALUE, RUNNING}, {"priority", 0, VALUE, RUNNING}, {"wckey", 0, VALUE, RUNNING},
    {"get-user-env", 0, MAYBE_VALUE, RUNNING}, {"kill-on-invalid-dep", 0, VALUE, RUNNING},
    {"propagate", 0, MAYBE_VALUE, RUNNING}, {"profile", 0, VALUE, RUNNING}, {"parsable", 0, NO_VALUE, RUNNING},
    {"wait-all-nodes", 0, VALUE, RUNNING}, {"acctg-freq", 0, VALUE, RUNNING}, {"verbose", 'v', NO_VALUE, RUNNING},

    {"distribution", 'm', VALUE, HARMLESS}, {"licenses", 'L', VALUE, HARMLESS}, {"time-min", 0, VALUE, HARMLESS},
    {"cpu-freq", 0, VALUE, HARMLESS}, {"gpu-freq", 0, VALUE, HARMLESS}, {"gpu-bind", 0, VALUE, HARMLESS},
    {"use-min-nodes", 0, NO_VALUE, HARMLESS}, {"prefer", 0, VALUE, HARMLESS},

    {"core-spec", 'S', VALUE, UNSUPPORTED}, {"thread-spec", 0, VALUE, UNSUPPORTED},
    {"exclude", 'x', VALUE, UNSUPPORTED}, {"nodefile", 'F', VALUE, UNSUPPORTED}, {"tmp", 0, VALUE, UNSUPPORTED},
    {"overcommit", 'O', NO_VALUE, UNSUPPORTED}, {"oversubscribe", 's', NO_VALUE, UNSUPPORTED},
    {"contiguous", 0, NO_VALUE, UNSUPPORTED}, {"switches", 0, VALUE, UNSUPPORTED},
    {"spread-job", 0, NO_VALUE, UNSUPPORTED}, {"reservation", 0, VALUE, UNSUPPORTED},
    {"clusters", 'M', VALUE, UNSUPPORTED}, {"gpus-per-socket", 0, VALUE, UNSUPPORTED},
    {"ntasks-per-gpu", 0, VALUE, UNSUPPORTED},
    /* clang-format on */
};

/* NULL if `word` is no such option. */
static const struct option *find_option(const char *word)
{
    size_t length = strcspn(word, "=") - 2;

    for (const struct option *option = options;
         word[0] == '-' && word[1] && option < options + LENGTH(options); option++)
        if (word[1] == '-' ? strlen(option->name) == length && strncmp(word + 2, option->name, length) == 0
                           : word[1] == option->letter)
            return option;
    return NULL;
}

int berth_sbatch_option_words(const char *word)
{
    const struct option *option = find_option(word);

    if (!option)
        return 0;
    bool value_attached = word[1] == '-' ? strchr(word, '=') != NULL : word[2] != '\0';
    return option->value == VALUE && !value_attached ? 2 : 1;
}

static berth_status reject_word(const struct batch_reader *reader, const struct word *word)
{
    const char *names[LENGTH(options)];
    const struct setting unknown = {"", arena_substring(reader->arena, word->text, strcspn(word->text, "=")),
                                    NULL, word->line};

    if (!unknown.name)
        return fail_memory(reader->error);
    for (size_t i = 0; i < LENGTH(options); i++)
        names[i] = options[i].name;
    const char *nearest = word_nearest(unknown.name + strspn(unknown.name, "-"), names, LENGTH(names));
    if (nearest)
        return reader_fail(reader, &unknown, "not an option of sbatch that berth knows; did you mean --%s?",
                           nearest);
    return reader_fail(reader, &unknown,
                       "not an option of sbatch that berth knows; berth's own go on a #BERTH line");
}

static void keep_for_running(const struct batch_reader *reader, const struct setting *setting)
{
    struct batch *batch = reader->batch;
    const char **fields[] = {&batch->name, &batch->output, &batch->errors, &batch->input, &batch->dir};
    int field = word_index(setting->name,
                           (const char *const[]){"job-name", "output", "error", "input", "chdir", NULL});

    if (field != NONE)
        *fields[field] = setting->value;
    else
        strings_add(reader->arena, &batch->sbatch_options,
                    arena_printf(reader->arena, "--%s%s%s", setting->name, setting->value ? "=" : "",
                                 setting->value ? setting->value : ""));
}

static berth_status sort_option(const struct batch_reader *reader, const struct option *option,
                                const struct setting *setting, struct settings *resources)
{
    if (option->value == NO_VALUE && setting->value)
        return reader_fail(reader, setting, "takes no value");
    if (option->purpose == UNSUPPORTED)
        return reader_fail(reader, setting, "would change the placement, and is not supported");
    if (option->purpose == OWN)
        return request_set_in(reader->request, &reader->request->directives, option->name + strlen("berth-"),
                              setting->value, reader->error);
    if (option->purpose == RESOURCE)
        settings_add(reader->arena, resources, *setting);
    else
        keep_for_running(reader, setting);
    if (option->purpose == HARMLESS)
        reader_ignore(reader, setting);
    return BERTH_OK;
}

berth_status read_sbatch(struct batch_reader *reader, const struct words *words)
{
    struct settings resources = {0};

    reader->batch->whole_environment = true;
    for (const struct word *word = words->item, *end = word + words->count; word < end; word++) {
        const struct option *option = find_option(word->text);

        if (!option)
            return reject_word(reader, word);
        const char *attached = word->text[1] == '-' ? strchr(word->text, '=')
                               : word->text[2]      ? word->text + 1
                                                    : NULL;
        struct setting setting = {"--",
                                  word_is(option->name, "tasks-per-node") ? "ntasks-per-node" : option->name,
                                  attached ? attached + 1 : NULL, word->line};
        if (option->value == VALUE && !attached && (word + 1 == end || word[1].line != word->line))
            return reader_fail(reader, &setting, "needs a value");
        if (option->value == VALUE && !attached)
            setting.value = (++word)->text;
        TRY(sort_option(reader, option, &setting, &resources));
    }
    if (!reader->batch->errors)
        reader->batch->join = JOIN_TO_OUTPUT;
    return reader->arena->failed ? fail_memory(reader->error) : read_slurm_resources(reader, &resources);
}
