/* Tells a site's files apart by their content, and hands each to its reader. */
#include "compat/batch/import/import.h"

#include <ctype.h>
#include <string.h>

#include "model/machine/machine.h"
#include "util/doc/yaml_write.h"
#include "util/hostlist.h"
#include "util/word.h"

static bool has_line_starting(const char *content, const char *start)
{
    for (const char *line = content; line; line = strchr(line, '\n')) {
        /* Past a no-break space too, which the file's own reader then names. */
        while (*line && !(isascii(*line) && isgraph((unsigned char)*line)))
            line++;
        if (strncasecmp(line, start, strlen(start)) == 0)
            return true;
    }
    return false;
}

/* Of the files of a site, only this has the key Name. */
static bool is_gres_conf(const char *content)
{
    for (const char *line = content; *line; line += strcspn(line, "\n"), line += *line == '\n')
        for (const char *word = line; !strchr("#\n", *(word += strspn(word, " \t")));
             word += strcspn(word, " \t#\n"))
            if (strncasecmp(word, "Name=", strlen("Name=")) == 0)
                return true;
    return false;
}

static berth_status add_layout(struct site *site, const char *layout)
{
    char *path = arena_string(&site->arena, layout);
    const char *list = strsep(&path, "=");
    struct strings names = {0};
    char *content;

    if (site->arena.failed)
        return fail_memory(site->error);
    if (!path || !hostlist_expand(&site->arena, list, &names))
        return fail(site->error, BERTH_INVALID, "--layout: expected HOST=FILE, found \"%s\"", layout);
    for (int i = 0; i < names.count; i++) {
        struct site_host *host = site_find_host(site, names.item[i]);

        if (!host || host->groups)
            return fail(site->error, BERTH_INVALID,
                        host ? "--layout: %s is given two" : "--layout: there is no host %s", names.item[i]);
        TRY(site_open(site, path, &content));
        TRY(import_layout(site, content, host));
    }
    return BERTH_OK;
}

static void warn_of_gaps(struct site *site)
{
    struct strings without_memory = {0};
    CLEANUP(strbuf_free) struct strbuf list = {0};

    for (int i = 0; i < site->host_count; i++)
        if (!site->hosts[i].memory)
            strings_add(&site->arena, &without_memory, site->hosts[i].name);
    strbuf_add_hostlist(&list, &without_memory);
    if (list.length)
        site_warn(site,
                  arena_printf(&site->arena, "fill in the memory, which is not stated, of %s", list.data));
    site->arena.failed |= list.failed;
}

static berth_status read_site(struct site *site, const char *path, const char *const *layouts, json_t **json)
{
    struct site_host alone = {.name = "the host"};
    char *content;

    TRY(site_open(site, path, &content));
    const char *source = site->source;
    site->is_piped = strcmp(path, "-") == 0;
    if ((has_line_starting(content, "nodes=") || has_line_starting(content, "cpus=")) &&
        !has_line_starting(content, "NodeName") && !(layouts && *layouts)) {
        TRY(import_layout(site, content, &alone));
        *json = json_pack("{sO}", "groups", alone.groups);
        return BERTH_OK;
    }
    if (is_gres_conf(content))
        return fail(site->error, BERTH_INVALID,
                    "%s: a gres.conf describes no hosts; import the slurm.conf beside it, which reads it too",
                    source);
    if (has_line_starting(content, "NodeName") || has_line_starting(content, "Include "))
        TRY(import_slurm_conf(site, content));
    else
        TRY(strstr(content, "NODELIST") ? import_sinfo(site, content) : import_torque_nodes(site, content));
    if (!site->host_count)
        return fail(site->error, BERTH_INVALID, "%s: found no hosts", source);
    for (; layouts && *layouts; layouts++)
        TRY(add_layout(site, *layouts));
    warn_of_gaps(site);
    site->source = source;
    TRY(site_to_json(site, json));
    return cluster_check(source, *json, site->error);
}

static void site_free(struct site *site)
{
    json_decref(site->owned);
    arena_free(&site->arena);
}

berth_status berth_import(const char *path, const char *const *layouts, char **text, char **warnings,
                          berth_error *error)
{
    CLEANUP(site_free) struct site site = {.owned = json_array(), .error = error};
    json_auto_t *json = NULL;
    struct strbuf yaml = {0};
    struct strbuf list = {0};

    *text = *warnings = NULL;
    if (!site.owned)
        return fail_memory(error);
    berth_status status = read_site(&site, path, layouts, &json);
    /* A lack of memory can look like a fault in the input, so it is reported first. */
    TRY(site.arena.failed ? fail_memory(error) : status);
    strbuf_add_yaml(&yaml, TAKE(json));
    for (int i = 0; i < site.warnings.count; i++)
        strbuf_printf(&list, "%s\n", site.warnings.item[i]);
    return text_take_both(&yaml, text, &list, warnings, error);
}
