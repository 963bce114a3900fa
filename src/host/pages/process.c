/* A process's pages, by way of /proc/PID/numa_maps. */
#include <errno.h>
#include <inttypes.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "host/pages/pages.h"

DEFINE_CLEANUP(FILE *, fclose)

static FILE *open_file(int64_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%" PRId64 "/%s", pid, name);
    return fopen(path, "re");
}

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

static int64_t page_size_of(const char *line)
{
    return MIN(MAX(field(line, " kernelpagesize_kB=", BASE_PAGE / KIB), 1), MAX_SIZE / KIB) * KIB;
}

static int pool_of(const berth_machine *machine, const char *line)
{
    return strstr(line, " huge ") ? machine_find_pool(machine, page_size_of(line)) : ORDINARY;
}

/* Shared memory has the name of a file too, but cannot be dropped. */
static bool is_file_cache(const char *line)
{
    static const char *const shared[] = {" huge ", " file=/dev/shm/", " file=/dev/zero",
                                         " file=/memfd:", " file=/SYSV"};

    for (size_t i = 0; i < LENGTH(shared); i++)
        if (strstr(line, shared[i]))
            return false;
    return strstr(line, " file=") != NULL;
}

bool page_usage_init(struct page_usage *usage, const berth_machine *machine, struct arena *arena)
{
    *usage = (struct page_usage){
        .pages = arena_alloc(arena, (size_t)machine->node_count, sizeof *usage->pages),
        .file_cache = arena_array(arena, int64_t, machine->node_count),
        .complete = true,
    };
    return usage->pages && usage->file_cache;
}

static void add_mapping(struct page_usage *usage, const berth_machine *machine, const char *line)
{
    int64_t sharers = MAX(field(line, " mapmax=", 1), 1);
    int pool = pool_of(machine, line);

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
        pages = MIN(pages, MAX_SIZE / page_size_of(line)) * page_size_of(line) / machine->page_size[pool];
        if (is_file_cache(line))
            usage->file_cache[node] += pages;
        else
            usage->pages[node][pool] += pages / sharers;
    }
}

bool page_usage_add_process(struct page_usage *usage, const berth_machine *machine, int64_t pid)
{
    CLEANUP(fclosep) FILE *file = open_file(pid, "numa_maps");
    CLEANUP(freep) char *line = NULL;
    size_t room = 0;

    if (!file) {
        usage->complete &= errno == ENOENT || errno == ESRCH;
        return errno != ENOMEM;
    }
    while (getline(&line, &room, file) > 0)
        add_mapping(usage, machine, line);
    return feof(file) || errno != ENOMEM;
}

/* ---- Moving ---- */

enum { BATCH = 2048 };

struct mover {
    pid_t pid;
    int from_id, to_id;
    int64_t wanted, moved; /* bytes */
};

/* Keeps those of the addresses whose pages are on the node, and returns how many they are. */
static size_t keep_on_node(pid_t pid, uintptr_t *addresses, size_t count, int node_id)
{
    int nodes[BATCH];
    size_t kept = 0;

    if (syscall(SYS_move_pages, pid, count, addresses, NULL, nodes, 0) != 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        if (nodes[i] == node_id)
            addresses[kept++] = addresses[i];
    return kept;
}

/* `pages` of the range are on the node. Once they are all found, the rest of a sparse range is skipped. */
static void move_range(struct mover *mover, uintptr_t address, uintptr_t end, int64_t page_size,
                       int64_t pages)
{
    uintptr_t addresses[BATCH];
    int targets[BATCH];
    int results[BATCH];

    for (size_t i = 0; i < BATCH; i++)
        targets[i] = mover->to_id;
    while (address < end && pages > 0 && mover->moved < mover->wanted) {
        size_t count = 0;

        for (; count < BATCH && address < end; address += (uintptr_t)page_size)
            addresses[count++] = address;
        count = keep_on_node(mover->pid, addresses, count, mover->from_id);
        pages -= (int64_t)count;
        count = MIN(count, (size_t)divide_up(mover->wanted - mover->moved, page_size));
        if (!count)
            continue;
        syscall(SYS_move_pages, mover->pid, count, addresses, targets, results, MPOL_MF_MOVE);
        /* The results are unreliable for the parts of a transparent huge page, and after a failure. */
        mover->moved += (int64_t)keep_on_node(mover->pid, addresses, count, mover->to_id) * page_size;
    }
}

/* Only the file `maps` tells where a mapping ends. Both files go by address. 0 if it has gone. */
static uintptr_t end_of_mapping(FILE *maps, uintptr_t start)
{
    CLEANUP(freep) char *line = NULL;
    size_t room = 0;

    while (getline(&line, &room, maps) > 0) {
        char *rest;
        uintptr_t found = (uintptr_t)strtoull(line, &rest, 16);

        if (found >= start)
            return found == start ? (uintptr_t)strtoull(rest + 1, NULL, 16) : 0;
    }
    return 0;
}

int64_t pages_move(const berth_machine *machine, int64_t pid, struct page_move move)
{
    struct mover mover = {(pid_t)pid, machine->nodes[move.from].id, machine->nodes[move.to].id, move.bytes,
                          0};
    CLEANUP(fclosep) FILE *numa_maps = open_file(pid, "numa_maps");
    CLEANUP(fclosep) FILE *maps = open_file(pid, "maps");
    CLEANUP(freep) char *line = NULL;
    size_t room = 0;
    char key[16];

    snprintf(key, sizeof key, " N%d=", mover.from_id);
    while (numa_maps && maps && mover.moved < mover.wanted && getline(&line, &room, numa_maps) > 0) {
        uintptr_t start = (uintptr_t)strtoull(line, NULL, 16);

        if (field(line, key, 0) && !is_file_cache(line) && pool_of(machine, line) == move.pool)
            move_range(&mover, start, end_of_mapping(maps, start), page_size_of(line), field(line, key, 0));
    }
    return mover.moved;
}
