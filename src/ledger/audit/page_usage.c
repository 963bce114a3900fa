/* Where a process's pages are, from /proc/PID/numa_maps. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ledger/audit/audit.h"

/* File names have their blanks escaped, so " key=" cannot be part of one. */
static int64_t field(const char *line, const char *key, int64_t usual)
{
    const char *value = strstr(line, key);
    int64_t number;

    if (!value)
        return usual;
    value += strlen(key);
    return number_scan(&value, &number) ? number : usual;
}

static void add_mapping(struct page_usage *usage, const berth_machine *machine, const char *line)
{
    int64_t page_size = field(line, " kernelpagesize_kB=", BASE_PAGE / KIB) * KIB;
    int64_t sharers = MAX(field(line, " mapmax=", 1), 1);
    bool huge = strstr(line, " huge ") != NULL;
    int pool = huge ? machine_find_pool(machine, page_size) : ORDINARY;

    for (const char *next = line; pool != NONE && (next = strstr(next, " N"));) {
        int64_t id;
        int64_t pages;

        next += 2;
        if (!number_scan(&next, &id) || id >= MAX_IDS || *next != '=')
            continue;
        next++;
        int node = machine_find_node(machine, (int)id);
        if (node == NONE || !number_scan(&next, &pages))
            continue;
        pages *= page_size / machine->page_size[pool];
        if (!huge && strstr(line, " file="))
            usage->file_cache[node] += pages;
        else
            usage->pages[node][pool] += pages / sharers;
    }
}

bool page_usage_add_process(struct page_usage *usage, const berth_machine *machine, int64_t pid)
{
    char path[64];
    char *line = NULL;
    size_t room = 0;

    snprintf(path, sizeof path, "/proc/%" PRId64 "/numa_maps", pid);
    FILE *file = fopen(path, "re");
    if (!file) {
        usage->complete &= errno == ENOENT || errno == ESRCH;
        return errno != ENOMEM;
    }
    while (getline(&line, &room, file) > 0)
        add_mapping(usage, machine, line);
    bool had_memory = feof(file) || errno != ENOMEM;
    free(line);
    fclose(file);
    return had_memory;
}
