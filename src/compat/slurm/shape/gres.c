/* A job's devices as Slurm's generic resources. */
#include <string.h>

#include "compat/slurm/numbering.h"
#include "compat/slurm/shape/shape.h"

struct gres_list {
    struct arena arena;
    struct strings names;
    int *counts;
    bool counts_all;
};

static void gres_list_free(struct gres_list *list)
{
    arena_free(&list->arena);
}

static void add(struct gres_list *list, const char *name, int count)
{
    int known = list->names.count;
    int at = name ? strings_intern(&list->arena, &list->names, name) : NONE;

    if (at == NONE)
        return;
    if (at == known) {
        list->counts = arena_grow(&list->arena, list->counts, known, sizeof *list->counts);
        if (list->counts)
            list->counts[at] = 0;
    }
    if (list->counts)
        list->counts[at] += count;
}

/* The GRES type of the device that the request names, or NULL if any device of the kind will do. */
static const char *type_of(struct arena *arena, const struct shape_query *shaping,
                           const struct device_req *req)
{
    for (int host = 0; req->name && host < shaping->state->count; host++) {
        const berth_machine *machine = shaping->state->hosts[host].machine;

        for (int i = 0; shaping->hosts[host] && i < machine->device_count; i++)
            if (device_req_matches(req, &machine->devices[i]))
                return req->kind == KIND_GPU ? slurm_gpu_type(arena, &machine->devices[i])
                                             : slurm_gres_type(&machine->devices[i]);
    }
    return NULL;
}

/*
 * Only a hard policy asks for the local GRES, because Slurm keeps a job waiting for a socket with that
 * device.
 */
static void add_device_req(struct gres_list *list, const struct shape_query *shaping,
                           const struct device_req *req, int count)
{
    const char *kind = arena_substring(&list->arena, req->selector, strcspn(req->selector, ":"));
    const char *type = type_of(&list->arena, shaping, req);

    if (req->kind == KIND_GPU && type)
        add(list, arena_printf(&list->arena, "gpu:%s", type), count);
    else if (list->counts_all || policy_is_hard(req->policy) || req->kind == KIND_GPU)
        add(list, kind, count);
    if (kind && policy_is_hard(req->policy) && req->kind != KIND_GPU)
        add(list, arena_printf(&list->arena, LOCAL_GRES "%s%s%s", kind, type ? ":" : "", type ? type : ""),
            count);
}

static bool takes_every_socket(const struct shape_query *shaping)
{
    int last_seen = NONE;

    for (int i = 0; i < shaping->state->count; i++) {
        const berth_machine *host = shaping->state->hosts[i].machine;
        struct slurm_view view;

        if (!shaping->hosts[i] || host->host_class == last_seen)
            continue;
        last_seen = host->host_class;
        if (slurm_view_of(host, &view) && view.sockets != shaping->shape.sockets)
            return false;
    }
    return true;
}

bool slurm_would_spread(const struct shape_query *shaping, const struct job_spec *spec)
{
    const struct slurm_shape *shape = &shaping->shape;
    bool tied = shaping->steered;

    for (int i = 0; i < spec->task_count; i++)
        tied |= task_wants_gpus(&spec->tasks[i]);
    return shape->with_devices && shape->sockets && shape->cores > 1 && !tied && !takes_every_socket(shaping);
}

bool strbuf_add_gres(struct strbuf *text, const char *prefix, const struct shape_query *shaping,
                     const struct job_spec *spec, bool with_gpus)
{
    CLEANUP(gres_list_free)
    struct gres_list list = {.counts_all = shaping->open_hosts || !slurm_would_spread(shaping, spec)};

    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++)
        for (const struct device_req *req = task->device_reqs;
             req < task->device_reqs + task->device_req_count; req++)
            if (!req->near && (with_gpus || req->kind != KIND_GPU))
                add_device_req(&list, shaping, req, req->count * task->copies);
    for (int i = 0; !list.arena.failed && i < list.names.count; i++) {
        strbuf_separate(text, 0, ",");
        strbuf_printf(text, "%s%s:%d", prefix, list.names.item[i], list.counts[i]);
    }
    text->failed |= list.arena.failed;
    /*
     * With binding enforced, Slurm gives no cores on a socket without the device, so the shape must have one
     * socket.
     */
    return shaping->steered && shaping->shape.sockets == 1;
}
