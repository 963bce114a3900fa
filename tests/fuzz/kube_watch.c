/* What the API server sends to a watcher: a page of a list, or a stream of events. */
#include "fuzz.h"
#include "programs/kube/pod_object.h"

/* Only libcurl can reach its readers from outside, and that would take a connection. */
#include "programs/kube/client/watch.c" /* NOLINT(bugprone-suspicious-include) */

static void put_pod(void *called, json_t *object)
{
    json_t *trimmed = pod_object_trim(object);
    berth_request request = {0};
    berth_error error;

    *(bool *)called = true;
    expect(trimmed, "any object can be trimmed");
    taken(pod_object_request(trimmed, &request, NULL, &error), &error);
    pod_object_shape(trimmed);
    arena_free(&request.arena);
    json_decref(trimmed);
}

bool fuzz_watch(char *input, size_t length)
{
    bool called = false;
    struct watcher watcher = {.hooks = {.put = put_pod, .remove = put_pod}, .context = &called};
    struct stream stream = {.watcher = &watcher, .exchange.max_reply = 2048, .opened = 1};
    struct strbuf token = {0};
    berth_error error;

    if (receive_events(input, 1, length / 2, &stream) == length / 2)
        receive_events(input + length / 2, 1, length - length / 2, &stream);
    strbuf_clear(&stream.exchange.reply);
    strbuf_append(&stream.exchange.reply, input, length);
    json_t *page = exchange_parse(&stream.exchange, &error);
    if (page)
        take_page(&watcher, page, &token, &error);
    json_decref(page);
    exchange_free(&stream.exchange);
    strbuf_free(&watcher.version);
    strbuf_free(&token);
    return called;
}
