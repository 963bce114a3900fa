/* An HTTP server that hands whole requests to one function. */
#pragma once

#include "util/cleanup.h"
#include "util/strbuf.h"

/* The versions of libmicrohttpd differ in their name for it. */
enum { HTTP_TOO_LARGE = 413 };

struct http_request {
    const char *method, *path;
    const char *content_type; /* may be NULL */
    char *body;               /* the handler may change it; NULL if it is empty */
    size_t length;
};

struct http_response {
    unsigned status;
    const char *content_type; /* a constant */
    struct strbuf body;       /* the server frees it */
};

/* Many run at once, each on a thread of its own, and may block. */
typedef void http_handler(void *context, const struct http_request *request, struct http_response *response);

struct http_options {
    const char *address; /* IPV4:PORT or [IPV6]:PORT. Port 0 takes a free one */
    size_t max_body;     /* a longer one gets 413 */
    /*
     * Files, all or none. With them only a client whose certificate the CA has signed, for the common name
     * `client_name`, reaches the handler.
     */
    const char *certificate, *key, *client_ca, *client_name;
    bool needs_auth; /* refuses to start unless it is on loopback or has those files */
};

struct http_server;

berth_status http_start(const struct http_options *options, http_handler *handle, void *context,
                        struct http_server **server, berth_error *error);

/* As in the options, with the real port. */
const char *http_address(const struct http_server *server);

/* Waits for the handlers that run. Accepts NULL. */
void http_stop(struct http_server *server);
DEFINE_CLEANUP(struct http_server *, http_stop)
