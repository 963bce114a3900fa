#include "programs/berth/lines.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "util/file.h"

enum { CHUNK = 32 * 1024, MAX_LINE_MIB = 16 };

/* Leaves in `pending` what is not yet a whole line. */
static berth_status hand_over_lines(struct strbuf *pending, line_handler *handle, void *context,
                                    berth_error *error)
{
    const char *line = pending->data;
    const char *end = pending->data + pending->length;

    for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1)
        TRY(handle(context, line, (size_t)(newline - line), error));
    pending->length = (size_t)(end - line);
    memmove(pending->data, line, pending->length);
    if (pending->length > (size_t)MAX_LINE_MIB << 20)
        return fail(error, BERTH_INVALID, "a line is longer than %d MiB", MAX_LINE_MIB);
    return BERTH_OK;
}

static ssize_t read_chunk(char chunk[static CHUNK])
{
    for (;;) {
        ssize_t length = read(STDIN_FILENO, chunk, CHUNK);

        if (length >= 0 || (errno != EAGAIN && errno != EINTR))
            return length;
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    }
}

/* One message for the whole input, where each of its lines would get a syntax error. */
static berth_status check_start(const struct strbuf *start, berth_error *error)
{
    /* An event starts with an ASCII character, half of which is a zero byte in UTF-16. */
    if (file_is_utf16(start) || (start->length >= 2 && !start->data[0] != !start->data[1]))
        return fail(error, BERTH_INVALID, "the input is UTF-16, or is not text; save it as UTF-8");
    return BERTH_OK;
}

berth_status read_lines(line_handler *handle, void *context, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf pending = {0};
    char chunk[CHUNK];

    for (bool first = true; fflush(stdout) == 0; first = false) {
        ssize_t length = read_chunk(chunk);

        if (length < 0)
            return fail_errno(error, BERTH_FAILED, "cannot read the input");
        if (length == 0)
            break;
        strbuf_append(&pending, chunk, (size_t)length);
        if (pending.failed)
            return fail_memory(error);
        if (first)
            TRY(check_start(&pending, error));
        TRY(hand_over_lines(&pending, handle, context, error));
    }
    return pending.length ? handle(context, pending.data, pending.length, error) : BERTH_OK;
}
