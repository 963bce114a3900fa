#include "programs/berth/lines.h"

#include <errno.h>
#include <iconv.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 32 * 1024, MAX_LINE_MIB = 16 };

struct reader {
    char raw[CHUNK]; /* read, and not yet decoded */
    size_t raw_length;
    bool sniffed, wide;
    iconv_t converter;
    char *text; /* decoded, and not yet a whole line */
    size_t length, capacity;
    berth_error *error;
};

/* Events start with an ASCII character, so a zero byte tells UTF-16 as surely as its mark does. */
static berth_status sniff(struct reader *reader)
{
    const unsigned char *bytes = (const unsigned char *)reader->raw;
    bool little = (bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]);
    bool big = (bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]);

    reader->sniffed = true;
    if (!little && !big)
        return BERTH_OK;
    reader->converter = iconv_open("UTF-8", little ? "UTF-16LE" : "UTF-16BE");
    reader->wide = (intptr_t)reader->converter != -1;
    return reader->wide ? BERTH_OK : berth_error_set(reader->error, BERTH_FAILED, "cannot decode UTF-16");
}

static berth_status decode(struct reader *reader)
{
    char *input = reader->raw;
    char *output = reader->text + reader->length;
    size_t room = reader->capacity - reader->length;

    if (!reader->wide) {
        output = mempcpy(output, input, reader->raw_length);
        reader->raw_length = 0;
    } else if (iconv(reader->converter, &input, &reader->raw_length, &output, &room) == (size_t)-1 &&
               errno != EINVAL) {
        return berth_error_set(reader->error, BERTH_INVALID, "the input starts as UTF-16, but is not");
    }
    memmove(reader->raw, input, reader->raw_length);
    reader->length = (size_t)(output - reader->text);
    return BERTH_OK;
}

/* A chunk of UTF-16 grows by half at most. */
static bool make_room(struct reader *reader)
{
    if (reader->capacity - reader->length >= (size_t)2 * CHUNK)
        return true;
    char *larger = realloc(reader->text, 2 * (reader->capacity + CHUNK));
    if (larger) {
        reader->text = larger;
        reader->capacity = 2 * (reader->capacity + CHUNK);
    }
    return larger != NULL;
}

static berth_status hand_over_lines(struct reader *reader, line_handler *handle, void *context)
{
    berth_status status = BERTH_OK;
    const char *line = reader->text;
    const char *end = reader->text + reader->length;

    for (const char *newline; status == BERTH_OK && (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1)
        status = handle(context, line, (size_t)(newline - line), reader->error);
    reader->length = (size_t)(end - line);
    memmove(reader->text, line, reader->length);
    if (status == BERTH_OK && reader->length > (size_t)MAX_LINE_MIB << 20)
        return berth_error_set(reader->error, BERTH_INVALID, "a line is longer than %d MiB", MAX_LINE_MIB);
    return status;
}

static ssize_t read_chunk(struct reader *reader)
{
    for (;;) {
        ssize_t length = read(STDIN_FILENO, reader->raw + reader->raw_length, CHUNK - reader->raw_length);

        if (length >= 0 || (errno != EAGAIN && errno != EINTR))
            return length;
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    }
}

static berth_status read_all(struct reader *reader, line_handler *handle, void *context)
{
    berth_status status = BERTH_OK;

    for (ssize_t length = 1; length && status == BERTH_OK && fflush(stdout) == 0;) {
        if (!make_room(reader))
            return berth_error_set(reader->error, BERTH_NO_MEMORY, "out of memory");
        length = read_chunk(reader);
        if (length < 0)
            return berth_error_set(reader->error, BERTH_FAILED, "cannot read the input: %s", strerror(errno));
        reader->raw_length += (size_t)length;
        if (!reader->sniffed && reader->raw_length >= 2)
            status = sniff(reader);
        if (status == BERTH_OK && (reader->sniffed || !length))
            status = decode(reader);
        if (status == BERTH_OK)
            status = hand_over_lines(reader, handle, context);
    }
    return status == BERTH_OK && reader->length ? handle(context, reader->text, reader->length, reader->error)
                                                : status;
}

berth_status read_lines(line_handler *handle, void *context, berth_error *error)
{
    struct reader reader = {.error = error};
    berth_status status = read_all(&reader, handle, context);

    if (reader.wide)
        iconv_close(reader.converter);
    free(reader.text);
    return status;
}
