#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"

enum { MAX_FILE_MIB = 64 };

const char *file_label(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

bool file_drain(int descriptor, struct strbuf *content, size_t limit)
{
    char chunk[16 * 1024];

    for (;;) {
        ssize_t length = read(descriptor, chunk, sizeof chunk);

        if (length == 0)
            return true;
        if (length < 0 && errno != EINTR)
            return false;
        if (length > 0)
            strbuf_append(content, chunk, (size_t)length);
        if (content->failed || content->length > limit) {
            errno = content->failed ? ENOMEM : EFBIG;
            return false;
        }
    }
}

static berth_status read_bytes(const char *path, struct strbuf *content, berth_error *error)
{
    CLEANUP(closep)
    int descriptor =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);

    /* So that an empty file has its string too. */
    if (descriptor >= 0 && file_drain(descriptor, content, (size_t)MAX_FILE_MIB << 20))
        strbuf_append(content, "", 0);
    else if (errno == EFBIG)
        return fail(error, BERTH_INVALID, "%s: larger than %d MiB", file_label(path), MAX_FILE_MIB);
    else if (!content->failed)
        return fail_errno(error, BERTH_INVALID, "cannot read %s", file_label(path));
    return content->failed ? fail_memory(error) : BERTH_OK;
}

static bool starts_with(const struct strbuf *content, const char *bytes)
{
    return strncmp(strbuf_string(content), bytes, strlen(bytes)) == 0;
}

bool file_is_utf16(const struct strbuf *content)
{
    return starts_with(content, "\xff\xfe") || starts_with(content, "\xfe\xff");
}

static size_t mark_length(const struct strbuf *content)
{
    return starts_with(content, UTF8_MARK) ? strlen(UTF8_MARK) : file_is_utf16(content) ? 2 : 0;
}

struct file_head file_head(const struct strbuf *content)
{
    struct file_head head = {""};
    size_t length = 0;

    for (size_t at = mark_length(content); at < content->length && length + 1 < sizeof head.text; at++)
        if (content->data[at] && (length || !strchr(BLANKS, content->data[at])))
            head.text[length++] = content->data[at];
    return head;
}

bool file_is_xml(const struct strbuf *content)
{
    const struct file_head head = file_head(content);

    /* YAML can start with < too, in a merge key. */
    return head.text[0] == '<' && head.text[1] != '<';
}

size_t file_xml_start(const struct strbuf *content, int *lines)
{
    const char *bytes = content->data;
    size_t start = mark_length(content);

    *lines = 0;
    start += strspn(bytes + start, BLANKS);
    if (bytes[start] != '<' || file_is_utf16(content))
        return 0;
    for (size_t i = 0; i < start; i++)
        *lines += bytes[i] == '\n';
    return start;
}

static void drop_mark_and_returns(struct strbuf *content)
{
    char *to = content->data;

    for (const char *from = content->data + mark_length(content); *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    content->length = (size_t)(to - content->data);
}

berth_status file_require_text(const char *path, struct strbuf *content, berth_error *error)
{
    if (file_is_utf16(content))
        return fail(error, BERTH_INVALID, "%s: the file is UTF-16; save it as UTF-8", file_label(path));
    if (strlen(content->data) != content->length)
        return fail(error, BERTH_INVALID,
                    "%s: not a text file: it holds a zero byte (if it is UTF-16, save it as UTF-8)",
                    file_label(path));
    drop_mark_and_returns(content);
    if (!content->data[strspn(content->data, BLANKS)])
        return fail(error, BERTH_INVALID, "%s: the file is empty", file_label(path));
    return BERTH_OK;
}

berth_status file_read_text(const char *path, struct strbuf *content, berth_error *error)
{
    TRY(read_bytes(path, content, error));
    return file_require_text(path, content, error);
}

berth_status file_read_document(const char *path, struct strbuf *content, berth_error *error)
{
    TRY(read_bytes(path, content, error));
    return file_is_utf16(content) || file_is_xml(content) ? BERTH_OK
                                                          : file_require_text(path, content, error);
}

bool file_read_line(char *line, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, path_format);
    int path_length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    CLEANUP(closep)
    int descriptor = (size_t)path_length < sizeof path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    ssize_t length = read(descriptor, line, size - 1);
    if (length < 0)
        return false;
    line[length - (length && line[length - 1] == '\n')] = '\0';
    return true;
}

bool socket_send_all(int socket, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t sent = send(socket, (const char *)bytes + done, length - done, MSG_NOSIGNAL);

        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

bool file_write_line(const char *path, const char *line)
{
    CLEANUP(closep) int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);

    return descriptor >= 0 && write(descriptor, line, strlen(line)) >= 0;
}

bool file_replace(const char *path, const char *text)
{
    char temporary[PATH_MAX];

    snprintf(temporary, sizeof temporary, "%s.new", path);
    FILE *file = fopen(temporary, "we");
    bool written = file && fchmod(fileno(file), 0644) == 0 && fputs(text, file) != EOF;
    return file && fclose(file) == 0 && written && rename(temporary, path) == 0;
}
