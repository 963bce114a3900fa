#include "programs/kube/protobuf.h"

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

void *protobuf_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                      const char *sender, berth_error *error)
{
    struct budget budget = {.arena = arena, .left = (size_t)MAX_DECODED_MIB << 20};
    ProtobufCAllocator allocator = {allocate, free_nothing, &budget};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);

    if (message)
        return message;
    if (budget.spent)
        error_write(error, "%s sent a message of more than %d MiB once decoded", sender, MAX_DECODED_MIB);
    else if (arena->failed)
        error_write(error, "out of memory");
    else
        error_write(error, "%s sent a malformed message", sender);
    return NULL;
}

ProtobufCBinaryData protobuf_pack(struct arena *arena, const ProtobufCMessage *message)
{
    uint8_t *data = message ? arena_alloc(arena, protobuf_c_message_get_packed_size(message), 1) : NULL;

    return (ProtobufCBinaryData){.len = data ? protobuf_c_message_pack(message, data) : 0, .data = data};
}
