/* Tells a site's files apart by their content, and hands each to its reader. */
#include "compat/batch/import/import.h"

#include <ctype.h>
#include <stdlib.h>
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
    struct strings forgetful = {0};
    struct strbuf list = {0};

    for (int i = 0; i < site->host_count; i++)
        if (!site->hosts[i].memory)
            strings_add(&site->arena, &forgetful, site->hosts[i].name);
    strbuf_add_hostlist(&list, &forgetful);
    if (list.length)
        site_warn(site,
                  arena_printf(&site->arena, "fill in the memory, which is not stated, of %s", list.data));
    site->arena.failed |= list.failed;
    strbuf_free(&list);
}

static berth_status read_site(struct site *site, const char *path, const char *const *layouts, json_t **json)
{
    struct site_host alone = {.name = "the host"};
    char *content;

    TRY(site_open(site, path, &content));
    const char *source = site->source;
    if ((has_line_starting(content, "nodes=") || has_line_starting(content, "cpus=")) &&
        !has_line_starting(content, "NodeName") && !(layouts && *layouts)) {
        TRY(import_layout(site, content, &alone));
        *json = json_pack("{sO}", "groups", alone.groups);
        return BERTH_OK;
    }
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

berth_status berth_import(const char *path, const char *const *layouts, char **text, char **warnings,
                          berth_error *error)
{
    struct site site = {.owned = json_array(), .error = error};
    struct strbuf yaml = {0};
    struct strbuf list = {0};
    json_t *json = NULL;
    berth_status status = site.owned ? read_site(&site, path, layouts, &json) : fail_memory(error);

    *text = *warnings = NULL;
    strbuf_add_yaml(&yaml, json);
    for (int i = 0; i < site.warnings.count; i++)
        strbuf_printf(&list, "%s\n", site.warnings.item[i]);
    list.failed |= site.arena.failed || yaml.failed;
    if (status == BERTH_OK || site.arena.failed)
        status = strbuf_take(&list, warnings, error);
    if (status == BERTH_OK && (status = strbuf_take(&yaml, text, error)) != BERTH_OK) {
        free(*warnings);
        *warnings = NULL;
    }
    strbuf_free(&yaml);
    strbuf_free(&list);
    json_decref(site.owned);
    arena_free(&site.arena);
    return status;
}
