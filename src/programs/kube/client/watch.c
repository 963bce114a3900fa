#include "programs/kube/client/watch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/client/exchange.h"
#include "util/duration.h"
#include "util/numbers.h"

enum { PAGE_OBJECTS = 500, MAX_PAGE = 64 << 20, MAX_EVENT = 16 << 20, PAGE_MS = 70000 };
enum { FIRST_PAUSE_MS = 50, MAX_PAUSE_MS = 5000, GRACE_MS = 5000, HEALTHY_AFTER_MS = 1000 };
enum { MAX_VERSION = 1024 };
enum { HTTP_GATEWAY_TIMEOUT = 504 };

/* The server is asked to end each watch soon, so one that outlasts that is known to be dead. */
enum { WATCH_S = 45, OVERDUE_S = 15 };

#define AS_METADATA(kind) "application/json;as=" kind ";g=meta.k8s.io;v=v1,application/json"

struct watcher {
    const struct credentials *credentials;
    struct watch_hooks hooks;
    void *context;
    struct strbuf path, url_start;
    bool metadata_only;
    pthread_t thread;
    CURLM *multi; /* unlike a plain transfer, it can be woken */
    CURL *handle;
    atomic_bool stopping;
    _Atomic int64_t current_until;
    atomic_int resumptions;

    struct strbuf version; /* empty when a list is due */
    bool interrupted;      /* the last watch ended in a fault */
    int page_objects;
    int64_t retry_after_ms;
    long logged_status; /* of the fault that lasts, or NONE */
};

/* One watch. */
struct stream {
    struct watcher *watcher;
    struct exchange exchange;
    int64_t opened; /* 0 until the server accepts it */
    bool broken;
    long status;
    berth_error why;
};

DEFINE_CLEANUP(char *, curl_free)

static void stream_free(struct stream *stream)
{
    exchange_free(&stream->exchange);
}

static const char *string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));

    return string ? string : "";
}

/* "" too for one that no URL could carry back, and that would fail every watch from then on. */
static const char *version_of(const json_t *object)
{
    const char *version = string_at(json_object_get(object, "metadata"), "resourceVersion");

    return strlen(version) <= MAX_VERSION ? version : "";
}

static void add_parameter(struct strbuf *url, const char *key, const char *value)
{
    if (!value || !*value)
        return;
    CLEANUP(curl_freep) char *escaped = curl_easy_escape(NULL, value, 0);
    strbuf_printf(url, "%s=%s&", key, escaped ? escaped : "");
    url->failed |= !escaped;
}

static void set_text(struct strbuf *text, const char *string)
{
    strbuf_free(text);
    strbuf_add(text, string);
}

static void note_recovery(struct watcher *watcher)
{
    if (watcher->logged_status != NONE)
        log_line("following %s again", watcher->path.data);
    watcher->logged_status = NONE;
}

static CURLcode transfer(struct watcher *watcher, const struct stream *stream)
{
    int running = curl_multi_add_handle(watcher->multi, watcher->handle) == CURLM_OK;
    int left;

    while (running && !watcher->stopping && curl_multi_perform(watcher->multi, &running) == CURLM_OK) {
        if (stream && stream->opened && !stream->broken &&
            milliseconds_steady() - stream->opened >= HEALTHY_AFTER_MS)
            note_recovery(watcher);
        if (running)
            curl_multi_poll(watcher->multi, NULL, 0, HEALTHY_AFTER_MS, NULL);
    }
    const CURLMsg *done = curl_multi_info_read(watcher->multi, &left);
    CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(watcher->multi, watcher->handle);
    return result;
}

static long fetch_page(struct watcher *watcher, const char *token, json_t **page, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf url = {0};
    long status = API_NO_REPLY;

    strbuf_add(&url, watcher->url_start.data);
    add_parameter(&url, "continue", token);
    strbuf_printf(&url, "limit=%d", watcher->page_objects);
    CLEANUP(exchange_free)
    struct exchange exchange = {.path = url.data,
                                .accept = watcher->metadata_only ? AS_METADATA("PartialObjectMetadataList")
                                                                 : "application/json",
                                .timeout_ms = PAGE_MS,
                                .max_reply = MAX_PAGE};
    if ((url.failed ? fail_memory(error)
                    : exchange_prepare(&exchange, watcher->credentials, watcher->handle, error)) == BERTH_OK)
        status = exchange_finish(&exchange, watcher->handle, transfer(watcher, NULL), error);
    *page = status == HTTP_OK ? exchange_parse(&exchange, error) : NULL;
    if (exchange.too_long)
        watcher->page_objects = MAX(watcher->page_objects / 4, 1);
    watcher->retry_after_ms = exchange.retry_after_ms;
    return status;
}

static bool pause_for(struct watcher *watcher, int64_t duration)
{
    for (int64_t end = milliseconds_steady() + duration; duration > 0 && !watcher->stopping;
         duration = end - milliseconds_steady())
        curl_multi_poll(watcher->multi, NULL, 0, (int)duration, NULL);
    return !watcher->stopping;
}

/* Leaves the next page's token in `token`, or after the last page sets the version. */
static bool take_page(struct watcher *watcher, const json_t *page, struct strbuf *token, berth_error *error)
{
    const json_t *metadata = json_object_get(page, "metadata");
    const json_t *items = json_object_get(page, "items");

    /* To take anything else for an empty list would be to forget every object. */
    if (!*version_of(page) || !(json_is_array(items) || json_is_null(items))) {
        error_write(error, "the API server sent something other than a list");
        return false;
    }
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_is_object(json_array_get(items, i)))
            watcher->hooks.put(watcher->context, json_array_get(items, i));
    set_text(token, string_at(metadata, "continue"));
    if (!*string_at(metadata, "continue"))
        set_text(&watcher->version, version_of(page));
    return true;
}

static long list(struct watcher *watcher, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf token = {0};
    long status;

    /* Before the server takes its snapshot, so that the list covers all that happened before this hook. */
    watcher->hooks.begin_list(watcher->context);
    do {
        json_auto_t *page = NULL;

        status = fetch_page(watcher, token.data, &page, error);
        if (api_succeeded(status) && !(page && take_page(watcher, page, &token, error)))
            status = API_NO_REPLY;
        /* A busy server is not helped by being asked for the earlier pages again. */
        if (status == API_TOO_MANY && token.length &&
            pause_for(watcher, MAX(watcher->retry_after_ms, FIRST_PAUSE_MS)))
            status = HTTP_OK;
    } while (status == HTTP_OK && token.length);
    if (watcher->version.length) {
        watcher->current_until = milliseconds_steady() + GRACE_MS;
        /* One run of large objects must not keep the pages small for good. */
        watcher->page_objects = MIN(watcher->page_objects * 4, PAGE_OBJECTS);
        watcher->hooks.end_list(watcher->context);
    }
    return status;
}

/* False if the watch cannot go on. */
static bool take_event(struct stream *stream, const json_t *event)
{
    struct watcher *watcher = stream->watcher;
    const char *type = string_at(event, "type");
    json_t *object = json_object_get(event, "object");
    const char *version = version_of(object);

    if (strcmp(type, "ERROR") == 0) {
        long code = (long)json_integer_value(json_object_get(object, "code"));

        stream->status = code >= 400 ? code : API_NO_REPLY;
        error_write(&stream->why, "%s (HTTP %ld)", string_at(object, "message"), code);
        return false;
    }
    if (!*version) {
        error_write(&stream->why, "the API server sent an event without a usable resourceVersion");
        return false;
    }
    if (strcmp(type, "ADDED") == 0 || strcmp(type, "MODIFIED") == 0)
        watcher->hooks.put(watcher->context, object);
    else if (strcmp(type, "DELETED") == 0)
        watcher->hooks.remove(watcher->context, object);
    set_text(&watcher->version, version);
    return true;
}

static size_t receive_events(char *bytes, size_t size, size_t count, void *context)
{
    struct stream *stream = context;
    struct strbuf *line = &stream->exchange.reply;
    const char *end = bytes + size * count;

    if (!stream->opened)
        return exchange_receive(&stream->exchange, bytes, size * count);
    for (const char *next = bytes; next < end && !stream->broken;) {
        const char *newline = memchr(next, '\n', (size_t)(end - next));
        size_t length = (size_t)((newline ? newline + 1 : end) - next);

        if (!exchange_receive(&stream->exchange, next, length))
            return 0;
        next += length;
        if (newline && line->length > strlen("\r\n")) {
            json_auto_t *event = exchange_parse(&stream->exchange, &stream->why);

            stream->broken = !event || !take_event(stream, event);
        }
        if (newline)
            strbuf_clear(line);
    }
    return stream->broken ? 0 : size * count;
}

static size_t receive_header(char *bytes, size_t size, size_t count, void *context)
{
    struct stream *stream = context;
    long status = 0;

    (void)bytes;
    curl_easy_getinfo(stream->watcher->handle, CURLINFO_RESPONSE_CODE, &status);
    if (status == HTTP_OK && !stream->opened) {
        stream->opened = milliseconds_steady();
        stream->watcher->current_until = FOREVER;
        stream->watcher->resumptions += stream->watcher->interrupted;
    }
    return size * count;
}

static long run_stream(struct stream *stream, berth_error *error)
{
    struct watcher *watcher = stream->watcher;

    if (exchange_prepare(&stream->exchange, watcher->credentials, watcher->handle, error) != BERTH_OK)
        return API_NO_REPLY;
    curl_easy_setopt(watcher->handle, CURLOPT_WRITEFUNCTION, receive_events);
    curl_easy_setopt(watcher->handle, CURLOPT_WRITEDATA, stream);
    curl_easy_setopt(watcher->handle, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(watcher->handle, CURLOPT_HEADERDATA, stream);
    long status = exchange_finish(&stream->exchange, watcher->handle, transfer(watcher, stream), error);
    if (!stream->broken)
        return status;
    *error = stream->why;
    return stream->status;
}

/* Watches until the stream ends. `healthy` tells whether it lasted, or brought some event before it ended. */
static long watch(struct watcher *watcher, bool *healthy, berth_error *error)
{
    CLEANUP(strbuf_free) struct strbuf url = {0};
    CLEANUP(strbuf_free) struct strbuf from = {0};
    int64_t was_current_until = watcher->current_until;

    strbuf_add(&from, watcher->version.data);
    strbuf_add(&url, watcher->url_start.data);
    add_parameter(&url, "resourceVersion", watcher->version.data);
    strbuf_printf(&url, "watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", WATCH_S);
    CLEANUP(stream_free)
    struct stream stream = {.watcher = watcher,
                            .exchange = {.path = url.data,
                                         .accept = watcher->metadata_only
                                                       ? AS_METADATA("PartialObjectMetadata")
                                                       : "application/json",
                                         .timeout_ms = (WATCH_S + OVERDUE_S) * INT64_C(1000),
                                         .max_reply = MAX_EVENT}};
    error_write(error, "out of memory");
    long status = url.failed ? API_NO_REPLY : run_stream(&stream, error);
    *healthy = stream.opened && (milliseconds_steady() - stream.opened >= HEALTHY_AFTER_MS ||
                                 strcmp(strbuf_string(&from), strbuf_string(&watcher->version)) != 0);
    watcher->current_until = *healthy ? milliseconds_steady() + GRACE_MS : was_current_until;
    watcher->interrupted = !api_succeeded(status);
    watcher->retry_after_ms = stream.exchange.retry_after_ms;
    /* An unreadable event would only come again. 504 is for a version that the server has yet to see. */
    if (status == HTTP_GONE || status == HTTP_GATEWAY_TIMEOUT || stream.exchange.too_long ||
        (stream.broken && status != API_TOO_MANY))
        strbuf_clear(&watcher->version);
    return status;
}

static void *list_and_watch(void *context)
{
    struct watcher *watcher = context;
    int64_t pause = FIRST_PAUSE_MS;

    while (!watcher->stopping) {
        berth_error error = {"out of memory"};
        bool healthy = false;
        long status = watcher->version.length ? HTTP_OK : list(watcher, &error);

        if (watcher->version.length)
            status = watch(watcher, &healthy, &error);
        if (!api_succeeded(status) && status != watcher->logged_status && !watcher->stopping) {
            log_line("cannot follow %s, and will keep trying: %s", watcher->path.data, error.message);
            watcher->logged_status = status;
        }
        pause = healthy ? FIRST_PAUSE_MS : MIN(2 * pause, MAX_PAUSE_MS);
        /* Uneven, so that the agents of a cluster do not all come back at once. */
        pause_for(watcher, MAX(pause / 2 + milliseconds_steady() % (pause / 2), watcher->retry_after_ms));
    }
    return NULL;
}

static void watcher_free(struct watcher *watcher)
{
    curl_easy_cleanup(watcher->handle);
    curl_multi_cleanup(watcher->multi);
    strbuf_free(&watcher->path);
    strbuf_free(&watcher->url_start);
    strbuf_free(&watcher->version);
    free(watcher);
}

DEFINE_CLEANUP(struct watcher *, watcher_free)

berth_status watcher_start(struct api *api, struct watch_target target, const struct watch_hooks *hooks,
                           void *context, struct watcher **watcher, berth_error *error)
{
    CLEANUP(watcher_freep) struct watcher *made = malloc(sizeof *made);

    *watcher = NULL;
    if (!made)
        return fail_memory(error);
    *made = (struct watcher){.credentials = api_credentials(api),
                             .hooks = *hooks,
                             .context = context,
                             .metadata_only = target.metadata_only,
                             .multi = curl_multi_init(),
                             .handle = curl_easy_init(),
                             .page_objects = PAGE_OBJECTS,
                             .logged_status = NONE};
    strbuf_add(&made->path, target.path);
    strbuf_printf(&made->url_start, "%s?", target.path);
    add_parameter(&made->url_start, "fieldSelector", target.field_selector);
    /* Before the thread starts, since a hook may look at it. */
    *watcher = made;
    if (made->multi && made->handle && !made->path.failed && !made->url_start.failed &&
        pthread_create(&made->thread, NULL, list_and_watch, made) == 0) {
        made = NULL;
        return BERTH_OK;
    }
    *watcher = NULL;
    return fail(error, BERTH_FAILED, "no memory or thread to follow %s", target.path);
}

bool watcher_is_current(const struct watcher *watcher)
{
    return milliseconds_steady() < watcher->current_until;
}

int watcher_resumptions(const struct watcher *watcher)
{
    return watcher->resumptions;
}

void watcher_stop(struct watcher *watcher)
{
    if (!watcher)
        return;
    watcher->stopping = true;
    curl_multi_wakeup(watcher->multi);
    pthread_join(watcher->thread, NULL);
    watcher_free(watcher);
}
