/* Reading whole files. */
#pragma once

#include "util/strbuf.h"

/*
 * A file as an editor may have saved it, as UTF-8 with plain newlines and no byte order mark.
 * "-" is standard input. An empty or binary file is an error. The caller frees `content` either way.
 */
berth_status file_read_text(const char *path, struct strbuf *content, berth_error *error);

/* YAML can start with < too, in a merge key. */
bool file_is_xml(const char *content);

/* How to call `path` in a message. */
const char *file_label(const char *path);

/* A small file of the kernel's, without its final newline. The path is a format. */
bool file_read_line(char *line, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds all that `descriptor` yields. False, with errno, on failure or after `limit` bytes. */
bool file_drain(int descriptor, struct strbuf *content, size_t limit);

/* False, with errno, on failure. A peer that has gone raises no signal. */
bool socket_send_all(int socket, const void *bytes, size_t length);
