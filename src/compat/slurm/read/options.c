#include "compat/slurm/read/options.h"

#include <string.h>

enum purpose {
    RESOURCE,
    OWN,        /* of berth's SPANK plugin */
    RUNNING,    /* no matter for placing */
    UNMODELLED, /* may change what Slurm gives, in ways that a plan does not follow */
};

enum value { NO_VALUE, VALUE, MAYBE_VALUE };

/* Slurm's own limit. */
enum { MAX_COMPONENTS = 128 };

/* Those of Slurm 22.05 to 26.05. */
static const struct option {
    const char *name;
    char letter;
    enum value value;
    enum purpose purpose;
} known[] = {
    /* clang-format off */
    {"nodes", 'N', VALUE, RESOURCE}, {"ntasks", 'n', VALUE, RESOURCE},
    {"cpus-per-task", 'c', VALUE, RESOURCE}, {"ntasks-per-node", 0, VALUE, RESOURCE},
    {"tasks-per-node", 0, VALUE, RESOURCE}, {"ntasks-per-socket", 0, VALUE, RESOURCE},
    {"ntasks-per-core", 0, VALUE, RESOURCE}, {"ntasks-per-gpu", 0, VALUE, RESOURCE},
    {"mem", 0, VALUE, RESOURCE}, {"mem-per-cpu", 0, VALUE, RESOURCE}, {"mem-per-gpu", 0, VALUE, RESOURCE},
    {"mem-bind", 0, VALUE, RESOURCE}, {"gres", 0, VALUE, RESOURCE}, {"gres-flags", 0, VALUE, RESOURCE},
    {"gpus", 'G', VALUE, RESOURCE}, {"gpus-per-node", 0, VALUE, RESOURCE},
    {"gpus-per-socket", 0, VALUE, RESOURCE}, {"gpus-per-task", 0, VALUE, RESOURCE},
    {"cpus-per-gpu", 0, VALUE, RESOURCE}, {"sockets-per-node", 0, VALUE, RESOURCE},
    {"cores-per-socket", 0, VALUE, RESOURCE}, {"threads-per-core", 0, VALUE, RESOURCE},
    {"extra-node-info", 'B', VALUE, RESOURCE}, {"mincpus", 0, VALUE, RESOURCE}, {"hint", 0, VALUE, RESOURCE},
    {"exclusive", 0, MAYBE_VALUE, RESOURCE}, {"partition", 'p', VALUE, RESOURCE},
    {"constraint", 'C', VALUE, RESOURCE}, {"nodelist", 'w', VALUE, RESOURCE},
    {"exclude", 'x', VALUE, RESOURCE}, {"time", 't', VALUE, RESOURCE}, {"distribution", 'm', VALUE, RESOURCE},

    {"berth-policy", 0, VALUE, OWN}, {"berth-hugepages", 0, VALUE, OWN}, {"berth-device", 0, VALUE, OWN},

    {"job-name", 'J', VALUE, RUNNING}, {"output", 'o', VALUE, RUNNING}, {"error", 'e', VALUE, RUNNING},
    {"input", 'i', VALUE, RUNNING}, {"chdir", 'D', VALUE, RUNNING}, {"export", 0, VALUE, RUNNING},
    {"export-file", 0, VALUE, RUNNING}, {"account", 'A', VALUE, RUNNING}, {"qos", 'q', VALUE, RUNNING},
    {"array", 'a', VALUE, RUNNING}, {"dependency", 'd', VALUE, RUNNING}, {"begin", 'b', VALUE, RUNNING},
    {"deadline", 0, VALUE, RUNNING}, {"mail-type", 0, VALUE, RUNNING}, {"mail-user", 0, VALUE, RUNNING},
    {"comment", 0, VALUE, RUNNING}, {"hold", 'H', NO_VALUE, RUNNING}, {"requeue", 0, MAYBE_VALUE, RUNNING},
    {"no-requeue", 0, NO_VALUE, RUNNING}, {"no-kill", 'k', MAYBE_VALUE, RUNNING},
    {"open-mode", 0, VALUE, RUNNING}, {"signal", 0, VALUE, RUNNING}, {"nice", 0, MAYBE_VALUE, RUNNING},
    {"priority", 0, VALUE, RUNNING}, {"wckey", 0, VALUE, RUNNING}, {"get-user-env", 0, MAYBE_VALUE, RUNNING},
    {"kill-on-invalid-dep", 0, VALUE, RUNNING}, {"propagate", 0, MAYBE_VALUE, RUNNING},
    {"profile", 0, VALUE, RUNNING}, {"parsable", 0, NO_VALUE, RUNNING}, {"wait-all-nodes", 0, VALUE, RUNNING},
    {"acctg-freq", 0, VALUE, RUNNING}, {"verbose", 'v', NO_VALUE, RUNNING}, {"quiet", 'Q', NO_VALUE, RUNNING},
    {"wait", 'W', NO_VALUE, RUNNING}, {"time-min", 0, VALUE, RUNNING}, {"cpu-freq", 0, VALUE, RUNNING},
    {"gpu-freq", 0, VALUE, RUNNING}, {"gpu-bind", 0, VALUE, RUNNING}, {"tres-bind", 0, VALUE, RUNNING},
    {"container", 0, VALUE, RUNNING}, {"container-id", 0, VALUE, RUNNING},
    {"container-type", 0, VALUE, RUNNING}, {"ignore-pbs", 0, NO_VALUE, RUNNING},
    {"test-only", 0, NO_VALUE, RUNNING}, {"uid", 0, VALUE, RUNNING}, {"gid", 0, VALUE, RUNNING},
    {"mcs-label", 0, VALUE, RUNNING}, {"oom-kill-step", 0, MAYBE_VALUE, RUNNING},
    {"reboot", 0, NO_VALUE, RUNNING}, {"delay-boot", 0, VALUE, RUNNING}, {"stepmgr", 0, NO_VALUE, RUNNING},
    {"resv-ports", 0, MAYBE_VALUE, RUNNING}, {"power", 0, VALUE, RUNNING}, {"context", 0, VALUE, RUNNING},
    {"wrap", 0, VALUE, RUNNING},

    {"core-spec", 'S', VALUE, UNMODELLED}, {"thread-spec", 0, VALUE, UNMODELLED},
    {"nodefile", 'F', VALUE, UNMODELLED}, {"tmp", 0, VALUE, UNMODELLED},
    {"overcommit", 'O', NO_VALUE, UNMODELLED}, {"oversubscribe", 's', NO_VALUE, UNMODELLED},
    {"contiguous", 0, NO_VALUE, UNMODELLED}, {"switches", 0, VALUE, UNMODELLED},
    {"spread-job", 0, NO_VALUE, UNMODELLED}, {"reservation", 0, VALUE, UNMODELLED},
    {"clusters", 'M', VALUE, UNMODELLED}, {"cluster", 0, VALUE, UNMODELLED},
    {"cluster-constraint", 0, VALUE, UNMODELLED}, {"licenses", 'L', VALUE, UNMODELLED},
    {"prefer", 0, VALUE, UNMODELLED}, {"use-min-nodes", 0, NO_VALUE, UNMODELLED},
    {"tres-per-task", 0, VALUE, UNMODELLED}, {"ntasks-per-tres", 0, VALUE, UNMODELLED},
    {"network", 0, VALUE, UNMODELLED}, {"batch", 0, VALUE, UNMODELLED}, {"bb", 0, VALUE, UNMODELLED},
    {"bbf", 0, VALUE, UNMODELLED}, {"extra", 0, VALUE, UNMODELLED}, {"segment", 0, VALUE, UNMODELLED},
    {"spread-segments", 0, NO_VALUE, UNMODELLED}, {"consolidate-segments", 0, NO_VALUE, UNMODELLED},
    {"resources", 0, VALUE, UNMODELLED}, {"mem-update", 0, VALUE, UNMODELLED},
    {"external", 0, NO_VALUE, UNMODELLED},
    /* clang-format on */
};

static bool starts_with(const char *name, const char *word)
{
    return strncmp(name, word + 2, strcspn(word + 2, "=")) == 0;
}

/* As getopt_long() does, takes a name from its first letters if no other starts so. NULL for no such option.
 */
static const struct option *find_option(const char *word, bool *ambiguous)
{
    const struct option *found = NULL;

    *ambiguous = false;
    for (const struct option *option = known; word[0] == '-' && word[1] && option < known + LENGTH(known);
         option++) {
        if (word[1] == '-' ? !starts_with(option->name, word) : word[1] != option->letter)
            continue;
        if (word[1] != '-' || !option->name[strcspn(word + 2, "=")]) {
            *ambiguous = false;
            return option;
        }
        *ambiguous = found != NULL;
        found = option;
    }
    return *ambiguous ? NULL : found;
}

/* These are berth's own on its command line, and so are their first letters. */
static bool may_be_berths(const char *word, const struct option *option)
{
    static const char *const own[] = {"wait", "quiet", "verbose", NULL};

    if (word[1] != '-')
        return false;
    for (int i = 0; request_keys[i] && option->name[strcspn(word + 2, "=")]; i++)
        if (starts_with(request_keys[i], word))
            return true;
    return word_index(option->name, own) != NONE;
}

int berth_sbatch_option_words(const char *word)
{
    bool ambiguous;
    const struct option *option = find_option(word, &ambiguous);

    if (!option || may_be_berths(word, option))
        return 0;
    bool value_attached = word[1] == '-' ? strchr(word, '=') != NULL : word[2] != '\0';
    return option->value == VALUE && !value_attached ? 2 : 1;
}

bool sbatch_is_separator(const char *word)
{
    return word_is(word, "hetjob") || word_is(word, "packjob");
}

void sbatch_not_modelled(const struct batch_reader *reader, const struct setting *setting)
{
    reader_warn_for_machine(reader, "the plan takes no account of %s%.100s%s%.100s", setting->option,
                            setting->name, setting->value ? "=" : "", setting->value ? setting->value : "");
}

/* A plugin of the site's may have added the option. */
static berth_status pass_over(const struct batch_reader *reader, const struct word *word, bool ambiguous)
{
    const char *names[LENGTH(known)];
    const struct setting unknown = {"", arena_substring(reader->arena, word->text, strcspn(word->text, "=")),
                                    NULL, word->line};

    if (!unknown.name)
        return fail_memory(reader->error);
    if (*unknown.name != '-')
        return reader_fail(reader, &unknown, "expected an option of sbatch");
    for (size_t i = 0; i < LENGTH(known); i++)
        names[i] = known[i].name;
    const char *nearest = word_nearest(unknown.name + strspn(unknown.name, "-"), names, LENGTH(names));
    const char *advice = nearest ? arena_printf(reader->arena, "did you mean --%s?", nearest)
                                 : "berth's own go on a #BERTH line";
    if (!advice)
        return fail_memory(reader->error);
    if (ambiguous)
        return reader_fail(reader, &unknown, "several options of sbatch start so; %s", advice);
    reader_warn_for_machine(reader, "the plan takes no account of %.100s, which berth does not know; %s",
                            unknown.name, advice);
    return BERTH_OK;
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
    reader->batch->rules_per_host |= option->purpose == OWN;
    if (option->purpose == OWN && !reader->machine)
        return request_set_in(reader->request, &reader->request->directives, option->name + strlen("berth-"),
                              setting->value, reader->error);
    if (option->purpose == RESOURCE)
        settings_add(reader->arena, resources, *setting);
    else if (option->purpose == RUNNING)
        keep_for_running(reader, setting);
    if (option->purpose == UNMODELLED) {
        keep_for_running(reader, setting);
        sbatch_not_modelled(reader, setting);
    }
    return BERTH_OK;
}

/* Moves `*at` past a value that is a word of its own. */
static berth_status read_word(const struct batch_reader *reader, const struct words *words, int *at,
                              struct settings *resources)
{
    const struct word *word = &words->item[*at];
    /* sbatch joins all its directives into one command line. */
    const struct word *next = *at + 1 < words->count && !word[1].line == !word->line ? word + 1 : NULL;
    bool ambiguous;
    const struct option *option = find_option(word->text, &ambiguous);

    if (!option) {
        *at += next && next->line == word->line && *next->text != '-' && !strchr(word->text, '=');
        return pass_over(reader, word, ambiguous);
    }
    const char *attached = word->text[1] == '-' ? strchr(word->text, '=')
                           : word->text[2]      ? word->text + 1
                                                : NULL;
    struct setting setting = {"--",
                              word_is(option->name, "tasks-per-node") ? "ntasks-per-node" : option->name,
                              attached ? attached + 1 : NULL, word->line};
    if (option->value == VALUE && !attached) {
        if (!next || (next->line != word->line && *next->text == '-'))
            return reader_fail(reader, &setting, "needs a value");
        setting.value = words->item[++*at].text;
    }
    return sort_option(reader, option, &setting, resources);
}

berth_status sbatch_options_read(const struct batch_reader *reader, const struct words *words,
                                 struct sbatch_options *options)
{
    *options = (struct sbatch_options){arena_array(reader->arena, struct settings, MAX_COMPONENTS), 1};
    for (int at = 0; at < words->count && !reader->arena->failed; at++) {
        const struct word *word = &words->item[at];

        /* The command line is about the first component. */
        if (!sbatch_is_separator(word->text))
            TRY(read_word(reader, words, &at, &options->components[word->line ? options->count - 1 : 0]));
        else if (options->count++ == MAX_COMPONENTS)
            return reader_fail(reader, (&(struct setting){"", word->text, NULL, word->line}),
                               "a job has at most %d components", MAX_COMPONENTS);
    }
    return reader->arena->failed ? fail_memory(reader->error) : BERTH_OK;
}
