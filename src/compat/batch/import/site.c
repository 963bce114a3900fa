/* What the readers of a site's files share: the list of hosts, their limits and their messages. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compat/batch/import/import.h"
#include "util/doc/json.h"
#include "util/doc/syntax_hint.h"
#include "util/file.h"
#include "util/hostlist.h"
#include "util/range.h"
#include "util/word.h"

enum { MAX_WARNINGS = 100 };

void site_complain(const struct site *site, const char *format, ...)
{
    char message[sizeof site->error->message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    error_write(site->error, "%s:%d: %s", site->source, site->line, message);
}

void site_warn(struct site *site, const char *sentence)
{
    const char *shown = site->warnings.count < MAX_WARNINGS ? arena_shown(&site->arena, sentence) : NULL;

    if (shown)
        strings_intern(&site->arena, &site->warnings, shown);
}

static json_t *own(struct site *site, json_t *value)
{
    if (json_array_append_new(site->owned, value) == 0)
        return value;
    site->arena.failed = true;
    return NULL;
}

json_t *site_new_object(struct site *site)
{
    return own(site, json_object());
}

json_t *site_new_list(struct site *site)
{
    return own(site, json_array());
}

berth_status site_add_devices(struct site *site, json_t *list, const char *kind, const char *model, int count,
                              const struct idset *nodes)
{
    json_t *group = json_pack("{sssiss*}", "kind", kind, "count", count, "model", model);

    if (nodes && !idset_is_empty(nodes))
        json_put(&group, "numa", json_id_list(nodes));
    return json_array_append_new(list, group) == 0 ? BERTH_OK : fail_memory(site->error);
}

json_t *site_partition(struct site *site, const char *name)
{
    if (!site->partitions)
        site->partitions = site_new_object(site);
    if (!json_object_get(site->partitions, name))
        site->arena.failed |= json_object_set_new(site->partitions, name, json_object()) != 0;
    return json_object_get(site->partitions, name);
}

berth_status site_add_words(struct site *site, const char *list, struct strings *words)
{
    for (char *rest = arena_string(&site->arena, list); rest;) {
        const char *word = word_trim(strsep(&rest, ","));

        TRY(site_count_items(site, 1));
        if (*word && !word_is_name(word))
            return site_fail(site, "expected up to %d bytes of printable text in UTF-8, found \"%.200s\"",
                             MAX_NAME_LENGTH, word);
        if (*word && !word_is(word, "(null)"))
            strings_intern(&site->arena, words, word);
        if (words->count > MAX_HOST_WORDS)
            return site_fail(site, "a host has at most %d properties, and as many partitions",
                             MAX_HOST_WORDS);
    }
    return BERTH_OK;
}

berth_status site_check_characters(const struct site *site, const char *text)
{
    return text && *syntax_hint_in_characters(text).text
               ? site_fail(site, "\"%.200s\" would not be read as it looks%s", text,
                           syntax_hint_in_characters(text).text)
               : BERTH_OK;
}

berth_status site_count_items(struct site *site, int count)
{
    site->item_count += count;
    return site->item_count > MAX_LISTED_ITEMS
               ? site_fail(site, "the lists name more than %d hosts and words in all", MAX_LISTED_ITEMS)
               : BERTH_OK;
}

berth_status site_list_hosts(struct site *site, const char *list, struct strings *names)
{
    *names = (struct strings){0};
    if (!hostlist_expand(&site->arena, list, names))
        return site_fail(site, "expected names of hosts such as node[01-40], and at most %d; found \"%s\"",
                         MAX_HOSTS, list);
    return site->arena.failed ? fail_memory(site->error) : site_count_items(site, names->count);
}

berth_status site_read_number(const struct site *site, const char *key, const char *text, int least,
                              int *number)
{
    int64_t value;

    if (!text)
        return BERTH_OK;
    if (!scan_whole(text, number_scan, &value) || value < least || value > INT32_MAX)
        return site_fail(site, "%s: expected a whole number from %d, found \"%s\"", key, least, text);
    *number = (int)value;
    return BERTH_OK;
}

struct site_host *site_find_host(const struct site *site, const char *name)
{
    int index = lookup_find(&site->indexes, name);

    return index == NONE ? NULL : &site->hosts[index];
}

berth_status site_add_host(struct site *site, const char *name, const struct site_host *like)
{
    if (site_find_host(site, name))
        return site_fail(site, "%s is listed twice", name);
    if (site->host_count == MAX_HOSTS)
        return site_fail(site, "a cluster has at most %d hosts", MAX_HOSTS);
    struct site_host *hosts = arena_grow(&site->arena, site->hosts, site->host_count, sizeof *hosts);
    int *index = lookup_add(&site->arena, &site->indexes, name);
    if (!hosts || !index)
        return fail_memory(site->error);
    *index = site->host_count;
    site->hosts = hosts;
    hosts[site->host_count] = *like;
    hosts[site->host_count++].name = name;
    return BERTH_OK;
}

berth_status site_add_hosts(struct site *site, const char *list, const struct site_host *like)
{
    struct strings names;

    TRY(site_list_hosts(site, list, &names));
    for (int i = 0; i < names.count; i++)
        TRY(site_add_host(site, names.item[i], like));
    return BERTH_OK;
}

char *site_next_line(struct site *site, char **rest)
{
    site->line += *rest != NULL;
    return strsep(rest, "\n");
}

berth_status site_open(struct site *site, const char *path, char **content)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    TRY(file_read_text(path, &text, site->error));
    *content = arena_string(&site->arena, text.data);
    site->source = arena_string(&site->arena, file_label(path));
    site->line = 0;
    return site->arena.failed ? fail_memory(site->error) : BERTH_OK;
}
