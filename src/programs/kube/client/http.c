#include "programs/kube/client/http.h"

#include <microhttpd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "programs/kube/client/listener.h"
#include "programs/kube/client/mutual_tls.h"
#include "util/numbers.h"

/* kube-scheduler opens a connection for each bind in flight. */
enum { MAX_CONNECTIONS = 4096, OTHER_FILES = 256 };

/* Go drops an idle connection after 90 s. Were the server first, a call could cross its goodbye, and fail. */
enum { IDLE_S = 120 };

/* All bodies together may be this many times the longest. */
enum { BODIES_HELD = 4 };

struct http_server {
    struct MHD_Daemon *daemon;
    struct listener listener;
    struct mutual_tls tls;
    bool has_tls;
    size_t max_body;
    atomic_size_t held;
    http_handler *handle;
    void *context;
};

DEFINE_CLEANUP(struct MHD_Response *, MHD_destroy_response)

struct upload {
    struct strbuf body;
    unsigned refusal; /* an HTTP status, or 0 */
};

static enum MHD_Result respond(struct MHD_Connection *connection, struct http_response *response)
{
    struct strbuf *body = &response->body;
    CLEANUP(MHD_destroy_responsep)
    struct MHD_Response *reply =
        body->failed ? NULL
                     : MHD_create_response_from_buffer(body->length, body->data, MHD_RESPMEM_MUST_FREE);

    if (!reply) {
        strbuf_free(body);
        return MHD_NO;
    }
    if (response->content_type)
        MHD_add_response_header(reply, MHD_HTTP_HEADER_CONTENT_TYPE, response->content_type);
    return MHD_queue_response(connection, response->status, reply);
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why)
{
    struct http_response response = {.status = status, .content_type = "text/plain; charset=utf-8"};

    strbuf_printf(&response.body, "%s\n", why);
    return respond(connection, &response);
}

static enum MHD_Result refuse_body(const struct http_server *server, struct MHD_Connection *connection,
                                   unsigned status)
{
    berth_error why = {"too many large requests at once"};

    if (status == HTTP_TOO_LARGE && server->max_body)
        error_write(&why, "the request is larger than %zu MiB", server->max_body >> 20);
    else if (status == HTTP_TOO_LARGE)
        error_write(&why, "expected a request without a body");
    return refuse(connection, status, why.message);
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* Before any of the body is read, and for each request, since a connection can outlive its certificate. */
static enum MHD_Result begin_request(const struct http_server *server, struct MHD_Connection *connection,
                                     void **state)
{
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);

    if (server->has_tls) {
        const union MHD_ConnectionInfo *info =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
        const char *rejection = mutual_tls_rejection(&server->tls, info ? info->tls_session : NULL);

        if (rejection)
            return refuse(connection, MHD_HTTP_FORBIDDEN, rejection);
    }
    if (length && strtoull(length, NULL, 10) > server->max_body)
        return refuse_body(server, connection, HTTP_TOO_LARGE);
    *state = calloc(1, sizeof(struct upload));
    return *state ? MHD_YES : MHD_NO;
}

static void drop_body(struct http_server *server, struct upload *upload)
{
    server->held -= upload->body.length;
    strbuf_free(&upload->body);
}

/* libmicrohttpd cannot answer in the middle of a body, so the rest of a refused one is read and dropped. */
static void receive_chunk(struct http_server *server, struct upload *upload, const char *bytes, size_t length)
{
    if (upload->refusal)
        return;
    if (upload->body.length + length > server->max_body) {
        upload->refusal = HTTP_TOO_LARGE;
    } else {
        strbuf_append(&upload->body, bytes, length);
        if (upload->body.failed || atomic_fetch_add(&server->held, length) > BODIES_HELD * server->max_body)
            upload->refusal = MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    if (upload->refusal)
        drop_body(server, upload);
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *bytes, size_t *length,
                             void **state)
{
    struct http_server *server = context;
    struct upload *upload = *state;
    struct http_response response = {.status = MHD_HTTP_INTERNAL_SERVER_ERROR};

    (void)version;
    if (!upload)
        return begin_request(server, connection, state);
    if (*length) {
        receive_chunk(server, upload, bytes, *length);
        *length = 0;
        return MHD_YES;
    }
    if (upload->refusal)
        return refuse_body(server, connection, upload->refusal);
    const struct http_request request = {method, path, header(connection, MHD_HTTP_HEADER_CONTENT_TYPE),
                                         upload->body.data, upload->body.length};
    server->handle(server->context, &request, &response);
    return respond(connection, &response);
}

static void end_request(void *server, struct MHD_Connection *connection, void **state,
                        enum MHD_RequestTerminationCode how)
{
    (void)connection, (void)how;
    if (*state)
        drop_body(server, *state);
    free(*state);
    *state = NULL;
}

/* The usual soft limit of 1024 files is only there for programs that use select(). */
static unsigned raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return MAX_CONNECTIONS;
    files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, (rlim_t)2 * MAX_CONNECTIONS + OTHER_FILES));
    setrlimit(RLIMIT_NOFILE, &files);
    return (unsigned)MIN(MAX_CONNECTIONS, files.rlim_cur / 2);
}

static berth_status start_daemon(struct http_server *server, berth_error *error)
{
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    struct MHD_OptionItem secure[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, server->tls.certificate.data},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, server->tls.key.data},
        {MHD_OPTION_HTTPS_MEM_TRUST, 0, server->tls.client_ca.data},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (char *)"NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"},
        {MHD_OPTION_END, 0, NULL},
    };
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, server->listener.socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, raise_file_limit(), NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_S, NULL},
        {server->has_tls ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, secure},
        {MHD_OPTION_END, 0, NULL},
    };

    server->daemon = MHD_start_daemon(flags | (server->has_tls ? MHD_USE_TLS : 0), 0, NULL, NULL, serve,
                                      server, MHD_OPTION_NOTIFY_COMPLETED, end_request, server,
                                      MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    return server->daemon ? BERTH_OK
                          : fail(error, BERTH_FAILED, "cannot serve at %s", server->listener.address);
}

berth_status http_start(const struct http_options *options, http_handler *handle, void *context,
                        struct http_server **server, berth_error *error)
{
    CLEANUP(http_stopp) struct http_server *made = malloc(sizeof *made);

    *server = NULL;
    if (!made)
        return fail_memory(error);
    *made = (struct http_server){.has_tls = options->certificate || options->key || options->client_ca,
                                 .max_body = options->max_body,
                                 .handle = handle,
                                 .context = context};
    if (made->has_tls)
        TRY(mutual_tls_read(options, &made->tls, error));
    TRY(listener_open(options->address, options->needs_auth && !made->has_tls, &made->listener, error));
    TRY(start_daemon(made, error));
    *server = TAKE(made);
    return BERTH_OK;
}

const char *http_address(const struct http_server *server)
{
    return server->listener.address;
}

void http_stop(struct http_server *server)
{
    if (!server)
        return;
    /* This closes the listening socket too. */
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    mutual_tls_free(&server->tls);
    free(server);
}
