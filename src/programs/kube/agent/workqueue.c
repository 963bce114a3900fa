/*
 * The queue of writes to the API server. A thread sends them, so that the runtime never waits for that
 * server.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "programs/common/log.h"
#include "programs/kube/agent/agent.h"
#include "util/duration.h"

enum {
    MAX_ITEMS = 1000,
    TIMEOUT_MS = 10 * 1000,
    RETRY_MS = 1000,
    REPEAT_MS = 60 * 1000, /* in case the Node has been deleted and created again */
};

/* A write that is tried once. */
struct work_item {
    enum api_method method;
    char *path;
    json_t *body;
};

struct workqueue {
    struct api *api;
    char node_path[512];
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    struct work_item items[MAX_ITEMS]; /* a ring, which drops the oldest when it is full */
    int first, count;
    json_t *publication; /* the Node's latest annotations, as a patch; may be NULL */
    int64_t due;         /* when the publication is next sent */
    bool failing;
};

static void work_item_free(struct work_item *item)
{
    free(item->path);
    json_decref(item->body);
}

static struct work_item pop(struct workqueue *queue)
{
    struct work_item item = queue->items[queue->first];

    queue->first = (queue->first + 1) % MAX_ITEMS;
    queue->count--;
    return item;
}

static void drop_oldest(struct workqueue *queue)
{
    struct work_item item = pop(queue);

    work_item_free(&item);
}

/* This and send_next_item() are called with the lock, and release it while they send. */
static void publish(struct workqueue *queue)
{
    json_auto_t *patch = json_deep_copy(queue->publication);
    berth_error error = {"out of memory"};

    queue->due = milliseconds_steady() + REPEAT_MS;
    pthread_mutex_unlock(&queue->lock);
    bool sent =
        patch && api_succeeded(api_send(
                     queue->api, (struct api_call){API_MERGE_PATCH, queue->node_path, patch, TIMEOUT_MS},
                     NULL, &error));
    if (!sent && !queue->failing)
        log_line("cannot publish this host's grants: %s", error.message);
    pthread_mutex_lock(&queue->lock);
    queue->failing = !sent;
    if (!sent)
        queue->due = milliseconds_steady() + RETRY_MS;
}

static void send_next_item(struct workqueue *queue)
{
    CLEANUP(work_item_free) struct work_item item = pop(queue);
    berth_error error;

    pthread_mutex_unlock(&queue->lock);
    long status =
        api_send(queue->api, (struct api_call){item.method, item.path, item.body, TIMEOUT_MS}, NULL, &error);
    if (!api_succeeded(status) && status != API_NOT_FOUND)
        log_line("cannot write %s: %s", item.path, error.message);
    pthread_mutex_lock(&queue->lock);
}

static void *work(void *context)
{
    struct workqueue *queue = context;

    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping) {
        int64_t until = queue->publication ? queue->due : milliseconds_steady() + REPEAT_MS;

        if (milliseconds_steady() >= until)
            publish(queue);
        else if (queue->count)
            send_next_item(queue);
        else
            pthread_cond_clockwait(&queue->changed, &queue->lock, CLOCK_MONOTONIC,
                                   &(struct timespec){until / 1000, until % 1000 * 1000000});
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

berth_status workqueue_start(struct api *api, const char *node, struct workqueue **queue, berth_error *error)
{
    CLEANUP(freep) struct workqueue *made = malloc(sizeof *made);

    if (!made)
        return fail_memory(error);
    *made = (struct workqueue){
        .api = api, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    snprintf(made->node_path, sizeof made->node_path, "/api/v1/nodes/%s", node);
    if (pthread_create(&made->thread, NULL, work, made) != 0)
        return fail(error, BERTH_FAILED, "cannot start a thread");
    *queue = TAKE(made);
    return BERTH_OK;
}

static void signal_and_unlock(struct workqueue *queue)
{
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void workqueue_stop(struct workqueue *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    signal_and_unlock(queue);
    pthread_join(queue->thread, NULL);
    while (queue->count)
        drop_oldest(queue);
    json_decref(queue->publication);
    free(queue);
}

void workqueue_publish(struct workqueue *queue, json_t *annotations)
{
    json_t *patch = json_pack("{s{so}}", "metadata", "annotations", annotations);

    pthread_mutex_lock(&queue->lock);
    if (patch && !json_equal(patch, queue->publication)) {
        json_decref(queue->publication);
        queue->publication = patch;
        queue->due = 0;
    } else {
        json_decref(patch);
    }
    signal_and_unlock(queue);
}

void workqueue_add(struct workqueue *queue, enum api_method method, const char *path, json_t *body)
{
    struct work_item item = {method, strdup(path), body};

    if (!item.path || !item.body) {
        work_item_free(&item);
        return;
    }
    pthread_mutex_lock(&queue->lock);
    if (queue->count == MAX_ITEMS)
        drop_oldest(queue);
    queue->items[(queue->first + queue->count++) % MAX_ITEMS] = item;
    signal_and_unlock(queue);
}
