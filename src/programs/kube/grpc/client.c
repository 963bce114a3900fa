#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "programs/kube/grpc/transport.h"
#include "util/duration.h"
#include "util/range.h"

struct grpc_stream {
    int socket;
    nghttp2_session *session;
    struct strbuf unsent, received;
    bool has_ended;
    enum grpc_code code; /* the server's, or GRPC_UNAVAILABLE until it has sent one */
    berth_error reason;
};

static ssize_t give_request(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct grpc_stream *stream = context;
    size_t length = transport_drain(&stream->unsent, buffer, room);

    (void)session, (void)id, (void)source;
    *flags |= stream->unsent.length ? 0 : NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)length;
}

static int take_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                     void *context)
{
    (void)session, (void)flags, (void)id;
    strbuf_append(&((struct grpc_stream *)context)->received, (const char *)bytes, length);
    return 0;
}

/* nghttp2 ends both with a zero byte. */
static int take_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                       size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                       void *context)
{
    enum { LAST_CODE = 16 };
    struct grpc_stream *stream = context;
    int64_t code;

    (void)session, (void)frame, (void)name_length, (void)value_length, (void)flags;
    if (strcmp((const char *)name, "grpc-message") == 0)
        error_write(&stream->reason, "%s", (const char *)value);
    if (strcmp((const char *)name, "grpc-status") == 0)
        stream->code = scan_whole((const char *)value, number_scan, &code) && code <= LAST_CODE
                           ? (enum grpc_code)code
                           : GRPC_UNKNOWN;
    return 0;
}

static int note_end(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)session, (void)id, (void)code;
    ((struct grpc_stream *)context)->has_ended = true;
    return 0;
}

static bool submit(struct grpc_stream *stream, const char *method)
{
    const nghttp2_nv headers[] = {
        transport_header(":method", "POST"), transport_header(":scheme", "http"),
        transport_header(":path", method),   transport_header(":authority", "localhost"),
        transport_header("te", "trailers"),  transport_header("content-type", "application/grpc"),
    };
    nghttp2_session_callbacks *callbacks;

    if (stream->unsent.failed || nghttp2_session_callbacks_new(&callbacks) != 0)
        return false;
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, take_header);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, note_end);
    int result = nghttp2_session_client_new(&stream->session, callbacks, stream);
    nghttp2_session_callbacks_del(callbacks);
    return result == 0 && nghttp2_submit_settings(stream->session, NGHTTP2_FLAG_NONE, NULL, 0) == 0 &&
           nghttp2_submit_request(stream->session, NULL, headers, LENGTH(headers),
                                  &(nghttp2_data_provider){.read_callback = give_request}, NULL) > 0;
}

enum grpc_code grpc_open(struct grpc_request request, struct grpc_stream **stream, berth_error *error)
{
    int socket = transport_open(request.socket, TRANSPORT_CONNECT);

    *stream = NULL;
    if (socket < 0) {
        error_write(error, "cannot connect to %s: %s", request.socket, strerror(errno));
        return GRPC_UNAVAILABLE;
    }
    error_write(error, "out of memory");
    if (!(*stream = malloc(sizeof **stream))) {
        close(socket);
        return GRPC_RESOURCE_EXHAUSTED;
    }
    **stream = (struct grpc_stream){.socket = socket, .code = GRPC_UNAVAILABLE};
    error_write(&(*stream)->reason, "%s has ended the call", request.socket);
    frame_add(&(*stream)->unsent, request.message);
    if (submit(*stream, request.method))
        return GRPC_OK;
    grpc_close(TAKE(*stream));
    return GRPC_RESOURCE_EXHAUSTED;
}

enum grpc_code grpc_receive(struct grpc_stream *stream, int64_t deadline, struct arena *arena,
                            ProtobufCBinaryData *reply, berth_error *error)
{
    for (;;) {
        enum grpc_code code = frame_take(&stream->received, arena, reply, error);

        if (code != GRPC_OK || reply->data)
            return code;
        if (stream->has_ended || !transport_write(stream->socket, stream->session)) {
            error_write(error, "%s", stream->reason.message);
            /* A deadline of the server's own is no reason to go on waiting. */
            if (stream->code == GRPC_DEADLINE_EXCEEDED)
                return GRPC_UNKNOWN;
            return stream->code == GRPC_OK ? GRPC_UNAVAILABLE : stream->code;
        }
        int64_t left = deadline - milliseconds_steady();
        if (left <= 0) {
            error_write(error, "there was no answer in time");
            return GRPC_DEADLINE_EXCEEDED;
        }
        poll(&(struct pollfd){.fd = stream->socket, .events = POLLIN}, 1, (int)left);
        if (!transport_read(stream->socket, stream->session))
            stream->has_ended = true;
    }
}

void grpc_close(struct grpc_stream *stream)
{
    if (!stream)
        return;
    nghttp2_session_del(stream->session);
    closep(&stream->socket);
    strbuf_free(&stream->unsent);
    strbuf_free(&stream->received);
    free(stream);
}

enum grpc_code grpc_call(struct grpc_request request, int64_t deadline, struct arena *arena,
                         ProtobufCBinaryData *reply, berth_error *error)
{
    CLEANUP(grpc_closep) struct grpc_stream *stream = NULL;
    enum grpc_code code = grpc_open(request, &stream, error);

    return code == GRPC_OK ? grpc_receive(stream, deadline, arena, reply, error) : code;
}

void *grpc_call_for(const ProtobufCMessageDescriptor *type, struct grpc_request request, int64_t deadline,
                    struct arena *arena, berth_error *error)
{
    ProtobufCBinaryData reply;

    return grpc_call(request, deadline, arena, &reply, error) == GRPC_OK
               ? protobuf_unpack(arena, type, reply, request.socket, error)
               : NULL;
}
