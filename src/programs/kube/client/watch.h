/* Following a collection: a paged list, then a watch, and a new list whenever the watch cannot go on. */
#pragma once

#include "programs/kube/client/api.h"

/* All are called on the watcher's own thread. They borrow `object`. */
struct watch_hooks {
    /*
     * An object that is not put between these two no longer exists. A list that breaks off begins again, with
     * no call of end_list.
     */
    void (*begin_list)(void *context);
    void (*end_list)(void *context);
    void (*put)(void *context, json_t *object);
    void (*remove)(void *context, json_t *object);
};

struct watch_target {
    const char *path;           /* such as /api/v1/pods */
    const char *field_selector; /* not yet escaped; may be NULL */
    bool metadata_only;
};

struct watcher;

/* Copies the target's strings. It retries for ever, with a growing pause, and logs what goes wrong. */
berth_status watcher_start(struct api *api, struct watch_target target, const struct watch_hooks *hooks,
                           void *context, struct watcher **watcher, berth_error *error);

/* Whether it has listed everything and is watching, or was within the last few seconds. */
bool watcher_is_current(const struct watcher *watcher);

/* How often it has resumed after a fault. The events that follow each time may be of any age. */
int watcher_resumptions(const struct watcher *watcher);

/* Returns within about a second, after the last hook. Accepts NULL. */
void watcher_stop(struct watcher *watcher);
