#include "util/dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/range.h"

struct dir dir_open(const char *path)
{
    return (struct dir){.descriptor = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1};
}

static const char *next_name(struct dir *folder)
{
    unsigned short length;

    if (folder->at == folder->end) {
        long filled = syscall(SYS_getdents64, folder->descriptor, folder->entries, sizeof folder->entries);

        if (filled <= 0)
            return NULL;
        folder->at = 0;
        folder->end = (size_t)filled;
    }
    const char *entry = folder->entries + folder->at;
    memcpy(&length, entry + offsetof(struct dirent64, d_reclen), sizeof length);
    folder->at += length;
    return entry + offsetof(struct dirent64, d_name);
}

const char *dir_next(struct dir *folder, const char *pattern)
{
    if (folder->descriptor < 0)
        return NULL;
    for (const char *name; (name = next_name(folder));)
        if (fnmatch(pattern, name, FNM_PERIOD) == 0)
            return name;
    close(folder->descriptor);
    folder->descriptor = -1;
    return NULL;
}

bool dir_next_id(struct dir *folder, int64_t *id)
{
    for (const char *name; (name = dir_next(folder, "*"));)
        if (scan_whole(name, number_scan, id))
            return true;
    return false;
}

static void add_matches(struct arena *arena, const char *parent, const char *step, struct strings *paths)
{
    /* A folder may let us through and not be listed. */
    if (!strpbrk(step, "*?[")) {
        const char *path = arena_printf(arena, "%s/%s", parent, step);

        if (path && access(path, F_OK) == 0)
            strings_add(arena, paths, path);
        return;
    }
    struct dir folder = dir_open(*parent ? parent : "/");
    for (const char *name; (name = dir_next(&folder, step));) {
        const char *path = arena_printf(arena, "%s/%s", parent, name);

        if (path)
            strings_add(arena, paths, path);
    }
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct strings dir_match(struct arena *arena, const char *top, const char *pattern)
{
    struct strings paths = {0};

    if (top)
        strings_add(arena, &paths, top);
    while (*(pattern += strspn(pattern, "/"))) {
        const char *step = arena_substring(arena, pattern, strcspn(pattern, "/"));
        const struct strings parents = paths;

        paths = (struct strings){0};
        for (int i = 0; step && i < parents.count; i++)
            add_matches(arena, parents.item[i], step, &paths);
        pattern += strcspn(pattern, "/");
    }
    if (paths.count)
        qsort(paths.item, (size_t)paths.count, sizeof *paths.item, by_version);
    return paths;
}
