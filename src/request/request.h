/* A request as it was written: a document, and flags over it. */
#pragma once

#include "request/job.h"

struct berth_request {
    struct arena arena;
    const struct doc *document; /* may be NULL */
    struct doc *flags;          /* may be NULL */
};

/* The keys of a request document, NULL-terminated. */
extern const char *const request_keys[];

/* A request with the same content, to which flags can be added. It must not outlive the original. */
berth_status request_derive(const berth_request *original, berth_request *derived, berth_error *error);

/* What a request may refer to. */
struct terms {
    const struct strings *kinds;
    const struct policy_table *policies;
};

/* The job lives in `arena`, and borrows from the request. */
berth_status request_compile(const berth_request *request, struct terms terms, struct arena *arena,
                             struct job *job, berth_error *error);

/* One task from maps of keys, each overriding those before it. A layer may be NULL. */
berth_status task_compile(const struct doc *const *layers, int layer_count, struct terms terms,
                          struct arena *arena, struct task *task, berth_error *error);

/* Adds one layer's `host-has` and `partition` to the job's filter. */
berth_status host_filter_read(const struct doc *layer, struct arena *arena, struct job *job,
                              berth_error *error);
