/* Loads a queue from the ledger's rows, for the policy in backfill.c. */
#include "ledger/local/local.h"
#include "solver/relation.h"
#include "util/doc/json.h"
#include "util/duration.h"

void loaded_queue_free(struct loaded_queue *loaded)
{
    for (int i = 0; i < loaded->queue.ahead_count; i++)
        reservation_free(&loaded->ahead[i].reservation);
    arena_free(&loaded->arena);
}

struct anchor_source {
    const berth_snapshot *snapshot;
    bool was_accepted;
};

/* Another user's grant serves too, unless this ledger has one of that name. */
static void find_anchor(const void *context, struct relation *relation)
{
    const struct anchor_source *source = context;
    const berth_snapshot *snapshot = source->snapshot;
    const struct grant *grant = snapshot_find(snapshot, relation->grant);
    bool waits = !grant && snapshot_find_waiter(snapshot, relation->grant);

    for (int i = 0; i < snapshot->count && !grant && !waits; i++)
        if (strcmp(snapshot->grants[i].name, relation->grant) == 0)
            grant = &snapshot->grants[i];
    relation->anchor = grant ? &grant->placement : NULL;
    if (grant || waits)
        relation->state = grant ? ANCHOR_FOUND : ANCHOR_WAITS;
    else
        relation->state = source->was_accepted ? ANCHOR_ENDED : ANCHOR_UNKNOWN;
}

const berth_job *local_relate(const berth_snapshot *snapshot, const berth_job *job, bool was_accepted,
                              struct arena *arena)
{
    return job_relate(job, find_anchor, &(struct anchor_source){snapshot, was_accepted}, arena);
}

/* Leaves `job` NULL if this process would not read the request as the waiter's own does. */
static berth_status compile_waiter(const berth_machine *machine, const struct waiter *waiter,
                                   struct arena *arena, const berth_job **job, berth_error *error)
{
    berth_request *request = arena_new(arena, berth_request);
    berth_job *compiled = arena_new(arena, berth_job);
    struct idset cpus;

    if (arena->failed)
        return fail_memory(error);
    if (!waiter->cpus || !idset_parse(waiter->cpus, &cpus) || !idset_equal(&cpus, &machine->allowed_cpus))
        return BERTH_OK;
    berth_status status = doc_parse(arena, waiter->name, waiter->request, &request->document, NULL);
    if (status == BERTH_OK)
        status = job_compile(request, machine, arena, compiled, NULL);
    *job = status == BERTH_OK ? compiled : NULL;
    return status == BERTH_NO_MEMORY ? fail_memory(error) : BERTH_OK;
}

/* The waiter writes its reservation anew at its next try, so a damaged one need stop no one. */
berth_status local_read_reservation(const berth_machine *machine, const struct waiter *waiter,
                                    struct reservation *reservation, berth_error *error)
{
    json_auto_t *places = NULL;

    reservation->start = waiter->reserved_from;
    TRY(json_read_stored(waiter->reserved, &places, error));
    for (size_t i = 0; i < json_array_size(places); i++) {
        CLEANUP(grant_free) struct grant place = {0};
        berth_status status = grant_from_json(machine, json_array_get(places, i), &place, NULL);

        if (status == BERTH_NO_MEMORY ||
            (status == BERTH_OK && !reservation_add(reservation, &place.placement)))
            return fail_memory(error);
    }
    return BERTH_OK;
}

static bool is_child_of(const char *token, const struct grant *parent)
{
    return token && parent ? strcmp(token, parent->token) == 0 : !token && !parent;
}

/* The steps of one job have that job's grant for their host, and a queue of their own. */
static bool narrow_to_parent(const berth_snapshot *snapshot, struct loaded_queue *loaded)
{
    struct grant *siblings = arena_array(&loaded->arena, struct grant, snapshot->step_count);

    if (!siblings || !step_usage_init(&loaded->of_parent, snapshot, loaded->parent, &loaded->arena))
        return false;
    loaded->queue.usage = &loaded->of_parent;
    loaded->queue.grants = siblings;
    loaded->queue.grant_count = 0;
    for (int i = 0; i < snapshot->step_count; i++) {
        if (!is_child_of(snapshot->steps[i].parent, loaded->parent))
            continue;
        siblings[loaded->queue.grant_count++] = snapshot->steps[i];
        usage_book(&loaded->of_parent, &snapshot->steps[i].placement);
    }
    return true;
}

berth_status load_queue(const berth_snapshot *snapshot, const struct waiter *own, struct loaded_queue *loaded,
                        berth_error *error)
{
    int count = own ? (int)(own - snapshot->waiters) : snapshot->waiter_count;

    loaded->queue = (struct queue){.now = milliseconds_now(),
                                   .usage = snapshot->usage,
                                   .grants = snapshot->grants,
                                   .grant_count = snapshot->count};
    if (loaded->parent && !narrow_to_parent(snapshot, loaded))
        return fail_memory(error);
    if (!count)
        return BERTH_OK;
    loaded->queue.ahead = loaded->ahead = arena_array(&loaded->arena, struct queued_job, count);
    if (!loaded->ahead)
        return fail_memory(error);
    for (const struct waiter *waiter = snapshot->waiters; waiter < snapshot->waiters + count; waiter++) {
        if (!is_child_of(waiter->parent, loaded->parent))
            continue;
        int position = loaded->queue.ahead_count++;
        struct queued_job *queued = &loaded->ahead[position];

        *queued = (struct queued_job){.name = waiter->name,
                                      .uid = waiter->uid,
                                      .deadlines = waiter->deadlines,
                                      .passive = waiter->passive};
        if (!queue_protects(&loaded->queue, position))
            continue;
        TRY(compile_waiter(snapshot->machine, waiter, &loaded->arena, &queued->job, error));
        if (queued->job && !(queued->job = local_relate(snapshot, queued->job, true, &loaded->arena)))
            return fail_memory(error);
        TRY(local_read_reservation(snapshot->machine, waiter, &queued->reservation, error));
    }
    return BERTH_OK;
}

berth_status load_own_queue(const struct alloc_op *op, const berth_snapshot *snapshot,
                            struct loaded_queue *loaded, berth_error *error)
{
    TRY(load_queue(snapshot, op->wait.queued ? snapshot_find_waiter(snapshot, op->asked.name) : NULL, loaded,
                   error));
    loaded->job = local_relate(snapshot, op->asked.job, op->wait.queued || op->asked.flags & BERTH_WAS_QUEUED,
                               &loaded->arena);
    return loaded->job ? BERTH_OK : fail_memory(error);
}
