/* The settings of slurm.conf that decide what a partition's jobs get. */
#include <string.h>

#include "compat/slurm/import/lines.h"
#include "model/machine/partition.h"

static void put(struct site *site, const struct conf_line *line, const char *key, json_t *value)
{
    site->arena.failed |=
        json_object_set_new(site_partition(site, line->value[PARTITION_NAME]), key, value) != 0;
}

static bool has_word(const char *list, const char *word)
{
    return list && strcasestr(list, word);
}

/* In Slurm, 0 and UNLIMITED both mean that there is none. */
static berth_status put_size(struct site *site, const struct conf_line *line, const char *key,
                             const char *name, const char *text, bool *is_set)
{
    int mebibytes = 0;

    TRY(site_read_number(site, name, text && !word_is(text, "unlimited") ? text : NULL, 0, &mebibytes));
    if (mebibytes)
        put(site, line, key, json_string(size_exact(mebibytes * MIB).text));
    *is_set |= mebibytes > 0;
    return BERTH_OK;
}

static berth_status read_memory(struct site *site, const struct conf_line *line,
                                const struct conf_line *cluster, bool is_counted)
{
    const struct conf_line *defaults =
        line->value[DEF_MEM_PER_CPU] || line->value[DEF_MEM_PER_NODE] ? line : cluster;
    const char *most = (line->value[MAX_MEM_PER_CPU] ? line : cluster)->value[MAX_MEM_PER_CPU];
    bool is_set = false;

    TRY(put_size(site, line, "mem-per-cpu", "DefMemPerCPU", defaults->value[DEF_MEM_PER_CPU], &is_set));
    if (!is_set)
        TRY(put_size(site, line, "mem-per-host", "DefMemPerNode", defaults->value[DEF_MEM_PER_NODE],
                     &is_set));
    if (!is_set)
        TRY(put_size(site, line, "mem-per-cpu", "MaxMemPerCPU", most, &is_set));
    if (!is_set && is_counted)
        put(site, line, "mem-per-host", json_string("all"));
    return put_size(site, line, "max-mem-per-cpu", "MaxMemPerCPU", most, &is_set);
}

static berth_status read_state(struct site *site, const struct conf_line *line)
{
    int state = line->value[STATE] ? word_index(line->value[STATE], partition_state_names) : PARTITION_IS_UP;
    const char *name;
    json_t *other;

    if (state == NONE)
        return site_fail(site, "State: expected UP, DOWN, DRAIN or INACTIVE, found \"%s\"",
                         line->value[STATE]);
    if (state != PARTITION_IS_UP)
        put(site, line, "state", json_string(partition_state_names[state]));
    if (!line->value[IS_DEFAULT] ||
        word_index(line->value[IS_DEFAULT], (const char *const[]){"yes", "true", "1", NULL}) == NONE)
        return BERTH_OK;
    /* Of several, Slurm takes the last. */
    json_object_foreach (site->partitions, name, other)
        json_object_del(other, "default");
    put(site, line, "default", json_true());
    return BERTH_OK;
}

berth_status slurm_read_partition(struct site *site, const struct conf_line *line,
                                  const struct conf_line *cluster)
{
    const char *parameters = (line->value[SELECT_PARAMETERS] ? line : cluster)->value[SELECT_PARAMETERS];
    bool is_whole =
        has_word(cluster->value[SELECT_TYPE], "linear") || has_word(line->value[OVERSUBSCRIBE], "exclusive");
    enum allocation_unit unit = is_whole                            ? ALLOCATES_HOSTS
                                : has_word(parameters, "CR_CPU")    ? ALLOCATES_CPUS
                                : has_word(parameters, "CR_Socket") ? ALLOCATES_SOCKETS
                                                                    : ALLOCATES_CORES;

    site->source = line->source;
    site->line = line->number;
    TRY(read_state(site, line));
    if (unit != ALLOCATES_CORES)
        put(site, line, "allocates", json_string(allocation_unit_names[unit]));
    if (has_word(cluster->value[SELECT_PARAMETERS], "CR_ONE_TASK_PER_CORE"))
        put(site, line, "one-task-per-core", json_true());
    /* select/cons_tres counts memory unless it is told otherwise. */
    return read_memory(site, line, cluster,
                       parameters ? has_word(parameters, "Memory")
                                  : has_word(cluster->value[SELECT_TYPE], "cons_tres"));
}
