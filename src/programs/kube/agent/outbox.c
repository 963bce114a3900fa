/* The runtime must not wait for the API server, so a thread does. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"

enum {
    MAX_LETTERS = 1000,
    PATIENCE_MS = 10 * 1000,
    RETRY_MS = 1000,
    REPEAT_MS = 60 * 1000, /* for a Node that has been deleted and made anew */
};

struct outbox {
    struct api *api;
    char node_path[512];
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    json_t *letters;
    json_t *publication; /* the latest, as a patch; may be NULL */
    int64_t due;
    bool failing;
};

/* These two are called with the lock, and let go of it meanwhile. */
static void publish(struct outbox *outbox)
{
    json_t *patch = json_deep_copy(outbox->publication);
    berth_error error = {"out of memory"};

    outbox->due = milliseconds_steady() + REPEAT_MS;
    pthread_mutex_unlock(&outbox->lock);
    bool sent =
        patch && api_succeeded(api_send(
                     outbox->api, (struct api_call){API_MERGE_PATCH, outbox->node_path, patch, PATIENCE_MS},
                     NULL, &error));
    json_decref(patch);
    if (!sent && !outbox->failing)
        log_line("cannot publish this host's grants: %s", error.message);
    pthread_mutex_lock(&outbox->lock);
    outbox->failing = !sent;
    if (!sent)
        outbox->due = milliseconds_steady() + RETRY_MS;
}

static void post_letter(struct outbox *outbox)
{
    json_t *letter = json_incref(json_array_get(outbox->letters, 0));
    struct api_call call = {(enum api_method)json_integer_value(json_object_get(letter, "method")),
                            object_string(letter, "path", NULL), json_object_get(letter, "body"),
                            PATIENCE_MS};
    berth_error error;

    json_array_remove(outbox->letters, 0);
    pthread_mutex_unlock(&outbox->lock);
    long status = api_send(outbox->api, call, NULL, &error);
    if (!api_succeeded(status) && status != API_NOT_FOUND)
        log_line("cannot write %s: %s", call.path, error.message);
    json_decref(letter);
    pthread_mutex_lock(&outbox->lock);
}

static void *work(void *context)
{
    struct outbox *outbox = context;

    pthread_mutex_lock(&outbox->lock);
    while (!outbox->stopping) {
        int64_t until = outbox->publication ? outbox->due : milliseconds_steady() + REPEAT_MS;

        if (milliseconds_steady() >= until)
            publish(outbox);
        else if (json_array_size(outbox->letters))
            post_letter(outbox);
        else
            pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC,
                                   &(struct timespec){until / 1000, until % 1000 * 1000000});
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

berth_status outbox_start(struct api *api, const char *node, struct outbox **outbox, berth_error *error)
{
    struct outbox *made = malloc(sizeof *made);

    if (!made)
        return fail_memory(error);
    *made = (struct outbox){.api = api,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .letters = json_array()};
    snprintf(made->node_path, sizeof made->node_path, "/api/v1/nodes/%s", node);
    if (made->letters && pthread_create(&made->thread, NULL, work, made) == 0) {
        *outbox = made;
        return BERTH_OK;
    }
    json_decref(made->letters);
    free(made);
    return fail(error, BERTH_FAILED, "cannot start a thread");
}

static void unlock_and_tell(struct outbox *outbox)
{
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_stop(struct outbox *outbox)
{
    if (!outbox)
        return;
    pthread_mutex_lock(&outbox->lock);
    outbox->stopping = true;
    unlock_and_tell(outbox);
    pthread_join(outbox->thread, NULL);
    json_decref(outbox->letters);
    json_decref(outbox->publication);
    free(outbox);
}

void outbox_publish(struct outbox *outbox, json_t *annotations)
{
    json_t *patch = json_pack("{s{so}}", "metadata", "annotations", annotations);

    pthread_mutex_lock(&outbox->lock);
    bool news = patch && !json_equal(patch, outbox->publication);
    json_decref(news ? outbox->publication : patch);
    if (news) {
        outbox->publication = patch;
        outbox->due = 0;
    }
    unlock_and_tell(outbox);
}

void outbox_send(struct outbox *outbox, enum api_method method, const char *path, json_t *body)
{
    pthread_mutex_lock(&outbox->lock);
    if (json_array_size(outbox->letters) == MAX_LETTERS)
        json_array_remove(outbox->letters, 0);
    json_array_append_new(outbox->letters,
                          json_pack("{sissso}", "method", (int)method, "path", path, "body", body));
    unlock_and_tell(outbox);
}
