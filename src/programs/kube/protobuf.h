/* Protocol buffers in an arena. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "util/arena.h"
#include "util/error.h"

/* NULL, with the reason, if the bytes are malformed or would take too much memory. The reason names `sender`.
 */
void *protobuf_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                      const char *sender, berth_error *error);

/* A NULL `message` is an empty one. A failure shows in the arena. */
ProtobufCBinaryData protobuf_pack(struct arena *arena, const ProtobufCMessage *message);
