#include "programs/kube/client/exchange.h"

#include <string.h>

#include "programs/kube/message.h"
#include "util/numbers.h"

enum { CONNECT_MS = 5000, PROBE_AFTER_S = 10, PROBE_EVERY_S = 3, MAX_IDLE_S = 30, MAX_RETRY_S = 60 };

size_t exchange_receive(struct exchange *exchange, const char *bytes, size_t length)
{
    exchange->too_long = exchange->reply.length + length > exchange->max_reply;
    if (exchange->too_long)
        return 0;
    strbuf_append(&exchange->reply, bytes, length);
    return exchange->reply.failed ? 0 : length;
}

static size_t receive(char *bytes, size_t size, size_t count, void *exchange)
{
    return exchange_receive(exchange, bytes, size * count);
}

static int count_sending(void *exchange, char *peer, char *own, int peer_port, int own_port)
{
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    ((struct exchange *)exchange)->sendings++;
    return CURL_PREREQFUNC_OK;
}

static bool add_line(struct curl_slist **list, const char *start, const char *value)
{
    CLEANUP(strbuf_free) struct strbuf line = {0};

    strbuf_printf(&line, "%s%s", start, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(*list, line.data);
    if (longer)
        *list = longer;
    return longer;
}

/* A token's file is read each time: that costs microseconds, and no copy can go stale. */
static berth_status make_lists(struct exchange *exchange, const struct credentials *credentials,
                               berth_error *error)
{
    struct curl_slist **headers = &exchange->headers;
    CLEANUP(strbuf_free) struct strbuf token = {0};

    TRY(credentials_token(credentials, &token, error));
    bool made = !token.failed && add_line(headers, "Accept: ", exchange->accept) &&
                add_line(headers, "Expect:", "") &&
                (!token.length || add_line(headers, "Authorization: Bearer ", token.data)) &&
                (!exchange->content_type || add_line(headers, "Content-Type: ", exchange->content_type)) &&
                (!credentials->connect_to || add_line(&exchange->connect_to, "", credentials->connect_to));
    return made ? BERTH_OK : fail_memory(error);
}

static bool set_trust(CURL *handle, const struct credentials *credentials)
{
    const char *authority = credentials->tls_file[CA_FILE];

    /* The cluster's authority replaces the system's. A libcurl that refuses this has no such folder. */
    if (authority)
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    return (!authority || !curl_easy_setopt(handle, CURLOPT_CAINFO, authority)) &&
           !curl_easy_setopt(handle, CURLOPT_SSLCERT, credentials->tls_file[CERTIFICATE_FILE]) &&
           !curl_easy_setopt(handle, CURLOPT_SSLKEY, credentials->tls_file[KEY_FILE]) &&
           !curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, credentials->insecure ? 0L : 1L) &&
           !curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, credentials->insecure ? 0L : 2L) &&
           !curl_easy_setopt(handle, CURLOPT_PROXY, credentials->proxy);
}

static void set_connection(CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "berth-kube/" BERTH_VERSION);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    /* A load balancer may forget an idle connection without a word. */
    curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_S);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, (long)PROBE_AFTER_S);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, (long)PROBE_EVERY_S);
}

berth_status exchange_prepare(struct exchange *exchange, const struct credentials *credentials, CURL *handle,
                              berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf url = {0};

    curl_easy_reset(handle);
    TRY(make_lists(exchange, credentials, error));
    set_connection(handle);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, exchange->connect_to);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MAX(exchange->timeout_ms, 1));
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange->fault);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, count_sending);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, exchange);
    strbuf_printf(&url, "%s%s", credentials->server, exchange->path);
    bool set =
        !url.failed && !curl_easy_setopt(handle, CURLOPT_URL, url.data) && set_trust(handle, credentials);
    return set ? BERTH_OK : fail(error, BERTH_FAILED, "libcurl refuses the connection's settings");
}

long exchange_finish(struct exchange *exchange, CURL *handle, CURLcode result, berth_error *error)
{
    long status = API_NO_REPLY;
    curl_off_t seconds = 0;

    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    if (result != CURLE_OK) {
        if (exchange->too_long)
            error_write(error, "the API server sent more than %zu MiB at once", exchange->max_reply >> 20);
        else
            error_write(error, "no reply from the API server: %s",
                        *exchange->fault ? exchange->fault : curl_easy_strerror(result));
        return API_NO_REPLY;
    }
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    if (api_succeeded(status))
        return status;
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    exchange->retry_after_ms = 1000 * MIN(MAX(seconds, 0), MAX_RETRY_S);
    json_auto_t *refusal = exchange_parse(exchange, NULL);
    const char *message = json_string_value(json_object_get(refusal, "message"));
    error_write(error, "%s (HTTP %ld)", message ? message : "the API server refuses", status);
    return status;
}

void exchange_free(struct exchange *exchange)
{
    curl_slist_free_all(exchange->headers);
    curl_slist_free_all(exchange->connect_to);
    strbuf_free(&exchange->reply);
}

json_t *exchange_parse(struct exchange *exchange, berth_error *error)
{
    berth_error why;
    json_t *json = message_parse(exchange->reply.data, exchange->reply.length, &why);

    if (json)
        return json;
    exchange->too_long = message_values(exchange->reply.data, exchange->reply.length) > MAX_VALUES;
    error_write(error, "cannot read what the API server sent: %s", why.message);
    return NULL;
}
