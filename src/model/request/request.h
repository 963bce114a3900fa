/* A request as it was written: a document, and flags over it. */
#pragma once

#include "model/request/job.h"

/* What a request in a batch system's terms means on one machine or cluster. */
struct resolution {
    const struct doc *document;
    struct strings warnings;
    const char *refusal; /* why that system would not run it there; else NULL */
    berth_status status; /* of that refusal */
};

/* The result lives in `arena`. */
typedef berth_status request_resolver(const berth_request *request, const berth_machine *machine,
                                      struct arena *arena, struct resolution *resolution, berth_error *error);

struct berth_request {
    struct arena arena;
    const struct doc *document;    /* may be NULL */
    const struct pod *pod;         /* if the document is a manifest; else NULL */
    const struct request_ops *ops; /* how that is compiled and placed; NULL for berth's own keys */
    struct doc *flags;             /* may be NULL */
    struct doc *directives;        /* a script's #BERTH flags, which lie between the two; may be NULL */
    const struct batch *batch;     /* if it was written for a batch system; else NULL */
    request_resolver *resolve;     /* if its document depends on the machine; else NULL */
    const char *refusal;           /* of its resolution, which has to hold wherever it is sent; may be NULL */
    berth_status refusal_status;
};

DEFINE_CLEANUP(berth_request *, berth_request_free)

/* For a request that is a variable, rather than one from berth_request_new(). */
static inline void request_clear(berth_request *request)
{
    arena_free(&request->arena);
}

/* The keys of a request document, NULL-terminated. */
extern const char *const request_keys[];

/* As berth_request_set(), for one of the request's layers of flags, which it makes if need be. */
berth_status request_set_in(berth_request *request, struct doc **flags, const char *key, const char *value,
                            berth_error *error);

/* As berth_request_set(), with `prefix` and a number for the value. */
berth_status request_set_number(berth_request *request, const char *key, const char *prefix, int64_t number,
                                berth_error *error);

/* A request with the same content, to which flags can be added. It must not outlive the original. */
berth_status request_derive(const berth_request *original, berth_request *derived, berth_error *error);

/* How many of the devices that match one device request match another too. */
enum coverage { COVERS_NONE, COVERS_SOME, COVERS_ALL };

/* What a request may refer to. */
struct compile_ctx {
    const struct strings *kinds;
    const struct policy_table *policies;
    int64_t time; /* of a request that states none */
    bool slots_are_threads;
    const berth_machine *machine; /* only to be passed to `coverage` */
    enum coverage (*coverage)(const berth_machine *machine, const struct device_req *key,
                              const struct device_req *req);
};

/* The job lives in `arena`, and borrows from the request. */
berth_status request_compile(const berth_request *request, struct compile_ctx ctx, struct arena *arena,
                             struct job_spec *job, berth_error *error);

/* One task from maps of keys, each overriding those before it. A layer may be NULL. */
berth_status task_compile(const struct doc *const *layers, int layer_count, struct compile_ctx ctx,
                          struct arena *arena, struct task *task, berth_error *error);

/* Gives each of the task's resources its policy, from the request's `own` table or else the site's. */
berth_status task_settle_policies(struct task *task, const struct policy_table *own, struct compile_ctx ctx,
                                  berth_error *error);

/* Adds one layer's `host-has` and `partition` to a filter, which it makes if need be. */
berth_status host_filter_read(const struct doc *layer, struct arena *arena, struct host_filter **filter,
                              berth_error *error);

/* Reads `on`, `with`, `apart` and `movable`, once the job's hosts are known. */
berth_status relations_read(const struct doc *const *layers, int layer_count, struct arena *arena,
                            struct job_spec *job, berth_error *error);
