/* One request to the API server and its reply: what calls and watches share. */
#pragma once

#include <curl/curl.h>

#include "programs/kube/client/api.h"
#include "programs/kube/client/credentials.h"

enum { HTTP_OK = 200, HTTP_UNAUTHORIZED = 401, HTTP_GONE = 410 };

struct exchange {
    const char *path; /* with its query */
    const char *accept;
    const char *content_type; /* NULL without a body */
    int64_t timeout_ms;
    size_t max_reply;

    /* What came of it. */
    struct strbuf reply;
    bool too_long;
    int sendings; /* libcurl sends again by itself if a kept connection dies */
    int64_t retry_after_ms;

    struct curl_slist *headers, *connect_to;
    char fault[CURL_ERROR_SIZE];
};

const struct credentials *api_credentials(const struct api *api);

/* Sets `handle` up for a GET. Its connection stays open. Free the exchange either way. */
berth_status exchange_prepare(struct exchange *exchange, const struct credentials *credentials, CURL *handle,
                              berth_error *error);

/* Adds to the reply. Returns `length`, or 0 if that is too much. */
size_t exchange_receive(struct exchange *exchange, const char *bytes, size_t length);

/* The HTTP status, or API_NO_REPLY. Fills `error` unless it is a success. */
long exchange_finish(struct exchange *exchange, CURL *handle, CURLcode result, berth_error *error);
void exchange_free(struct exchange *exchange);

/* NULL unless the reply is a JSON object. Too many values make it `too_long`. */
json_t *exchange_parse(struct exchange *exchange, berth_error *error);
