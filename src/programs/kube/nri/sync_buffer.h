/* Collects the runtime's listing of its pods and containers, which may come in several Synchronize calls. */
#pragma once

#include <messages.pb-c.h>

#include "programs/kube/nri/nri.h"

/* A zeroed one is empty. */
struct sync_buffer {
    struct arena arena;
    size_t bytes, annotations;
    struct nri_pod *pods;
    int pod_count;
    struct nri_container *containers;
    int container_count;
};

/* Adds one call. `more` tells whether another follows. */
berth_status sync_buffer_add(struct sync_buffer *buffer, ProtobufCBinaryData payload, bool *more,
                             berth_error *error);
void sync_buffer_free(struct sync_buffer *buffer);
