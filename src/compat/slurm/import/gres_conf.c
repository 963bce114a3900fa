/* gres.conf: the type of each device, and the cores that are near it. slurm.conf has already said how many.
 */
#include <string.h>
#include <sys/stat.h>

#include "compat/slurm/import/lines.h"
#include "util/hostlist.h"
#include "util/word.h"

struct gres_conf {
    struct site *site;
    json_t **found; /* by host: the groups of devices that the file has for it; NULL for none */
};

/* Older files give the numbers of threads, under CPUs=. Only a number past the last core tells them apart. */
static berth_status nodes_near(const struct site *site, const struct site_host *host, const char *list,
                               struct idset *nodes)
{
    struct idset cores = {0};
    int per_node = MAX(host->cores / host->nodes, 1);

    *nodes = (struct idset){0};
    if (list && !idset_parse(list, &cores))
        return site_fail(site, "Cores: expected a list such as 0-7, found \"%s\"", list);
    if (idset_next(&cores, host->cores * host->threads) != NONE)
        return site_fail(site, "Cores=%s: %s has %d", list, host->name, host->cores);
    if (idset_next(&cores, host->cores) != NONE)
        per_node *= host->threads;
    idset_foreach (core, &cores)
        idset_add(nodes, core / per_node);
    return BERTH_OK;
}

static berth_status add_to_host(struct gres_conf *conf, const struct conf_line *line, int count,
                                const struct site_host *host)
{
    struct site *site = conf->site;
    json_t **found = &conf->found[host - site->hosts];
    struct idset nodes;

    TRY(site_count_items(site, 1));
    TRY(nodes_near(site, host, line->value[line->value[GRES_CORES] ? GRES_CORES : CPUS], &nodes));
    if (!*found)
        *found = site_new_list(site);
    return site_add_devices(site, *found, line->value[GRES_NAME], line->value[GRES_TYPE], count, &nodes);
}

/* A line with no File is a mere count, and tells nothing that slurm.conf has not. */
static berth_status handle_line(void *context, struct conf_line *line)
{
    struct gres_conf *conf = context;
    struct site *site = conf->site;
    struct strings names = {0};
    struct strings files = {0};

    if (!line->value[GRES_NAME] || !line->value[GRES_FILE])
        return BERTH_OK;
    if (!word_is_name(line->value[GRES_NAME]) ||
        (line->value[GRES_TYPE] && !word_is_name(line->value[GRES_TYPE])))
        return site_fail(site, "expected printable text as Name and Type");
    char *list = arena_string(&site->arena, line->value[GRES_FILE]);
    for (char *at = list; at && (at = strpbrk(at, "/:"));)
        *at = '_';
    if (!list || !hostlist_expand(&site->arena, list, &files))
        return site_fail(site, "File: expected files such as /dev/nvidia[0-3], found \"%s\"",
                         line->value[GRES_FILE]);
    TRY(site_count_items(site, files.count));
    if (line->value[NODE_NAME])
        TRY(site_list_hosts(site, line->value[NODE_NAME], &names));
    for (int i = 0; i < (line->value[NODE_NAME] ? names.count : site->host_count); i++) {
        const struct site_host *host =
            line->value[NODE_NAME] ? site_find_host(site, names.item[i]) : &site->hosts[i];

        if (host && json_array_size(host->devices))
            TRY(add_to_host(conf, line, files.count, host));
    }
    return BERTH_OK;
}

static bool has_text(const json_t *group, const char *key, const json_t *other)
{
    return json_equal(json_object_get(group, key), json_object_get(other, key));
}

/* Splits a group of slurm.conf by the lines that match it, each of which is used up as far as it serves. */
static bool refine(const json_t *group, json_t *found, json_t *devices)
{
    json_int_t left = json_integer_value(json_object_get(group, "count"));
    json_t *line;
    size_t index;
    bool added = true;

    json_array_foreach (found, index, line) {
        json_t *offered = json_object_get(line, "count");
        json_int_t count = MIN(left, json_integer_value(offered));

        if (!count || !has_text(group, "kind", line) ||
            (json_object_get(group, "model") && json_object_get(line, "model") &&
             !has_text(group, "model", line)))
            continue;
        json_t *model = json_object_get(json_object_get(line, "model") ? line : group, "model");
        added &= json_array_append_new(
                     devices, json_pack("{sOsIsO*sO*}", "kind", json_object_get(line, "kind"), "count", count,
                                        "model", model, "numa", json_object_get(line, "numa"))) == 0;
        json_integer_set(offered, json_integer_value(offered) - count);
        left -= count;
    }
    return added &&
           (!left || json_array_append_new(
                         devices, json_pack("{sOsIsO*}", "kind", json_object_get(group, "kind"), "count",
                                            left, "model", json_object_get(group, "model"))) == 0);
}

berth_status import_gres_conf(struct site *site)
{
    const char *slash = strrchr(site->source, '/');
    const char *path = arena_printf(&site->arena, "%.*sgres.conf",
                                    slash ? (int)(slash + 1 - site->source) : 0, site->source);
    struct gres_conf conf = {site, arena_array(&site->arena, json_t *, MAX(site->host_count, 1))};
    struct stat file;
    char *content;

    if (site->arena.failed)
        return fail_memory(site->error);
    if (site->is_piped || stat(path, &file) != 0 || !file.st_size)
        return BERTH_OK;
    TRY(site_open(site, path, &content));
    TRY(slurm_lines_read(site, content, handle_line, &conf));
    for (int i = 0; i < site->host_count; i++) {
        json_t *devices = conf.found[i] ? site_new_list(site) : NULL;
        const json_t *group;
        size_t index;

        if (!devices)
            continue;
        json_array_foreach (site->hosts[i].devices, index, group)
            site->arena.failed |= !refine(group, conf.found[i], devices);
        site->hosts[i].devices = devices;
    }
    return BERTH_OK;
}
