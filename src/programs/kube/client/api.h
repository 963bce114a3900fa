/* A client of the Kubernetes API server. Threads may share it. */
#pragma once

#include <jansson.h>

#include "util/error.h"

struct api;

/* With no `kubeconfig`, takes the credentials of the pod that it runs in. Makes no connection yet. */
berth_status api_open(const char *kubeconfig, struct api **api, berth_error *error);
void api_close(struct api *api);

enum api_method { API_GET, API_POST, API_MERGE_PATCH };

struct api_call {
    enum api_method method;
    const char *path;   /* such as /api/v1/nodes/NAME; its parts have passed api_is_name() */
    const json_t *body; /* may be NULL */
    int timeout_ms;     /* for all tries together */
};

enum { API_NO_REPLY = 0, API_NOT_FOUND = 404, API_CONFLICT = 409, API_TOO_MANY = 429 };

static inline bool api_succeeded(long status)
{
    return status >= 200 && status < 300;
}

/*
 * Returns the HTTP status. It tries again after 429, after 401 with a new token, and after a dead connection.
 * With API_NO_REPLY or a status from 500 on, the call may have taken effect. `reply` and `error` may be NULL;
 * `reply` is the caller's, and NULL unless the call succeeded, and `error` gets the server's own message.
 */
long api_send(struct api *api, struct api_call call, json_t **reply, berth_error *error);

/* Whether it can be the name of an object or a namespace, and so a part of a path. */
bool api_is_name(const char *name);

struct api_path {
    char text[1024];
};

/* False if either cannot be a name. */
bool api_pod_path(struct api_path *path, const char *space, const char *name);

/* The same for a subresource, such as "status". */
bool api_pod_subpath(struct api_path *path, const char *space, const char *name, const char *subresource);
