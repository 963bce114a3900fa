/* Events, which `kubectl describe pod` shows. */
#pragma once

#include "programs/kube/client/api.h"

struct event {
    const char *space, *pod, *uid;
    const char *type, *reason, *message;
    const char *host; /* the one that reports it; may be NULL */
};

/* The object to POST to `path`. NULL on failure. */
json_t *event_to_json(const struct event *event, struct api_path *path);
