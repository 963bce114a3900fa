#include "programs/kube/nri/ttrpc.h"

enum { HEADER = 10, MAX_BODY_MIB = 4 };
enum message_type { REQUEST = 1, RESPONSE = 2 };

/* Two bytes on the wire can become a struct, so the length of a message does not bound its memory. */
enum { MAX_DECODED_MIB = 64 };

struct budget {
    struct arena *arena;
    size_t left;
    bool spent;
};

static void *allocate(void *context, size_t size)
{
    struct budget *budget = context;

    budget->spent |= size > budget->left;
    if (budget->spent)
        return NULL;
    budget->left -= size;
    return arena_alloc(budget->arena, size, 1);
}

static void free_nothing(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void *ttrpc_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                   berth_error *error)
{
    struct budget budget = {.arena = arena, .left = (size_t)MAX_DECODED_MIB << 20};
    ProtobufCAllocator allocator = {allocate, free_nothing, &budget};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);

    if (message)
        return message;
    if (budget.spent)
        error_write(error, "the container runtime sent a message of more than %d MiB once decoded",
                    MAX_DECODED_MIB);
    else
        error_write(error, "%s", arena->failed ? "out of memory" : TTRPC_MALFORMED);
    return NULL;
}

static ProtobufCBinaryData pack(struct arena *arena, const ProtobufCMessage *message)
{
    uint8_t *data = message ? arena_alloc(arena, protobuf_c_message_get_packed_size(message), 1) : NULL;

    return (ProtobufCBinaryData){.len = data ? protobuf_c_message_pack(message, data) : 0, .data = data};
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
    ProtobufCBinaryData body = pack(arena, message);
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
    request.payload = pack(arena, payload);
    return send_message(mux, arena, REQUEST, 1, &request.base, error);
}

berth_status ttrpc_reply(struct mux *mux, struct arena *arena, uint32_t id, const ProtobufCMessage *payload,
                         berth_error *error)
{
    Wire__Response response = WIRE__RESPONSE__INIT;

    response.payload = pack(arena, payload);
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
