#include "programs/kube/nri/mux.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/duration.h"
#include "util/numbers.h"

enum {
    HEADER = 8,
    MAX_RECEIVED = (4 << 20) + 10,
    MAX_SENT = 4096, /* the runtime hangs up on a frame that its read buffer cannot hold */
    SEND_MS = 2000,  /* by then it has given up on the call */
};

uint32_t bytes_number(const char *bytes)
{
    uint32_t number;

    memcpy(&number, bytes, sizeof number);
    return ntohl(number);
}

void bytes_add_number(struct strbuf *bytes, size_t number)
{
    uint32_t ordered = htonl((uint32_t)number);

    strbuf_append(bytes, (const char *)&ordered, sizeof ordered);
}

void bytes_drop(struct strbuf *bytes, size_t count)
{
    if (!count)
        return;
    bytes->length -= count;
    memmove(bytes->data, bytes->data + count, bytes->length + 1);
}

berth_status mux_open(struct mux *mux, const char *path, berth_error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (strlen(path) >= sizeof address.sun_path)
        return fail(error, BERTH_INVALID, "%s is too long for the path of a socket", path);
    memcpy(address.sun_path, path, strlen(path));
    mux->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (mux->socket < 0 || connect(mux->socket, (struct sockaddr *)&address, sizeof address) != 0)
        return fail_errno(error, BERTH_FAILED, "cannot reach the container runtime at %s", path);
    return BERTH_OK;
}

void mux_close(struct mux *mux)
{
    if (mux->socket >= 0)
        close(mux->socket);
    mux->socket = -1;
    strbuf_free(&mux->frames);
    for (int channel = 0; channel < MUX_CHANNELS; channel++)
        strbuf_free(&mux->stream[channel]);
}

static berth_status demultiplex(struct mux *mux, berth_error *error)
{
    size_t done = 0;

    while (mux->frames.length - done >= HEADER) {
        const char *frame = mux->frames.data + done;
        uint32_t number = bytes_number(frame);
        uint32_t length = bytes_number(frame + 4);

        if (length > MAX_RECEIVED)
            return fail(error, BERTH_FAILED,
                        "the container runtime sent a frame of %u bytes; the limit is %d", length,
                        MAX_RECEIVED);
        if (mux->frames.length - done - HEADER < length)
            break;
        if (number >= 1 && number <= MUX_CHANNELS) {
            strbuf_append(&mux->stream[number - 1], frame + HEADER, length);
            if (mux->stream[number - 1].failed)
                return fail_memory(error);
        }
        done += HEADER + length;
    }
    bytes_drop(&mux->frames, done);
    return BERTH_OK;
}

berth_status mux_receive(struct mux *mux, bool *received, berth_error *error)
{
    char buffer[65536];
    ssize_t length = recv(mux->socket, buffer, sizeof buffer, 0);

    *received = length > 0;
    if (length == 0)
        return fail(error, BERTH_FAILED, "the container runtime closed the connection");
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return BERTH_OK;
    if (length < 0)
        return fail_errno(error, BERTH_FAILED, "cannot read from the container runtime");
    strbuf_append(&mux->frames, buffer, (size_t)length);
    return mux->frames.failed ? fail_memory(error) : demultiplex(mux, error);
}

static berth_status send_with_timeout(int socket, const struct strbuf *bytes, berth_error *error)
{
    int64_t deadline = milliseconds_steady() + SEND_MS;

    for (size_t done = 0; done < bytes->length;) {
        struct pollfd writable = {.fd = socket, .events = POLLOUT};
        ssize_t sent = send(socket, bytes->data + done, bytes->length - done, MSG_NOSIGNAL);

        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            return fail_errno(error, BERTH_FAILED, "cannot write to the container runtime");
        else if (poll(&writable, 1, (int)MAX(deadline - milliseconds_steady(), 0)) == 0)
            return fail(error, BERTH_FAILED, "the container runtime does not read its replies");
    }
    return BERTH_OK;
}

berth_status mux_send(struct mux *mux, enum mux_channel channel, const struct strbuf *bytes,
                      berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf frames = {0};

    for (size_t done = 0; done < bytes->length; done += MAX_SENT) {
        size_t length = MIN(bytes->length - done, MAX_SENT);

        bytes_add_number(&frames, channel + 1);
        bytes_add_number(&frames, length);
        strbuf_append(&frames, bytes->data + done, length);
    }
    return bytes->failed || frames.failed ? fail_memory(error)
                                          : send_with_timeout(mux->socket, &frames, error);
}
