#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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
    int descriptor =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(error, BERTH_INVALID, "cannot read %s", file_label(path));
    berth_status status = BERTH_OK;
    if (!file_drain(descriptor, content, (size_t)MAX_FILE_MIB << 20)) {
        if (content->failed)
            status = fail_memory(error);
        else if (errno == EFBIG)
            status = fail(error, BERTH_INVALID, "%s: larger than %d MiB", file_label(path), MAX_FILE_MIB);
        else
            status = fail_errno(error, BERTH_INVALID, "cannot read %s", file_label(path));
    }
    close(descriptor);
    return status;
}

/* Every format that berth reads starts with an ASCII character, so a zero byte tells UTF-16 too. */
static const char *wide_encoding(const struct strbuf *content)
{
    const unsigned char *bytes = (const unsigned char *)content->data;

    if (content->length < 2)
        return NULL;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
        return "UTF-16LE";
    if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]))
        return "UTF-16BE";
    return NULL;
}

/* False for bytes that are not in that encoding. A lack of memory shows in `content`. */
static bool convert_to_utf8(struct strbuf *content, const char *encoding)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    struct strbuf converted = {0};
    char *input = content->data;
    size_t left = content->length;
    bool valid = true;

    if ((intptr_t)converter == -1) {
        content->failed = errno == ENOMEM;
        return content->failed;
    }
    while (left && valid) {
        char chunk[4096];
        char *output = chunk;
        size_t room = sizeof chunk;

        valid = iconv(converter, &input, &left, &output, &room) != (size_t)-1 || errno == E2BIG;
        strbuf_append(&converted, chunk, sizeof chunk - room);
    }
    iconv_close(converter);
    strbuf_free(content);
    *content = converted;
    return valid;
}

static void drop_mark_and_returns(struct strbuf *content)
{
    const char *from = content->data + (strncmp(content->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    char *to = content->data;

    for (; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    content->length = (size_t)(to - content->data);
}

berth_status file_read_text(const char *path, struct strbuf *content, berth_error *error)
{
    TRY(read_bytes(path, content, error));
    const char *encoding = wide_encoding(content);
    if (encoding && !convert_to_utf8(content, encoding))
        return fail(error, BERTH_INVALID, "%s: not text in UTF-8 or UTF-16", file_label(path));
    strbuf_append(content, "", 0);
    if (content->failed)
        return fail_memory(error);
    if (strlen(content->data) != content->length)
        return fail(error, BERTH_INVALID, "%s: not a text file: it holds a zero byte", file_label(path));
    drop_mark_and_returns(content);
    if (!content->data[strspn(content->data, " \t\n")])
        return fail(error, BERTH_INVALID, "%s: the file is empty", file_label(path));
    return BERTH_OK;
}

bool file_read_line(char *line, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, path_format);
    int path_length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    int descriptor = (size_t)path_length < sizeof path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    ssize_t length = read(descriptor, line, size - 1);
    close(descriptor);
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

bool file_is_xml(const char *content)
{
    content += strspn(content, " \t\n");
    return content[0] == '<' && content[1] != '<';
}
