/*
 * One thread reads all connections, and starts a thread for each call. One lock covers the server and its
 * sessions, and whoever adds to a session also writes it out. An exchange lives until its stream has closed
 * and its handler has returned.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "programs/kube/grpc/transport.h"
#include "util/word.h"

enum { MAX_CONNECTIONS = 16, MAX_EXCHANGES = 64 };

struct connection {
    struct grpc_server *server;
    int socket; /* -1 if this one is not in use */
    nghttp2_session *session;
};

struct grpc_exchange {
    struct grpc_server *server;    /* NULL if this one is not in use */
    struct connection *connection; /* NULL once the stream has closed */
    int32_t id;
    char method[128];
    struct strbuf received, unsent;
    bool is_running, is_done;
    enum grpc_code code;
    berth_error reason;
};

struct grpc_server {
    pthread_mutex_t lock;
    pthread_cond_t handler_ended;
    pthread_t reader;
    char *path;
    int listener, stop;
    grpc_handler *handle;
    void *context;
    int running;
    struct connection connections[MAX_CONNECTIONS];
    struct grpc_exchange exchanges[MAX_EXCHANGES];
};

static void free_if_unused(struct grpc_exchange *exchange)
{
    if (exchange->connection || exchange->is_running)
        return;
    strbuf_free(&exchange->received);
    strbuf_free(&exchange->unsent);
    *exchange = (struct grpc_exchange){0};
}

/* ---- Answering ---- */

static ssize_t give_replies(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    struct grpc_exchange *exchange = source->ptr;

    (void)context;
    if (exchange->unsent.failed)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (exchange->unsent.length)
        return (ssize_t)transport_drain(&exchange->unsent, buffer, room);
    if (!exchange->is_done)
        return NGHTTP2_ERR_DEFERRED;
    const struct number_text code = number_text(exchange->code);
    const nghttp2_nv trailers[] = {transport_header("grpc-status", code.text),
                                   transport_header("grpc-message", exchange->reason.message)};
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(session, id, trailers, exchange->code == GRPC_OK ? 1 : 2) == 0
               ? 0
               : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Only the reader closes a connection, and it notices the shutdown. */
static void send_news(const struct grpc_exchange *exchange)
{
    const struct connection *connection = exchange->connection;

    if (!connection)
        return;
    nghttp2_session_resume_data(connection->session, exchange->id);
    if (!transport_write(connection->socket, connection->session))
        shutdown(connection->socket, SHUT_RDWR);
}

void grpc_reply(struct grpc_exchange *exchange, ProtobufCBinaryData message)
{
    pthread_mutex_lock(&exchange->server->lock);
    exchange->unsent.failed |= exchange->unsent.length > MAX_FRAME;
    frame_add(&exchange->unsent, message);
    send_news(exchange);
    pthread_mutex_unlock(&exchange->server->lock);
}

bool grpc_is_cancelled(struct grpc_exchange *exchange)
{
    pthread_mutex_lock(&exchange->server->lock);
    bool cancelled = !exchange->connection;
    pthread_mutex_unlock(&exchange->server->lock);
    return cancelled;
}

static enum grpc_code handle(struct grpc_exchange *exchange, berth_error *error)
{
    const struct grpc_server *server = exchange->server;
    CLEANUP(arena_free) struct arena arena = {0};
    ProtobufCBinaryData request;
    enum grpc_code code = frame_take(&exchange->received, &arena, &request, error);

    if (code != GRPC_OK)
        return code;
    error_write(error, "expected a request");
    return request.data ? server->handle(server->context, exchange, exchange->method, request, error)
                        : GRPC_INVALID_ARGUMENT;
}

static void *run_handler(void *context)
{
    struct grpc_exchange *exchange = context;
    struct grpc_server *server = exchange->server;
    berth_error reason;
    enum grpc_code code = handle(exchange, &reason);

    pthread_mutex_lock(&server->lock);
    exchange->code = code;
    exchange->reason = reason;
    exchange->is_done = true;
    send_news(exchange);
    exchange->is_running = false;
    free_if_unused(exchange);
    server->running--;
    pthread_cond_signal(&server->handler_ended);
    pthread_mutex_unlock(&server->lock);
    return NULL;
}

/* ---- What nghttp2 reports ---- */

static int begin_exchange(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct connection *connection = context;
    struct grpc_exchange *exchanges = connection->server->exchanges;

    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    for (struct grpc_exchange *exchange = exchanges; exchange < exchanges + MAX_EXCHANGES; exchange++) {
        if (exchange->server)
            continue;
        *exchange = (struct grpc_exchange){
            .server = connection->server, .connection = connection, .id = frame->hd.stream_id};
        return nghttp2_session_set_stream_user_data(session, exchange->id, exchange);
    }
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int take_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                       size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                       void *context)
{
    struct grpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);

    (void)name_length, (void)flags, (void)context;
    if (exchange && strcmp((const char *)name, ":path") == 0 && value_length < sizeof exchange->method)
        memcpy(exchange->method, value, value_length + 1);
    return 0;
}

/* Of too long a message, the start is enough to refuse it. */
static int take_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *bytes, size_t length,
                     void *context)
{
    struct grpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, id);

    (void)flags, (void)context;
    if (exchange && exchange->received.length < MAX_FRAME)
        strbuf_append(&exchange->received, (const char *)bytes, length);
    return 0;
}

static int start_if_complete(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct grpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const nghttp2_nv headers[] = {transport_header(":status", "200"),
                                  transport_header("content-type", "application/grpc")};
    pthread_t thread;

    (void)context;
    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) ||
        !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    if (nghttp2_submit_response(session, exchange->id, headers, LENGTH(headers),
                                &(nghttp2_data_provider){{.ptr = exchange}, give_replies}) != 0 ||
        pthread_create(&thread, NULL, run_handler, exchange) != 0)
        return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, exchange->id, NGHTTP2_REFUSED_STREAM);
    pthread_detach(thread);
    exchange->is_running = true;
    exchange->server->running++;
    return 0;
}

static int end_exchange(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct grpc_exchange *exchange = nghttp2_session_get_stream_user_data(session, id);

    (void)code, (void)context;
    if (exchange) {
        exchange->connection = NULL;
        free_if_unused(exchange);
    }
    return 0;
}

/* ---- Connections ---- */

static void disconnect(struct connection *connection)
{
    struct grpc_exchange *exchanges = connection->server->exchanges;

    nghttp2_session_del(TAKE(connection->session));
    closep(&connection->socket);
    connection->socket = -1;
    for (struct grpc_exchange *exchange = exchanges; exchange < exchanges + MAX_EXCHANGES; exchange++) {
        if (exchange->connection != connection)
            continue;
        exchange->connection = NULL;
        free_if_unused(exchange);
    }
}

static bool start_session(struct connection *connection)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    int result = -1;

    if (nghttp2_option_new(&options) != 0)
        return false;
    /* gRPC's clients give a socket's path as the authority, which HTTP does not allow. */
    nghttp2_option_set_no_http_messaging(options, 1);
    if (nghttp2_session_callbacks_new(&callbacks) == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, begin_exchange);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, take_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, take_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, start_if_complete);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, end_exchange);
        result = nghttp2_session_server_new2(&connection->session, callbacks, connection, options);
        nghttp2_session_callbacks_del(callbacks);
    }
    nghttp2_option_del(options);
    return result == 0 && nghttp2_submit_settings(connection->session, NGHTTP2_FLAG_NONE, NULL, 0) == 0 &&
           transport_write(connection->socket, connection->session);
}

static void accept_connection(struct grpc_server *server)
{
    int socket = transport_accept(server->listener);
    struct connection *connection = server->connections;

    while (connection < server->connections + MAX_CONNECTIONS && connection->socket >= 0)
        connection++;
    if (socket < 0 || connection == server->connections + MAX_CONNECTIONS) {
        closep(&socket);
        return;
    }
    connection->socket = socket;
    if (!start_session(connection))
        disconnect(connection);
}

static void *read_connections(void *context)
{
    enum { LISTENER = MAX_CONNECTIONS, STOP, SOURCES };
    struct grpc_server *server = context;
    struct pollfd sources[SOURCES] = {
        [LISTENER] = {server->listener, POLLIN, 0}, [STOP] = {server->stop, POLLIN, 0}};

    while (!sources[STOP].revents) {
        for (int i = 0; i < MAX_CONNECTIONS; i++)
            sources[i] = (struct pollfd){server->connections[i].socket, POLLIN, 0};
        poll(sources, SOURCES, -1);
        pthread_mutex_lock(&server->lock);
        for (int i = 0; i < MAX_CONNECTIONS; i++) {
            struct connection *connection = &server->connections[i];

            if (sources[STOP].revents ||
                (sources[i].revents && !(transport_read(connection->socket, connection->session) &&
                                         transport_write(connection->socket, connection->session))))
                disconnect(connection);
        }
        if (sources[LISTENER].revents && !sources[STOP].revents)
            accept_connection(server);
        pthread_mutex_unlock(&server->lock);
    }
    return NULL;
}

static void server_free(struct grpc_server *server)
{
    if (!server)
        return;
    if (server->listener >= 0)
        unlink(server->path);
    closep(&server->listener);
    closep(&server->stop);
    free(server->path);
    free(server);
}

DEFINE_CLEANUP(struct grpc_server *, server_free)

berth_status grpc_server_start(const char *path, grpc_handler *handler, void *context,
                               struct grpc_server **server, berth_error *error)
{
    CLEANUP(server_freep) struct grpc_server *made = calloc(1, sizeof *made);

    *server = NULL;
    if (!made)
        return fail_memory(error);
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->handler_ended, NULL);
    made->handle = handler;
    made->context = context;
    for (int i = 0; i < MAX_CONNECTIONS; i++)
        made->connections[i] = (struct connection){made, -1, NULL};
    made->path = strdup(path);
    made->stop = eventfd(0, EFD_CLOEXEC);
    made->listener = made->path && made->stop >= 0 ? transport_open(path, TRANSPORT_LISTEN) : -1;
    if (made->listener < 0 || (errno = pthread_create(&made->reader, NULL, read_connections, made)))
        return fail_errno(error, BERTH_FAILED, "cannot serve at %s", path);
    *server = TAKE(made);
    return BERTH_OK;
}

void grpc_server_stop(struct grpc_server *server)
{
    if (!server)
        return;
    eventfd_write(server->stop, 1);
    pthread_join(server->reader, NULL);
    pthread_mutex_lock(&server->lock);
    while (server->running)
        pthread_cond_wait(&server->handler_ended, &server->lock);
    pthread_mutex_unlock(&server->lock);
    server_free(server);
}
