#include "programs/kube/grpc/transport.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "programs/kube/nri/mux.h"
#include "util/file.h"

/* HTTP/2's window is smaller than a socket's buffer, so a write blocks only if the peer has stopped. */
static bool limit_blocking(int socket)
{
    const struct timeval limit = {.tv_usec = 500000};

    return setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0;
}

static int hand_over(int *descriptor)
{
    int taken = *descriptor;

    *descriptor = -1;
    return taken;
}

int transport_open(const char *path, enum transport_role role)
{
    const char *name = basename(path);
    char parent[PATH_MAX];

    snprintf(parent, sizeof parent, "%.*s.", (int)(name - path), path);
    CLEANUP(closep) int folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    CLEANUP(closep) int opened = folder < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (opened < 0 || !limit_blocking(opened))
        return -1;
    if (snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name) >=
        (int)sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    if (role == TRANSPORT_CONNECT)
        return connect(opened, (struct sockaddr *)&address, sizeof address) == 0 ? hand_over(&opened) : -1;
    unlinkat(folder, name, 0);
    return bind(opened, (struct sockaddr *)&address, sizeof address) == 0 && listen(opened, SOMAXCONN) == 0
               ? hand_over(&opened)
               : -1;
}

int transport_accept(int listener)
{
    CLEANUP(closep) int accepted = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    return accepted >= 0 && limit_blocking(accepted) ? hand_over(&accepted) : -1;
}

bool transport_read(int socket, nghttp2_session *session)
{
    uint8_t buffer[32 * 1024];
    ssize_t length = recv(socket, buffer, sizeof buffer, MSG_DONTWAIT);

    if (length < 0)
        return errno == EAGAIN || errno == EINTR;
    return length > 0 && nghttp2_session_mem_recv(session, buffer, (size_t)length) >= 0;
}

bool transport_write(int socket, nghttp2_session *session)
{
    const uint8_t *bytes;
    ssize_t length;

    while ((length = nghttp2_session_mem_send(session, &bytes)) > 0)
        if (!socket_send_all(socket, bytes, (size_t)length))
            return false;
    return length == 0 && (nghttp2_session_want_read(session) || nghttp2_session_want_write(session));
}

nghttp2_nv transport_header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

size_t transport_drain(struct strbuf *pending, uint8_t *buffer, size_t room)
{
    size_t length = MIN(room, pending->length);

    memcpy(buffer, strbuf_string(pending), length);
    bytes_drop(pending, length);
    return length;
}

void frame_add(struct strbuf *bytes, ProtobufCBinaryData message)
{
    strbuf_append(bytes, "", 1);
    bytes_add_number(bytes, message.len);
    if (message.len)
        strbuf_append(bytes, (const char *)message.data, message.len);
}

enum grpc_code frame_take(struct strbuf *bytes, struct arena *arena, ProtobufCBinaryData *message,
                          berth_error *error)
{
    *message = (ProtobufCBinaryData){0};
    size_t length = bytes->length < FRAME_HEADER ? 0 : bytes_number(bytes->data + 1);

    if (bytes->length && bytes->data[0]) {
        error_write(error, "a message is compressed");
        return GRPC_UNIMPLEMENTED;
    }
    if (length > MAX_FRAME - FRAME_HEADER) {
        error_write(error, "a message is larger than %d MiB", GRPC_MAX_MESSAGE_MIB);
        return GRPC_RESOURCE_EXHAUSTED;
    }
    bool is_whole = bytes->length >= FRAME_HEADER + length;
    uint8_t *copy = is_whole ? arena_copy(arena, bytes->data + FRAME_HEADER, length + 1, 1) : NULL;
    if (bytes->failed || (is_whole && !copy)) {
        error_write(error, "out of memory");
        return GRPC_RESOURCE_EXHAUSTED;
    }
    if (is_whole) {
        *message = (ProtobufCBinaryData){length, copy};
        bytes_drop(bytes, FRAME_HEADER + length);
    }
    return GRPC_OK;
}
