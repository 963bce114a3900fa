/* The files and processes of this host, or of a copy of one. Paths are as that host knows them. */
#pragma once

#include "util/arena.h"

/* What is returned lives in the arena, where a failure shows. */
struct host_files {
    struct arena *arena;
    const char *root; /* "" for this host */
};

/* Where the file is to be found from here. */
const char *host_path(const struct host_files *host, const char *path);
bool host_has(const struct host_files *host, const char *path);
bool host_has_systemd(const struct host_files *host);

/* All of a file but for its last newline. NULL, with errno, if it cannot be read. The path is a format. */
const char *host_read(const struct host_files *host, const char *path_format, ...)
    __attribute__((format(printf, 2, 3)));

/* The paths that match a shell pattern, in order of name and number. */
struct strings host_list(const struct host_files *host, const char *pattern);

/* The command line of root's first process of that name; empty if none runs. */
struct strings host_find_process(const struct host_files *host, const char *name);

/* Whether the processes of other users can be seen. */
bool host_shows_processes(const struct host_files *host);

/* The last value of an option, given as "NAME VALUE" or "NAME=VALUE"; else `otherwise`. */
const char *option_value(const struct strings *words, const char *name, const char *otherwise);

/* The first line of `content` that matches an extended regular expression in any case, or NULL. */
const char *host_find_line(const struct host_files *host, const char *content, const char *pattern);
