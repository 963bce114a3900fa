/* Reading whole files. */
#pragma once

#include "util/strbuf.h"

/*
 * A file in UTF-8, with plain newlines and no byte order mark. "-" is standard input. An empty file, UTF-16
 * and a zero byte are errors. The caller frees `content` either way.
 */
berth_status file_read_text(const char *path, struct strbuf *content, berth_error *error);

/* The same, but XML and UTF-16 stay as they are, for Expat and libyaml to decode. */
berth_status file_read_document(const char *path, struct strbuf *content, berth_error *error);

/* For a document that turns out to be other text: applies the rules of file_read_text(). */
berth_status file_require_text(const char *path, struct strbuf *content, berth_error *error);

/* Whether it starts with the byte order mark of UTF-16. */
bool file_is_utf16(const struct strbuf *content);

/* A document's first characters, without blanks before them or zero bytes: enough to tell its format. */
struct file_head {
    char text[1024];
} file_head(const struct strbuf *content);

bool file_is_xml(const struct strbuf *content);

/* The offset of the first tag of XML in UTF-8, since Expat refuses blanks before a declaration. Counts the
 * lines before it. */
size_t file_xml_start(const struct strbuf *content, int *lines);

/* How to call `path` in a message. */
const char *file_label(const char *path);

/* A small file of the kernel's, without its final newline. The path is a format. */
bool file_read_line(char *line, size_t size, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Sets a small file of the kernel's. False, with errno, on failure. */
bool file_write_line(const char *path, const char *line);

/* Makes or replaces a file that all may read, so that no reader sees a part of it. There is no sync. */
bool file_replace(const char *path, const char *text);

/* Adds all that `descriptor` yields. False, with errno, on failure or after `limit` bytes. */
bool file_drain(int descriptor, struct strbuf *content, size_t limit);

/* False, with errno, on failure. A peer that has gone raises no signal. */
bool socket_send_all(int socket, const void *bytes, size_t length);
