#include "programs/kube/nri/ttrpc.h"

#include "programs/kube/protobuf.h"

enum { HEADER = 10, MAX_BODY_MIB = 4 };
enum message_type { REQUEST = 1, RESPONSE = 2 };

void *ttrpc_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                   berth_error *error)
{
    return protobuf_unpack(arena, type, bytes, "the container runtime", error);
}

berth_status ttrpc_take(struct mux *mux, enum mux_channel channel, struct arena *arena,
                        struct ttrpc_message *message, berth_error *error)
{
    struct strbuf *stream = &mux->stream[channel];

    *message = (struct ttrpc_message){0};
    if (stream->length < HEADER)
        return BERTH_OK;
    ProtobufCBinaryData body = {.len = bytes_number(stream->data), .data = (uint8_t *)stream->data + HEADER};
    if (body.len > (size_t)MAX_BODY_MIB << 20)
        return fail(error, BERTH_FAILED,
                    "the container runtime sent a message of %zu bytes; the limit is %d MiB", body.len,
                    MAX_BODY_MIB);
    if (stream->length - HEADER < body.len)
        return BERTH_OK;

    message->id = bytes_number(stream->data + 4);
    if (stream->data[8] != (channel == MUX_PLUGIN ? REQUEST : RESPONSE))
        return fail(error, BERTH_FAILED, TTRPC_MALFORMED);
    if (channel == MUX_PLUGIN)
        message->request = ttrpc_unpack(arena, &wire__request__descriptor, body, error);
    else
        message->response = ttrpc_unpack(arena, &wire__response__descriptor, body, error);
    bytes_drop(stream, HEADER + body.len);
    return message->request || message->response ? BERTH_OK : BERTH_FAILED;
}

static berth_status send_message(struct mux *mux, struct arena *arena, enum message_type type, uint32_t id,
                                 const ProtobufCMessage *message, berth_error *error)
{
    ProtobufCBinaryData body = protobuf_pack(arena, message);
    const char type_and_flags[] = {(char)type, 0};
    CLEANUP(strbuf_free) struct strbuf bytes = {0};

    if (arena->failed)
        return fail_memory(error);
    bytes_add_number(&bytes, body.len);
    bytes_add_number(&bytes, id);
    strbuf_append(&bytes, type_and_flags, sizeof type_and_flags);
    if (body.data)
        strbuf_append(&bytes, (const char *)body.data, body.len);
    return mux_send(mux, type == REQUEST ? MUX_RUNTIME : MUX_PLUGIN, &bytes, error);
}

berth_status ttrpc_call(struct mux *mux, struct arena *arena, const char *service, const char *method,
                        const ProtobufCMessage *payload, berth_error *error)
{
    Wire__Request request = WIRE__REQUEST__INIT;

    request.service = (char *)service;
    request.method = (char *)method;
    request.payload = protobuf_pack(arena, payload);
    return send_message(mux, arena, REQUEST, 1, &request.base, error);
}

berth_status ttrpc_reply(struct mux *mux, struct arena *arena, uint32_t id, const ProtobufCMessage *payload,
                         berth_error *error)
{
    Wire__Response response = WIRE__RESPONSE__INIT;

    response.payload = protobuf_pack(arena, payload);
    return send_message(mux, arena, RESPONSE, id, &response.base, error);
}

berth_status ttrpc_refuse(struct mux *mux, struct arena *arena, uint32_t id, enum ttrpc_code code,
                          const char *reason, berth_error *error)
{
    Wire__Response response = WIRE__RESPONSE__INIT;
    Wire__Status status = WIRE__STATUS__INIT;

    status.code = (int32_t)code;
    status.text = (char *)reason;
    response.status = &status;
    return send_message(mux, arena, RESPONSE, id, &response.base, error);
}
