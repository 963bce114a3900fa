/* The HTTP server for /healthz, /readyz and /metrics. */
#pragma once

#include "programs/kube/client/http.h"
#include "util/prometheus.h"

/* Both are called from the server's threads. */
struct status_source {
    const char *(*unready)(void *context); /* why it is not ready, or NULL */
    void (*add_metrics)(void *context, struct strbuf *text);
    void *context;
};

/* With no `address` there is no server, and `server` is NULL. `source` has to outlive it. */
berth_status status_start(const char *address, struct status_source *source, struct http_server **server,
                          berth_error *error);
