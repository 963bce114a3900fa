/* The output of sinfo, whose columns are known by their headings. */
#include <string.h>

#include "compat/batch/import/import.h"
#include "util/idset.h"
#include "util/size.h"
#include "util/word.h"

enum column { NAMES, PARTITION, SHAPE, MEMORY, WEIGHT, FEATURES, GRES, SOCKETS, CORES, THREADS, COLUMNS };

static const char *const headings[] = {"NODELIST", "PARTITION",      "S:C:T", "MEMORY",
                                       "WEIGHT",   "AVAIL_FEATURES", "GRES",  "SOCKETS",
                                       "CORES",    "THREADS",        NULL};

/* Cuts the next cell from `*line`. NULL at its end. */
static char *next_cell(char **line, bool barred)
{
    if (*line && !barred)
        *line += strspn(*line, " \t");
    return *line && (barred || **line) ? word_trim(strsep(line, barred ? "|" : " \t")) : NULL;
}

static berth_status read_shape(struct site *site, const char **cells, struct site_host *host)
{
    char *rest = arena_string(&site->arena, cells[SHAPE]);
    int *numbers[] = {&host->nodes, &host->cores, &host->threads};

    for (int i = 0; i < (int)LENGTH(numbers); i++) {
        const char *number = cells[SHAPE] ? strsep(&rest, ":") : cells[SOCKETS + i];

        TRY(site_read_number(site, headings[SOCKETS + i], number ? number : "", 1, numbers[i]));
        if (*numbers[i] > MAX_IDS || (int64_t)host->nodes * host->cores * host->threads > MAX_IDS)
            return site_fail(site, "a host has at most %d CPUs", MAX_IDS);
    }
    host->cores *= host->nodes;
    return BERTH_OK;
}

static berth_status read_host(struct site *site, const char **cells, struct site_host *host)
{
    int memory = 0;

    TRY(read_shape(site, cells, host));
    TRY(site_read_number(site, headings[MEMORY], cells[MEMORY], 0, &memory));
    TRY(site_read_number(site, headings[WEIGHT], cells[WEIGHT], 0, &host->weight));
    host->memory = memory * MIB;
    TRY(site_add_words(site, cells[FEATURES], &host->properties));
    return slurm_read_gres(site, cells[GRES], host);
}

/* A host has a row for each of its partitions. */
static berth_status read_row(struct site *site, const char **cells)
{
    struct site_host host = {.weight = NONE};
    struct strings names;

    for (int i = 0; i < COLUMNS; i++) {
        TRY(site_check_characters(site, cells[i]));
        if (i >= SHAPE && cells[i] && i != FEATURES && strchr(cells[i], '+'))
            return site_fail(site, "%s: \"%s\" stands for unlike hosts; run sinfo with -N", headings[i],
                             cells[i]);
    }
    TRY(site_list_hosts(site, cells[NAMES], &names));
    const char *partition =
        cells[PARTITION] ? arena_substring(&site->arena, cells[PARTITION], strcspn(cells[PARTITION], "*"))
                         : NULL;
    if (partition && word_is_name(partition) && strchr(cells[PARTITION], '*'))
        site->arena.failed |=
            json_object_set_new(site_partition(site, partition), "default", json_true()) != 0;
    for (int i = 0; i < names.count; i++) {
        bool known = site_find_host(site, names.item[i]) != NULL;

        if (!known && !host.cores)
            TRY(read_host(site, cells, &host));
        if (!known)
            TRY(site_add_host(site, names.item[i], &host));
        TRY(site_add_words(site, partition, &site_find_host(site, names.item[i])->partitions));
    }
    return BERTH_OK;
}

static berth_status find_columns(struct site *site, char **content, int positions[COLUMNS])
{
    char *line;

    /* sinfo -l starts with the date. */
    while ((line = site_next_line(site, content)) && !strstr(line, headings[NAMES]))
        continue;
    TRY(site_check_characters(site, line));
    bool barred = line && strchr(line, '|');
    for (int i = 0; i < COLUMNS; i++)
        positions[i] = NONE;
    const char *cell;
    for (int position = 0; (cell = next_cell(&line, barred)); position++) {
        int column = word_index(cell, headings);

        if (column != NONE && positions[column] == NONE)
            positions[column] = position;
        if (word_is(cell, "AVAIL_FE"))
            site_warn(site, "features are left out, because sinfo -l cuts them short");
    }
    if (positions[NAMES] == NONE || (positions[SHAPE] == NONE && positions[SOCKETS] == NONE))
        return site_fail(site, "the hosts' shapes are missing; run " SINFO_COMMAND_FORMAT);
    return BERTH_OK;
}

static berth_status split_row(const struct site *site, char *line, const int positions[COLUMNS],
                              const char **cells)
{
    bool barred = strchr(line, '|') != NULL;
    const char *cell;

    for (int position = 0; (cell = next_cell(&line, barred)); position++)
        for (int i = 0; i < COLUMNS; i++)
            if (positions[i] == position)
                cells[i] = cell;
    for (int i = 0; i < COLUMNS; i++)
        if (positions[i] != NONE && !cells[i])
            return site_fail(site, "the column %s is missing", headings[i]);
    return BERTH_OK;
}

berth_status import_sinfo(struct site *site, char *content)
{
    int positions[COLUMNS];
    bool weighted = false;

    TRY(find_columns(site, &content, positions));
    for (char *line; (line = site_next_line(site, &content));) {
        const char *cells[COLUMNS] = {NULL};

        if (!*word_trim(line))
            continue;
        TRY(split_row(site, line, positions, cells));
        TRY(read_row(site, cells));
    }
    /* sinfo shows a weight even where the site has set none. */
    for (int i = 0; i < site->host_count; i++)
        weighted |= site->hosts[i].weight != 1;
    for (int i = 0; !weighted && i < site->host_count; i++)
        site->hosts[i].weight = NONE;
    return BERTH_OK;
}
