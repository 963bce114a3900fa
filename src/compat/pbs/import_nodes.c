/* Torque's server_priv/nodes and mom.layout. Its pseudo-nodes become the nodes and groups of one host. */
#include <string.h>

#include "compat/batch/import/import.h"
#include "model/machine/machine.h"
#include "util/doc/json.h"
#include "util/idset.h"
#include "util/range.h"
#include "util/size.h"
#include "util/word.h"

/* NULL at the end of the line. `*value` is NULL for a bare word. */
static char *next_word(char **line, char **value)
{
    if (*line)
        *line += strspn(*line, " \t");
    *value = *line && **line ? strsep(line, " \t") : NULL;
    return strsep(value, "=");
}

static berth_status read_boards(struct site *site, char *counts, struct site_host *host)
{
    int total = 0;

    if (host->cores > MAX_IDS || host->nodes > host->cores)
        return site_fail(site, "expected np up to %d, and at least 1 for each board", MAX_IDS);
    if (!counts)
        return host->cores % host->nodes
                   ? site_fail(site, "np=%d does not lie evenly on %d boards", host->cores, host->nodes)
                   : BERTH_OK;
    host->cores_by_node = arena_array(&site->arena, int, host->nodes);
    for (int i = 0; host->cores_by_node && i < host->nodes; i++) {
        const char *count = strsep(&counts, ",");

        TRY(site_read_number(site, "numa_board_str", count ? count : "", 1, &host->cores_by_node[i]));
        total += MIN(host->cores_by_node[i], MAX_IDS + 1);
    }
    if (!host->cores_by_node)
        return fail_memory(site->error);
    return counts || total != host->cores
               ? site_fail(site, "numa_board_str: expected %d counts that make np=%d", host->nodes,
                           host->cores)
               : BERTH_OK;
}

static berth_status read_host(struct site *site, char *line)
{
    enum { NP, GPUS, MICS, BOARDS, BOARD_COUNTS, FIRST_HARMLESS };
    static const char *const keys[] = {"np",
                                       "gpus",
                                       "mics",
                                       "num_node_boards",
                                       "numa_board_str",
                                       "numa_gpu_node_str",
                                       "mom_service_port",
                                       "mom_manager_port",
                                       NULL};
    struct site_host host = {
        .cores = 1, .threads = 1, .nodes = 1, .weight = NONE, .devices = site_new_list(site)};
    int devices[2] = {0};
    int *numbers[] = {[NP] = &host.cores, [GPUS] = &devices[0], [MICS] = &devices[1], [BOARDS] = &host.nodes};
    char *counts = NULL;
    char *value;
    char *name = next_word(&line, &value);

    TRY(site_check_characters(site, name));
    if (value)
        return site_fail(site,
                         "expected a line of server_priv/nodes, which starts with a host; found %s=", name);
    for (const char *word; (word = next_word(&line, &value)) && *word != '#';) {
        int key = word_index(word, keys);

        TRY(site_check_characters(site, word));
        TRY(site_check_characters(site, value));
        if (!value && !word[strspn(word, "0123456789:")])
            return site_fail(site,
                             "expected KEY=VALUE or a property, found \"%s\"; if this is from sinfo, it "
                             "needs its headings",
                             word);
        if (!value)
            TRY(site_add_words(site, word, &host.properties));
        else if (key == NONE)
            return site_fail(site, "unknown key \"%s\"; %s", word,
                             word_advice(word, keys, word_count(keys)).text);
        else if (key == BOARD_COUNTS)
            counts = value;
        else if (key < FIRST_HARMLESS)
            TRY(site_read_number(site, word, value, key == NP || key == BOARDS, numbers[key]));
    }
    TRY(read_boards(site, counts, &host));
    if (MAX(devices[0], devices[1]) > MAX_IDS)
        return site_fail(site, "more than %d devices", MAX_IDS);
    TRY(site_add_devices(site, host.devices, "gpu", NULL, devices[0], NULL));
    TRY(site_add_devices(site, host.devices, "accel", NULL, devices[1], NULL));
    return site_add_hosts(site, strsep(&name, ":"), &host);
}

berth_status import_torque_nodes(struct site *site, char *content)
{
    for (char *line; (line = site_next_line(site, &content));)
        if (!strchr("#", *(line = word_trim(line))))
            TRY(read_host(site, line));
    return BERTH_OK;
}

/* KiB, unless it says otherwise. */
static berth_status add_memory(const struct site *site, const char *text, int64_t *total)
{
    bool bare = !text[strspn(text, "0123456789")];
    int64_t size;

    if (!scan_whole(text, size_scan, &size) || size > (MAX_SIZE - *total) / (bare ? KIB : 1))
        return site_fail(site, "memsize: expected KiB, or a size such as 128gb; found \"%s\"", text);
    *total += bare ? size * KIB : size;
    return BERTH_OK;
}

static berth_status read_board(struct site *site, char *line, struct idset *nodes, int64_t *memory)
{
    char *value;

    *nodes = (struct idset){0};
    TRY(site_check_characters(site, line));
    for (const char *key; (key = next_word(&line, &value));) {
        if (!value)
            return site_fail(site, "expected KEY=VALUE, found \"%s\"", key);
        /* Older files say cpus and mem. */
        if ((word_is(key, "nodes") || word_is(key, "mem")) && !idset_parse(value, nodes))
            return site_fail(site, "%s: expected NUMA nodes such as 0-1, found \"%s\"", key, value);
        if (word_is(key, "memsize"))
            TRY(add_memory(site, value, memory));
        if (word_is(key, "gpu") || word_is(key, "mic"))
            site_warn(site, "a layout's gpu and mic are left out; give each device its `numa`");
    }
    return idset_is_empty(nodes) ? site_fail(site, "expected nodes=LIST") : BERTH_OK;
}

/* Deals a board's cores out to its nodes. */
static berth_status add_board(struct site *site, const struct site_host *before, const struct idset *nodes,
                              struct site_host *host)
{
    int board = (int)json_object_size(host->groups);
    int count = idset_count(nodes);

    if (before->cores && before->nodes > 1 && board >= before->nodes)
        return site_fail(site, "%s has only %d boards", host->name, before->nodes);
    int cores = before->nodes < 2       ? count
                : before->cores_by_node ? before->cores_by_node[board]
                                        : before->cores / before->nodes;
    if (host->nodes + count > MAX_NODES)
        return site_fail(site, "a host has at most %d nodes", MAX_NODES);
    if (cores % count)
        return site_fail(site, "the board's %d cores do not lie evenly on its %d nodes", cores, count);
    idset_foreach (id, nodes) {
        for (int i = 0; i < host->nodes; i++)
            if (host->node_ids[i] == id)
                return site_fail(site, "node %d is on an earlier line too", id);
        host->cores_by_node[host->nodes] = cores / count;
        host->node_ids[host->nodes++] = id;
    }
    const char *group = arena_printf(&site->arena, "board%d", board);
    return group && json_object_set_new(host->groups, group, json_id_list(nodes)) == 0
               ? BERTH_OK
               : fail_memory(site->error);
}

static berth_status read_layout_lines(struct site *site, char *content, const struct site_host *before,
                                      struct site_host *host)
{
    struct idset nodes;

    for (char *line; (line = site_next_line(site, &content));) {
        line[strcspn(line, "#")] = '\0';
        if (!*word_trim(line))
            continue;
        TRY(read_board(site, line, &nodes, &host->memory));
        TRY(add_board(site, before, &nodes, host));
        TRY(site_count_items(site, idset_count(&nodes)));
    }
    return BERTH_OK;
}

berth_status import_layout(struct site *site, char *content, struct site_host *host)
{
    const struct site_host before = *host;
    int cores_by_node[MAX_NODES];
    int node_ids[MAX_NODES];

    host->nodes = 0;
    host->memory = 0;
    host->node_ids = node_ids;
    host->cores_by_node = cores_by_node;
    host->groups = site_new_object(site);
    berth_status status =
        host->groups ? read_layout_lines(site, content, &before, host) : fail_memory(site->error);
    host->node_ids = arena_copy(&site->arena, node_ids, (size_t)host->nodes, sizeof *node_ids);
    host->cores_by_node = arena_copy(&site->arena, cores_by_node, (size_t)host->nodes, sizeof *cores_by_node);
    TRY(site->arena.failed ? fail_memory(site->error) : status);
    if (!host->memory)
        host->memory = before.memory;
    if (!host->nodes || (before.nodes > 1 && (int)json_object_size(host->groups) != before.nodes))
        return fail(site->error, BERTH_INVALID, "%s: expected a line for each board of %s, found %zu",
                    site->source, host->name, json_object_size(host->groups));
    if (before.nodes > 1)
        return BERTH_OK;
    host->cores_by_node = NULL;
    return host->cores % host->nodes
               ? fail(site->error, BERTH_INVALID, "%s: the %d cores of %s do not lie evenly on its %d nodes",
                      site->source, host->cores, host->name, host->nodes)
               : BERTH_OK;
}
