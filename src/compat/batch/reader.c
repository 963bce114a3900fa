#include "compat/batch/reader.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "util/doc/json.h"
#include "util/file.h"

/* No message has room for more warnings or ignored options than this. */
enum { MAX_LISTED = 256 };

const char *reader_source(const struct batch_reader *reader)
{
    return reader->batch->path ? file_label(reader->batch->path) : "the batch options";
}

void reader_complain(const struct batch_reader *reader, const struct setting *setting, const char *format,
                     ...)
{
    char message[sizeof reader->error->message];
    char place[512] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (setting->line)
        snprintf(place, sizeof place, "%.400s:%d: ", reader_source(reader), setting->line);
    error_write(reader->error, "%s%s%.100s: %s", place, setting->option, setting->name, message);
}

berth_status reader_reject_name(const struct batch_reader *reader, const struct setting *setting,
                                const char *what, const char *const *names)
{
    const char *nearest = word_nearest(setting->name, names, word_count(names));

    return nearest ? reader_fail(reader, setting, "not %s that berth supports; did you mean \"%s\"?", what,
                                 nearest)
                   : reader_fail(reader, setting, "not %s that berth supports", what);
}

static void list_once(const struct batch_reader *reader, struct strings *list, const char *text)
{
    if (text && list->count < MAX_LISTED)
        strings_intern(reader->arena, list, text);
}

void reader_ignore(const struct batch_reader *reader, const struct setting *setting)
{
    list_once(reader, &reader->batch->ignored,
              arena_printf(reader->arena, "%s%s", setting->option, setting->name));
}

void reader_cannot_run(const struct batch_reader *reader, const char *what)
{
    list_once(reader, &reader->batch->unrunnable, what);
}

void reader_warn(const struct batch_reader *reader, const char *sentence)
{
    list_once(reader, &reader->batch->warnings, sentence);
}

void reader_warn_for_machine(const struct batch_reader *reader, const char *format, ...)
{
    va_list arguments;

    if (!reader->resolution)
        return;
    va_start(arguments, format);
    list_once(reader, &reader->resolution->warnings,
              arena_shown(reader->arena, arena_vprintf(reader->arena, format, arguments)));
    va_end(arguments);
}

void words_add(struct arena *arena, struct words *words, const char *text, int line)
{
    struct word *items = arena_grow(arena, words->item, words->count, sizeof *items);
    struct word word = {arena_string(arena, text), line};

    if (items && word.text) {
        words->item = items;
        items[words->count++] = word;
    }
}

void settings_add(struct arena *arena, struct settings *settings, struct setting setting)
{
    struct setting *items = arena_grow(arena, settings->item, settings->count, sizeof setting);

    if (items) {
        settings->item = items;
        items[settings->count++] = setting;
    }
}

const struct setting *settings_find(const struct settings *settings, const char *name)
{
    for (int i = settings->count - 1; i >= 0; i--)
        if (word_is(settings->item[i].name, name))
            return &settings->item[i];
    return NULL;
}

struct settings settings_split(struct arena *arena, const struct setting *whole, const char *text,
                               char separator)
{
    const char separators[] = {separator, '\0'};
    struct settings settings = {0};

    for (char *rest = arena_string(arena, text ? text : ""); rest;) {
        char *value = strsep(&rest, separators);
        char *name = strsep(&value, "=");

        settings_add(
            arena, &settings,
            (struct setting){whole->option, word_trim(name), value ? word_trim(value) : NULL, whole->line});
    }
    return settings;
}

berth_status setting_count(const struct batch_reader *reader, const struct setting *setting, int least,
                           int *count)
{
    int64_t number;

    if (!setting)
        return BERTH_OK;
    if (!setting->value || !scan_whole(setting->value, number_scan, &number) || number < least ||
        number > MAX_COUNT)
        return reader_fail(reader, setting, "expected a number from %d to %d, found \"%s\"", least, MAX_COUNT,
                           setting->value ? setting->value : "");
    *count = (int)number;
    return BERTH_OK;
}

void json_add_property(json_t **json, const char *property)
{
    json_t *known = json_object_get(json_object_get(*json, "host-has"), "properties");
    json_t *all = known ? json_incref(known) : json_array();

    json_push(&all, json_word(property));
    json_put_in(json, "host-has", "properties", all);
}

/* The job's own conditions on hosts stay beside the task's. */
static void merge_only_task(struct batch_reader *reader, json_t *task)
{
    const json_t *property;
    const char *key;
    json_t *value;
    size_t index;

    json_array_foreach (json_object_get(json_object_get(task, "host-has"), "properties"), index, property)
        json_add_property(&reader->document, json_string_value(property));
    json_object_del(json_object_get(task, "host-has"), "properties");
    if (json_integer_value(json_object_get(task, "tasks")) == 1)
        json_object_del(task, "tasks");
    json_object_foreach (task, key, value) {
        const char *inner_key;
        json_t *inner;

        if (!json_is_object(value))
            json_put(&reader->document, key, json_incref(value));
        json_object_foreach (value, inner_key, inner)
            json_put_in(&reader->document, key, inner_key, json_incref(inner));
    }
}

void reader_put_tasks(struct batch_reader *reader, json_t *tasks)
{
    if (json_array_size(tasks) != 1) {
        json_put(&reader->document, "tasks", tasks);
        return;
    }
    merge_only_task(reader, json_array_get(tasks, 0));
    json_decref(tasks);
}
