/* What the client and the server share: the socket under nghttp2, and the framing of messages. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "programs/kube/grpc/grpc.h"
#include "util/numbers.h"
#include "util/strbuf.h"

enum transport_role { TRANSPORT_CONNECT, TRANSPORT_LISTEN };

/* -1, with errno, on failure. Only the last part of the path has to fit into a socket's address. */
int transport_open(const char *path, enum transport_role role);

/* The same for the next connection to a listening socket. */
int transport_accept(int listener);

/* Each is false once the connection is of no more use. The first reads only what has arrived. */
bool transport_read(int socket, nghttp2_session *session);
bool transport_write(int socket, nghttp2_session *session);

nghttp2_nv transport_header(const char *name, const char *value);

/* Moves up to `room` bytes out of `pending`, and returns how many. */
size_t transport_drain(struct strbuf *pending, uint8_t *buffer, size_t room);

void frame_add(struct strbuf *bytes, ProtobufCBinaryData message);

/* Moves the first message into `arena`. Its `data` is NULL if it has not arrived in full. */
enum grpc_code frame_take(struct strbuf *bytes, struct arena *arena, ProtobufCBinaryData *message,
                          berth_error *error);

enum { FRAME_HEADER = 5, MAX_FRAME = FRAME_HEADER + (GRPC_MAX_MESSAGE_MIB << 20) };
