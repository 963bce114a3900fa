/* The nodes, node sets and partitions of slurm.conf. */
#include <string.h>

#include "compat/slurm/import/lines.h"
#include "util/idset.h"
#include "util/size.h"
#include "util/word.h"

struct conf {
    struct site *site;
    struct conf_line node_defaults, partition_defaults;
    struct conf_line settings; /* of the whole cluster */
    struct conf_line *groups;  /* node sets and partitions, which Slurm lets come before their nodes */
    int group_count;
    struct lookup sets;   /* their indexes there, by name */
    struct lookup future; /* nodes that do not exist yet, as a set */
};

enum { MAX_GROUPS = 10 * 1000 };

/* As slurmctld does: without Sockets, the CPUs tell how many there are. */
static berth_status read_shape(const struct site *site, const struct conf_line *line, struct site_host *host)
{
    const char *sockets = line->value[line->value[SOCKETS_PER_BOARD] ? SOCKETS_PER_BOARD : SOCKETS];
    int boards = 1;
    int cores = 1;
    int cpus = 0;

    TRY(site_read_number(site, "Boards", line->value[BOARDS], 1, &boards));
    TRY(site_read_number(site, "Sockets", sockets, 1, &host->nodes));
    TRY(site_read_number(site, "CoresPerSocket", line->value[CORES_PER_SOCKET], 1, &cores));
    TRY(site_read_number(site, "ThreadsPerCore", line->value[THREADS_PER_CORE], 1, &host->threads));
    TRY(site_read_number(site, "CPUs", line->value[CPUS], 1, &cpus));
    if (MAX(MAX(boards, host->nodes), MAX(MAX(cores, host->threads), cpus)) > MAX_IDS)
        return site_fail(site, "a host has at most %d CPUs", MAX_IDS);
    if (line->value[SOCKETS_PER_BOARD])
        host->nodes *= boards;
    else if (!sockets && !line->value[CORES_PER_SOCKET])
        cores = MAX(cpus / host->threads, 1);
    else if (!sockets)
        host->nodes = MAX(cpus / (cores * host->threads), 1);
    else if (!line->value[CORES_PER_SOCKET])
        cores = MAX(cpus / (host->nodes * host->threads), 1);
    if ((int64_t)host->nodes * cores * host->threads > MAX_IDS)
        return site_fail(site, "a host has at most %d CPUs", MAX_IDS);
    host->cores = host->nodes * cores;
    if (cpus && cpus != host->nodes && cpus != host->cores && cpus != host->cores * host->threads)
        return site_fail(site, "CPUs=%d is not the number of its sockets, cores or threads", cpus);
    host->counts_cores = host->threads > 1 && cpus == host->cores;
    return BERTH_OK;
}

static berth_status remember(struct site *site, struct lookup *names, const char *name, int index)
{
    int *slot = lookup_add(&site->arena, names, name);

    if (!slot)
        return fail_memory(site->error);
    *slot = index;
    return BERTH_OK;
}

static berth_status note_future(struct conf *conf, const char *list)
{
    struct strings names;

    TRY(site_list_hosts(conf->site, list, &names));
    for (int i = 0; i < names.count; i++)
        TRY(remember(conf->site, &conf->future, names.item[i], i));
    site_warn(conf->site, "nodes with State=FUTURE are left out");
    return BERTH_OK;
}

/* NULL for one in which a host takes jobs. */
static const char *host_state(const char *state)
{
    if (!state || word_index(state, (const char *const[]){"down", "drain", "fail", "failing", NULL}) == NONE)
        return NULL;
    return word_is(state, "down") ? "down" : "drain";
}

static berth_status read_nodes(struct conf *conf, const struct conf_line *line)
{
    struct site *site = conf->site;
    struct site_host host = {.nodes = 1, .threads = 1, .weight = NONE};
    int memory = 0;
    int reserve = 0;

    if (line->value[STATE] && word_is(line->value[STATE], "future"))
        return note_future(conf, line->value[NODE_NAME]);
    TRY(read_shape(site, line, &host));
    TRY(site_read_number(site, "RealMemory", line->value[REAL_MEMORY], 0, &memory));
    TRY(site_read_number(site, "MemSpecLimit", line->value[MEM_SPEC_LIMIT], 0, &reserve));
    TRY(site_read_number(site, "Weight", line->value[WEIGHT], 0, &host.weight));
    host.state = host_state(line->value[STATE]);
    host.memory = memory * MIB;
    host.reserve = reserve * MIB;
    TRY(site_add_words(site, line->value[FEATURES], &host.properties));
    TRY(slurm_read_gres(site, line->value[GRES], &host));
    if (line->value[CORE_SPEC_COUNT] || line->value[CPU_SPEC_LIST])
        site_warn(site, "CoreSpecCount and CpuSpecList are left out; give those CPUs as `reserved`");
    return site_add_hosts(site, line->value[NODE_NAME], &host);
}

static berth_status add_group(struct conf *conf, const struct conf_line *line)
{
    struct site *site = conf->site;

    if (conf->group_count == MAX_GROUPS)
        return site_fail(site, "more than %d partitions and node sets", MAX_GROUPS);
    if (!word_is_name(line->value[line->kind]))
        return site_fail(site, "expected a name, found \"%s\"", line->value[line->kind]);
    struct conf_line *groups = arena_grow(&site->arena, conf->groups, conf->group_count, sizeof *groups);
    if (!groups)
        return fail_memory(site->error);
    if (line->kind == NODE_SET)
        TRY(remember(site, &conf->sets, line->value[NODE_SET], conf->group_count));
    conf->groups = groups;
    groups[conf->group_count++] = *line;
    return BERTH_OK;
}

static berth_status handle_line(void *context, struct conf_line *line)
{
    struct conf *conf = context;
    struct conf_line *defaults = line->kind == NODE_NAME ? &conf->node_defaults : &conf->partition_defaults;

    if (line->kind == NODE_SET)
        return add_group(conf, line);
    for (int key = 0; line->kind > NODE_SET && key < CONF_KEYS; key++)
        conf->settings.value[key] = line->value[key] ? line->value[key] : conf->settings.value[key];
    if (line->kind > NODE_SET)
        return BERTH_OK;
    for (int key = 0; key < CONF_KEYS; key++)
        if (!line->value[key])
            line->value[key] = defaults->value[key];
    if (!word_is(line->value[line->kind], "default"))
        return line->kind == NODE_NAME ? read_nodes(conf, line) : add_group(conf, line);
    *defaults = *line;
    return BERTH_OK;
}

/* With no `feature`, all hosts join. */
static berth_status join_by_feature(struct site *site, const char *partition, const char *feature)
{
    TRY(site_count_items(site, feature ? site->host_count : 0));
    for (struct site_host *host = site->hosts; host < site->hosts + site->host_count; host++)
        if (!feature || strings_find(&host->properties, feature) != NONE)
            TRY(site_add_words(site, partition, &host->partitions));
    return BERTH_OK;
}

/* `group` is the partition itself, or a node set that it names. */
static berth_status join(const struct conf *conf, const char *partition, const struct conf_line *group)
{
    struct site *site = conf->site;
    struct strings names = {0};

    site->source = group->source;
    site->line = group->number;
    if (group->kind == NODE_SET && group->value[FEATURES])
        TRY(join_by_feature(site, partition, group->value[FEATURES]));
    if (group->value[NODES] && group->value[NODES][strspn(group->value[NODES], " ")])
        TRY(site_list_hosts(site, group->value[NODES], &names));
    for (int i = 0; i < names.count; i++) {
        struct site_host *named = site_find_host(site, names.item[i]);
        int set = group->kind == NODE_SET ? NONE : lookup_find(&conf->sets, names.item[i]);

        if (named)
            TRY(site_add_words(site, partition, &named->partitions));
        else if (word_is(names.item[i], "all"))
            TRY(join_by_feature(site, partition, NULL));
        else if (set != NONE)
            TRY(join(conf, partition, &conf->groups[set]));
        else if (lookup_find(&conf->future, names.item[i]) == NONE)
            return fail(site->error, BERTH_INVALID, "%s:%d: partition %s has %s, which no NodeName defines",
                        group->source, group->number, partition, names.item[i]);
    }
    return BERTH_OK;
}

berth_status import_slurm_conf(struct site *site, char *content)
{
    struct conf conf = {.site = site};
    const char *source = site->source;
    bool weighted = false;

    TRY(slurm_lines_read(site, content, handle_line, &conf));
    for (int i = 0; i < conf.group_count; i++) {
        if (conf.groups[i].kind != PARTITION_NAME)
            continue;
        TRY(join(&conf, conf.groups[i].value[PARTITION_NAME], &conf.groups[i]));
        TRY(slurm_read_partition(site, &conf.groups[i], &conf.settings));
    }
    site->source = source;
    TRY(import_gres_conf(site));
    /* Beside a stated weight, Slurm's default has to hold, and not berth's. */
    for (int i = 0; i < site->host_count; i++)
        weighted |= site->hosts[i].weight != NONE;
    for (int i = 0; weighted && i < site->host_count; i++)
        if (site->hosts[i].weight == NONE)
            site->hosts[i].weight = 1;
    return BERTH_OK;
}
