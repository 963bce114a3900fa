/* The resources that a PBS site defines for itself, such as model=bro or jobfs=5gb. */
#include <string.h>

#include "compat/batch/reader.h"

/* NULL if the config does not name it. */
static const char *meaning_of(const struct batch_reader *reader, const char *name)
{
    const struct doc *entry = reader->machine ? doc_get(reader->machine->config->pbs_resources, name) : NULL;

    return entry ? entry->text : NULL;
}

void pbs_map_resource(const struct batch_reader *reader, struct setting *setting)
{
    const char *meaning = meaning_of(reader, setting->name);

    if (meaning && !word_is(meaning, "ignore") && !word_is(meaning, "property"))
        setting->name = meaning;
}

static bool some_host_has(const berth_machine *machine, const char *property)
{
    for (int i = 0; i < machine->host_count; i++)
        if (machine->hosts[i]->host_class == i && some_host_has(machine->hosts[i], property))
            return true;
    return strings_find(&machine->properties, property) != NONE;
}

/* With `required`, gives the likeliest even if no host has it. NULL if there is none. */
static const char *property_for(const struct batch_reader *reader, const struct setting *setting,
                                bool required)
{
    static const char *const yes[] = {"true", "t", "yes", "y", "1", NULL};
    static const char *const no[] = {"false", "f", "no", "n", "0", NULL};

    if (setting->value && word_index(setting->value, no) != NONE)
        return NULL;
    bool is_switch = !setting->value || word_index(setting->value, yes) != NONE;
    const char *choices[] = {is_switch ? setting->name
                                       : arena_printf(reader->arena, "%s=%s", setting->name, setting->value),
                             is_switch ? setting->name : setting->value, setting->name};
    for (size_t i = 0; i < LENGTH(choices); i++)
        if (choices[i] && some_host_has(reader->machine, choices[i]))
            return choices[i];
    return required ? choices[1] : NULL;
}

/* A slip keeps the first letter and about the length. Else `model` would pass for `nodes`, and `filesystems`
 * for `file`. */
static const char *near_miss(const char *name, const char *const *known)
{
    const char *nearest = word_nearest(name, known, word_count(known));

    return nearest && strncasecmp(nearest, name, 1) == 0 && strlen(name) <= strlen(nearest) + 3 &&
                   !strchr(name, '_')
               ? nearest
               : NULL;
}

berth_status pbs_read_site_resource(const struct batch_reader *reader, const struct setting *setting,
                                    const char *const *known, json_t **json)
{
    const char *meaning = meaning_of(reader, setting->name);

    if (!*setting->name)
        return reader_fail(reader, setting, "expected RESOURCE=VALUE");
    if (!reader->machine || (meaning && word_is(meaning, "ignore")))
        return BERTH_OK;
    const char *property = property_for(reader, setting, meaning != NULL);
    if (property)
        json_add_property(json, property);
    else if (!meaning && near_miss(setting->name, known))
        return reader_fail(reader, setting, "not a resource that berth knows; did you mean \"%s\"?",
                           near_miss(setting->name, known));
    else if (!meaning)
        reader_warn_for_machine(reader, "%s%.100s is passed over, since no host has it as a property",
                                setting->option, setting->name);
    return BERTH_OK;
}
