/* As much gRPC as the kubelet and device plugins use: unix sockets, one request a call, no compression. */
#pragma once

#include <kubelet.pb-c.h>

#include "programs/kube/protobuf.h"

enum grpc_code {
    GRPC_OK = 0,
    GRPC_UNKNOWN = 2,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_UNAVAILABLE = 14,
};

/* What the kubelet's own PodResources clients allow. */
enum { GRPC_MAX_MESSAGE_MIB = 16 };

/* ---- Calling ---- */

struct grpc_request {
    const char *socket, *method;
    ProtobufCBinaryData message;
};

/* A call, on a connection of its own. */
struct grpc_stream;

/* GRPC_UNAVAILABLE from here means that the server has not got the request. */
enum grpc_code grpc_open(struct grpc_request request, struct grpc_stream **stream, berth_error *error);

/*
 * The next reply, in `arena`. `deadline` is on the steady clock, and after GRPC_DEADLINE_EXCEEDED the caller
 * may go on waiting. A stream that ends in order gives GRPC_UNAVAILABLE.
 */
enum grpc_code grpc_receive(struct grpc_stream *stream, int64_t deadline, struct arena *arena,
                            ProtobufCBinaryData *reply, berth_error *error);
void grpc_close(struct grpc_stream *stream);
DEFINE_CLEANUP(struct grpc_stream *, grpc_close)

/* A whole call with one reply. */
enum grpc_code grpc_call(struct grpc_request request, int64_t deadline, struct arena *arena,
                         ProtobufCBinaryData *reply, berth_error *error);

/* The same, with the reply unpacked. NULL on failure. */
void *grpc_call_for(const ProtobufCMessageDescriptor *type, struct grpc_request request, int64_t deadline,
                    struct arena *arena, berth_error *error);

/* ---- Serving ---- */

struct grpc_server;
struct grpc_exchange;

/* Runs on a thread of its own for each call. What it returns ends the call, with `error` as the reason. */
typedef enum grpc_code grpc_handler(void *context, struct grpc_exchange *exchange, const char *method,
                                    ProtobufCBinaryData request, berth_error *error);

void grpc_reply(struct grpc_exchange *exchange, ProtobufCBinaryData message);

/* Whether the caller has gone, or the server is stopping. A handler that waits has to ask now and then. */
bool grpc_is_cancelled(struct grpc_exchange *exchange);

/* Replaces any socket at `path`. */
berth_status grpc_server_start(const char *path, grpc_handler *handler, void *context,
                               struct grpc_server **server, berth_error *error);

/* Returns after the last handler, and removes the socket. Accepts NULL. */
void grpc_server_stop(struct grpc_server *server);
