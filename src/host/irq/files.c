#include "host/irq/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/dir.h"
#include "util/file.h"
#include "util/numbers.h"

/* The kernel's masks are groups of 32 bits in hexadecimal, with commas. The default has no other format. */
enum { GROUP_BITS = 32, MAX_MASK = MAX_IDS / GROUP_BITS * 9 + 1 };

struct idset interrupt_parse_mask(char *mask)
{
    struct idset cpus = {0};
    int group = 0;

    for (char *comma = mask; comma && group < MAX_IDS / GROUP_BITS; group++) {
        comma = strrchr(mask, ',');
        cpus.word[group / 2] |= (uint64_t)strtoul(comma ? comma + 1 : mask, NULL, 16)
                                << group % 2 * GROUP_BITS;
        if (comma)
            *comma = '\0';
    }
    return cpus;
}

bool interrupt_read_mask(const char *path, struct idset *cpus)
{
    char line[MAX_MASK];
    bool found = file_read_line(line, sizeof line, "%s", path);

    *cpus = found ? interrupt_parse_mask(line) : (struct idset){0};
    return found;
}

bool interrupt_write_mask(const char *path, const struct idset *cpus)
{
    char line[MAX_MASK];
    size_t length = 0;

    for (int group = MAX_IDS / GROUP_BITS - 1; group >= 0; group--) {
        uint32_t bits = (uint32_t)(cpus->word[group / 2] >> group % 2 * GROUP_BITS);

        if (bits || length)
            length += (size_t)snprintf(line + length, sizeof line - length,
                                       length ? ",%08" PRIx32 : "%" PRIx32, bits);
    }
    return length && file_write_line(path, line);
}

/* Recent kernels show the file of an unmovable interrupt as read-only. Older ones only refuse the write. */
static void add_if_movable(struct arena *arena, struct interrupts *all, const char *name, const char *path)
{
    struct idset current;
    struct stat file;

    if (!path || stat(path, &file) != 0 || !(file.st_mode & S_IWUSR) || !interrupt_read_mask(path, &current))
        return;
    struct interrupt *items = arena_grow(arena, all->item, all->count, sizeof *items);
    if (!items)
        return;
    all->item = items;
    items[all->count++] =
        (struct interrupt){arena_string(arena, name), path, current, current, current, false};
}

struct interrupts interrupts_list(struct arena *arena)
{
    struct interrupts all = {0};
    int64_t number;

    add_if_movable(arena, &all, "default", "/proc/irq/default_smp_affinity");
    struct dir folder = dir_open(all.count ? "/proc/irq" : NULL);
    while (dir_next_id(&folder, &number))
        add_if_movable(arena, &all, number_text(number).text,
                       arena_printf(arena, "/proc/irq/%" PRId64 "/smp_affinity", number));
    arena->failed |= folder.fault == ENOMEM;
    return folder.fault ? (struct interrupts){0} : all;
}
