#include "programs/kube/status.h"

#include <string.h>

#include "programs/common/log.h"
#include "util/numbers.h"

static void handle(void *context, const struct http_request *request, struct http_response *response)
{
    const struct status_source *source = context;
    bool asks_ready = strcmp(request->path, "/readyz") == 0;

    response->status = 200;
    response->content_type = "text/plain; version=0.0.4; charset=utf-8";
    if (strcmp(request->path, "/metrics") == 0) {
        source->add_metrics(source->context, &response->body);
    } else if (asks_ready || strcmp(request->path, "/healthz") == 0) {
        const char *why = asks_ready ? source->unready(source->context) : NULL;

        response->status = why ? 503 : 200;
        strbuf_printf(&response->body, "%s\n", why ? why : "ok");
    } else {
        response->status = 404;
        strbuf_add(&response->body, "expected /healthz, /readyz or /metrics\n");
    }
}

berth_status status_start(const char *address, struct status_source *source, struct http_server **server,
                          berth_error *error)
{
    *server = NULL;
    if (!address)
        return BERTH_OK;
    TRY(http_start(&(struct http_options){.address = address}, handle, source, server, error));
    log_line("status at %s", http_address(*server));
    return BERTH_OK;
}
