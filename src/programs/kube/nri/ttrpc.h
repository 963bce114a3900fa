/* Calls and their replies, on the streams of a mux. */
#pragma once

#include <messages.pb-c.h>

#include "programs/kube/nri/mux.h"
#include "util/arena.h"

#define TTRPC_MALFORMED "the container runtime sent a malformed message"

/* gRPC's numbers. */
enum ttrpc_code { TTRPC_OK = 0, TTRPC_UNKNOWN = 2, TTRPC_UNIMPLEMENTED = 12 };

/* It has a request on the plugin's channel, and a response on the runtime's. */
struct ttrpc_message {
    uint32_t id;
    const Wire__Request *request;
    const Wire__Response *response;
};

/* Takes the next message from a stream. It has neither part if none has arrived in full. */
berth_status ttrpc_take(struct mux *mux, enum mux_channel channel, struct arena *arena,
                        struct ttrpc_message *message, berth_error *error);

/* The first and only call on a connection. */
berth_status ttrpc_call(struct mux *mux, struct arena *arena, const char *service, const char *method,
                        const ProtobufCMessage *payload, berth_error *error);

/* A NULL `payload` is an empty one. */
berth_status ttrpc_reply(struct mux *mux, struct arena *arena, uint32_t id, const ProtobufCMessage *payload,
                         berth_error *error);
berth_status ttrpc_refuse(struct mux *mux, struct arena *arena, uint32_t id, enum ttrpc_code code,
                          const char *reason, berth_error *error);

/* NULL, with the reason, if the bytes are malformed or would take too much memory. */
void *ttrpc_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                   berth_error *error);
