#include "report/doctor/host.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/dir.h"
#include "util/file.h"

enum { MAX_FILE = 16 << 20 };

const char *host_path(const struct host_files *host, const char *path)
{
    const char *whole = path ? arena_printf(host->arena, "%s%s", host->root, path) : NULL;

    return whole ? whole : "";
}

bool host_has(const struct host_files *host, const char *path)
{
    return access(host_path(host, path), F_OK) == 0;
}

bool host_has_systemd(const struct host_files *host)
{
    return host_has(host, "/run/systemd/system");
}

/* It does not block, since some paths come from other programs' command lines. */
static const char *read_bytes(const struct host_files *host, const char *path, size_t *length)
{
    CLEANUP(strbuf_free) struct strbuf content = {0};
    CLEANUP(closep)
    int descriptor = open(host_path(host, path), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (descriptor < 0)
        return NULL;
    bool whole = file_drain(descriptor, &content, MAX_FILE);
    *length = content.length - (content.length && content.data[content.length - 1] == '\n');
    host->arena->failed |= content.failed;
    return whole ? arena_substring(host->arena, strbuf_string(&content), *length) : NULL;
}

const char *host_read(const struct host_files *host, const char *path_format, ...)
{
    char path[PATH_MAX];
    size_t length;
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    return read_bytes(host, path, &length);
}

struct strings host_list(const struct host_files *host, const char *pattern)
{
    struct strings paths = dir_match(host->arena, host->root, pattern);

    for (int i = 0; i < paths.count; i++)
        paths.item[i] += strlen(host->root);
    return paths;
}

/* Any user can give a process any name, and its options end up in commands for root. */
static bool runs_as_root(const struct host_files *host, const char *dir)
{
    const char *status = host_read(host, "%s/status", dir);

    return status && strstr(status, "\nUid:\t0\t");
}

struct strings host_find_process(const struct host_files *host, const char *name)
{
    struct strings dirs = host_list(host, "/proc/[0-9]*");
    struct strings words = {0};

    for (int i = 0; i < dirs.count && !words.count; i++) {
        const char *known_as = host_read(host, "%s/comm", dirs.item[i]);
        size_t length = 0;

        if (!known_as || strcmp(known_as, name) != 0 || !runs_as_root(host, dirs.item[i]))
            continue;
        const char *line = read_bytes(host, arena_printf(host->arena, "%s/cmdline", dirs.item[i]), &length);
        for (size_t at = 0; line && at < length; at += strlen(line + at) + 1)
            strings_add(host->arena, &words, line + at);
    }
    return words;
}

bool host_shows_processes(const struct host_files *host)
{
    return host_read(host, "/proc/1/comm") != NULL;
}

const char *option_value(const struct strings *words, const char *name, const char *otherwise)
{
    size_t length = strlen(name);
    const char *value = otherwise;

    for (int i = 1; i < words->count; i++) {
        if (strncmp(words->item[i], name, length) != 0)
            continue;
        if (words->item[i][length] == '=')
            value = words->item[i] + length + 1;
        else if (!words->item[i][length] && i + 1 < words->count)
            value = words->item[++i];
    }
    return value;
}

const char *host_find_line(const struct host_files *host, const char *content, const char *pattern)
{
    CLEANUP(regfree) regex_t compiled = {0};
    regmatch_t match;

    if (!content)
        return NULL;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NEWLINE) != 0) {
        host->arena->failed = true;
        return NULL;
    }
    if (regexec(&compiled, content, 1, &match, 0) != 0)
        return NULL;
    const char *start = content + match.rm_so;
    while (start > content && start[-1] != '\n')
        start--;
    return arena_substring(host->arena, start, strcspn(start, "\n"));
}
