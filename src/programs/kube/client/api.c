/* Calls of the API server, on a pool of kept connections. */
#include "programs/kube/client/api.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "programs/kube/client/exchange.h"
#include "util/duration.h"
#include "util/numbers.h"

enum { MAX_HANDLES = 16, MAX_REPLY = 32 << 20, FIRST_PAUSE_MS = 25, TRIES_WITHOUT_REPLY = 3 };

struct api {
    struct credentials credentials;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    CURL *idle[MAX_HANDLES]; /* a stack, so that the warmest connection goes first */
    int idle_count;
};

DEFINE_CLEANUP(struct api *, api_close)

berth_status api_open(const char *kubeconfig, struct api **api, berth_error *error)
{
    *api = NULL;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(error, BERTH_FAILED, "cannot start libcurl");
    CLEANUP(api_closep) struct api *made = malloc(sizeof *made);
    if (!made)
        return fail_memory(error);
    *made = (struct api){.lock = PTHREAD_MUTEX_INITIALIZER, .returned = PTHREAD_COND_INITIALIZER};
    TRY(credentials_read(kubeconfig, &made->credentials, error));
    for (; made->idle_count < MAX_HANDLES; made->idle_count++) {
        made->idle[made->idle_count] = curl_easy_init();
        if (!made->idle[made->idle_count])
            return fail_memory(error);
    }
    *api = TAKE(made);
    return BERTH_OK;
}

void api_close(struct api *api)
{
    if (!api)
        return;
    for (int i = 0; i < api->idle_count; i++)
        curl_easy_cleanup(api->idle[i]);
    credentials_free(&api->credentials);
    free(api);
    curl_global_cleanup();
}

const struct credentials *api_credentials(const struct api *api)
{
    return &api->credentials;
}

/* NULL if all stay busy until the deadline. */
static CURL *acquire_handle(struct api *api, int64_t deadline)
{
    const struct timespec until = {.tv_sec = deadline / 1000, .tv_nsec = deadline % 1000 * 1000000};

    pthread_mutex_lock(&api->lock);
    while (!api->idle_count &&
           pthread_cond_clockwait(&api->returned, &api->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    CURL *handle = api->idle_count ? api->idle[--api->idle_count] : NULL;
    pthread_mutex_unlock(&api->lock);
    return handle;
}

static void release_handle(struct api *api, CURL *handle)
{
    pthread_mutex_lock(&api->lock);
    api->idle[api->idle_count++] = handle;
    pthread_cond_signal(&api->returned);
    pthread_mutex_unlock(&api->lock);
}

/* A call, over all its tries. */
struct call_state {
    struct api_call call;
    const char *body;
    int64_t deadline, retry_after_ms;
    int unanswered; /* sendings that may have arrived */
};

static long try_once(struct api *api, struct call_state *state, json_t **reply, berth_error *error)
{
    static const char *const types[] = {
        [API_POST] = "application/json", [API_MERGE_PATCH] = "application/merge-patch+json"};
    CURL *handle = acquire_handle(api, state->deadline);
    CLEANUP(exchange_free)
    struct exchange exchange = {.path = state->call.path,
                                .accept = "application/json",
                                .content_type = types[state->call.method],
                                .timeout_ms = state->deadline - milliseconds_steady(),
                                .max_reply = MAX_REPLY};
    long status = API_NO_REPLY;

    if (!handle) {
        error_write(error, "all %d connections to the API server are busy", MAX_HANDLES);
        return API_NO_REPLY;
    }
    if (exchange_prepare(&exchange, &api->credentials, handle, error) == BERTH_OK) {
        if (state->call.method != API_GET)
            curl_easy_setopt(handle, CURLOPT_POSTFIELDS, state->body);
        if (state->call.method != API_MERGE_PATCH ||
            !curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, "PATCH"))
            status = exchange_finish(&exchange, handle, curl_easy_perform(handle), error);
    }
    release_handle(api, handle);
    if (reply && api_succeeded(status)) {
        *reply = exchange_parse(&exchange, error);
        status = *reply ? status : API_NO_REPLY;
    }
    state->unanswered += exchange.sendings - (status != API_NO_REPLY);
    state->retry_after_ms = exchange.retry_after_ms;
    return status;
}

static long send_with_retries(struct api *api, struct call_state *state, json_t **reply, berth_error *error)
{
    int no_replies = 0;
    int rejections = 0;

    for (int64_t pause = FIRST_PAUSE_MS;; pause *= 2) {
        long status = try_once(api, state, reply, error);
        int64_t wait = MAX(pause, state->retry_after_ms);

        no_replies += status == API_NO_REPLY;
        rejections += status == HTTP_UNAUTHORIZED;
        bool again = status == API_TOO_MANY || (status == API_NO_REPLY && no_replies < TRIES_WITHOUT_REPLY) ||
                     (status == HTTP_UNAUTHORIZED && rejections == 1 && api->credentials.token_file);
        if (!again || milliseconds_steady() + wait >= state->deadline)
            return status;
        milliseconds_sleep(wait);
    }
}

long api_send(struct api *api, struct api_call call, json_t **reply, berth_error *error)
{
    CLEANUP(freep) char *body = call.body ? json_dumps(call.body, JSON_COMPACT) : NULL;
    struct call_state state = {
        .call = call, .body = body ? body : "", .deadline = milliseconds_steady() + call.timeout_ms};

    if (reply)
        *reply = NULL;
    if (!api || (call.body && !body)) {
        error_write(error, api ? "out of memory" : "there is no API server");
        return API_NO_REPLY;
    }
    long status = send_with_retries(api, &state, reply, error);
    /* The refusal of a repeat, such as a conflict, says nothing of the try whose reply was lost. */
    return call.method != API_GET && state.unanswered > 0 && !api_succeeded(status) ? API_NO_REPLY : status;
}

bool api_is_name(const char *name)
{
    enum { MAX_NAME = 253 };
    size_t length = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") : 0;

    return length > 0 && length <= MAX_NAME && !name[length] && !strchr("-.", name[0]) &&
           !strchr("-.", name[length - 1]);
}

bool api_pod_path(struct api_path *path, const char *space, const char *name)
{
    snprintf(path->text, sizeof path->text, "/api/v1/namespaces/%s/pods/%s", space, name);
    return api_is_name(space) && api_is_name(name);
}

bool api_pod_subpath(struct api_path *path, const char *space, const char *name, const char *subresource)
{
    snprintf(path->text, sizeof path->text, "/api/v1/namespaces/%s/pods/%s/%s", space, name, subresource);
    return api_is_name(space) && api_is_name(name);
}
