#include "util/dir.h"

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "util/range.h"
#include "util/strbuf.h"

struct dir dir_open(const char *path)
{
    DIR *stream = path ? opendir(path) : NULL;

    return (struct dir){stream, path && !stream ? errno : 0};
}

void dir_close(struct dir *folder)
{
    if (folder->stream)
        closedir(TAKE(folder->stream));
}

const char *dir_next(struct dir *folder, const char *pattern)
{
    while (folder->stream) {
        errno = 0;
        const struct dirent *entry = readdir(folder->stream);

        if (!entry) {
            folder->fault = errno;
            dir_close(folder);
        } else if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0) {
            return entry->d_name;
        }
    }
    return NULL;
}

bool dir_next_id(struct dir *folder, int64_t *id)
{
    for (const char *name; (name = dir_next(folder, "*"));)
        if (scan_whole(name, number_scan, id))
            return true;
    return false;
}

static int lacks_memory(const char *path, int cause)
{
    (void)path;
    return cause == ENOMEM;
}

static int by_version(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct strings dir_match(struct arena *arena, const char *top, const char *pattern)
{
    CLEANUP(strbuf_free) struct strbuf whole = {0};
    CLEANUP(globfree) glob_t found = {0};
    struct strings paths = {0};

    if (!top)
        return paths;
    for (; *top; top++)
        strbuf_printf(&whole, "%s%c", strchr("*?[\\", *top) ? "\\" : "", *top);
    strbuf_printf(&whole, "/%s", pattern + strspn(pattern, "/"));
    int result = whole.failed ? GLOB_NOSPACE : glob(whole.data, GLOB_NOSORT, lacks_memory, &found);
    if (result != 0) {
        arena->failed |= result != GLOB_NOMATCH;
        return paths;
    }
    qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, by_version);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strings_add(arena, &paths, found.gl_pathv[i]);
    return paths;
}
