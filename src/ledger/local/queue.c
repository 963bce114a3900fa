/* Between the ledger's rows and the queue's policy, which is in backfill.c: loads a queue, and stores the
 * result. */
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "solver/place.h"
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

/* A place that cannot be read is passed over: the waiter writes its reservation anew at its next try. */
static berth_status read_reservation(const berth_machine *machine, const struct waiter *waiter,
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

static void write_reservation(struct strbuf *text, const char *name, const struct reservation *reservation)
{
    strbuf_add(text, "[");
    for (int i = 0; i < reservation->count; i++) {
        CLEANUP(strbuf_free) struct strbuf place = {0};

        strbuf_add_grant(&place, &(struct grant){.placement = reservation->places[i], .name = name});
        strbuf_printf(text, "%s%s", i ? ", " : "", strbuf_string(&place));
        text->failed |= place.failed;
    }
    strbuf_add(text, "]");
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
        TRY(read_reservation(snapshot->machine, waiter, &queued->reservation, error));
    }
    return BERTH_OK;
}

/* A step takes nothing that its job does not hold already. */
static struct quota quota_of(const berth_ledger *ledger, const struct loaded_queue *loaded)
{
    return (struct quota){ledger->caller.uid, loaded->parent ? NULL : ledger->caller.caps};
}

static berth_status place_for_caller(const berth_ledger *ledger, const berth_snapshot *snapshot,
                                     const struct loaded_queue *loaded, const berth_job *job, unsigned flags,
                                     berth_answer **answer, bool *capped, berth_error *error)
{
    *capped = snapshot->slurm_host != NULL;
    if (snapshot->slurm_host)
        return answer_refuse(snapshot->machine, BERTH_NEVER, snapshot->slurm_host, answer, error);
    TRY(quota_place(quota_of(ledger, loaded), &loaded->queue, job, flags, answer, capped, error));
    if (loaded->parent && (*answer)->status != BERTH_OK)
        return step_explain(snapshot, loaded->parent, job, *answer, error);
    return BERTH_OK;
}

berth_status local_plan(berth_ledger *ledger, const berth_job *job, unsigned flags, berth_answer **answer,
                        berth_error *error)
{
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    CLEANUP(loaded_queue_free) struct loaded_queue loaded = {0};
    CLEANUP(berth_answer_freep) berth_answer *placed = NULL;
    bool capped;

    TRY(local_snapshot(ledger, &snapshot, error));
    loaded.parent = local_enclosing_grant(ledger, snapshot);
    TRY(load_queue(snapshot, NULL, &loaded, error));
    if (!(job = local_relate(snapshot, job, flags & BERTH_WAS_QUEUED, &loaded.arena)))
        return fail_memory(error);
    TRY(place_for_caller(ledger, snapshot, &loaded, job, flags, &placed, &capped, error));
    *answer = TAKE(placed);
    return BERTH_OK;
}

berth_status local_check_waiter(struct alloc_op *op, berth_snapshot *snapshot, berth_error *error)
{
    struct waiter *waiter = snapshot_find_waiter(snapshot, op->asked.name);

    if (!op->wait.queued)
        return waiter
                   ? fail(error, BERTH_INVALID, "the name \"%s\" is taken by a waiting request", waiter->name)
                   : BERTH_OK;
    if (!waiter || waiter->uid != op->ledger->caller.uid || strcmp(waiter->token, op->wait.token.text) != 0)
        return fail(error, BERTH_FAILED, "%s was cancelled while it waited", op->asked.name);
    if (strcmp(waiter->request, op->canonical) == 0)
        return BERTH_OK;
    /* A place in the queue is for one request. Another, or the same under new defaults, starts at the back.
     */
    op->wait.queued = false;
    const struct waiter *end = snapshot->waiters + snapshot->waiter_count--;
    memmove(waiter, waiter + 1, (size_t)(end - waiter - 1) * sizeof *waiter);
    return store_delete_waiter(op->ledger, op->asked.name, error);
}

static berth_status join_queue(struct alloc_op *op, struct loaded_queue *loaded, berth_error *error)
{
    berth_ledger *ledger = op->ledger;
    struct arena *arena = &loaded->arena;
    struct waiter waiter = {.name = op->asked.name,
                            .uid = ledger->caller.uid,
                            .created = loaded->queue.now / 1000,
                            .command = op->command,
                            .token = op->wait.token.text,
                            .request = op->canonical,
                            .boot = ledger->boot,
                            .cpus = idset_string(arena, &ledger->machine->allowed_cpus),
                            .deadlines = op->wait.deadlines,
                            .parent = op->parent ? op->parent->token : NULL};

    if (!waiter.cpus)
        return fail_memory(error);
    TRY(local_hold(op, arena, &waiter.holder, error));
    op->wait.queued = true;
    return store_insert_waiter(ledger, &waiter, error);
}

/* What the last try found out, for a job that goes on waiting. */
struct try_result {
    bool capped;
    int max_unmet;
};

/* Stores why it waits, and its reservation. `before` is its row from the try before, or NULL. */
static berth_status update_waiter(struct alloc_op *op, struct loaded_queue *loaded,
                                  const struct waiter *before, struct try_result result,
                                  bool *reservation_moved, berth_error *error)
{
    const struct queue *queue = &loaded->queue;
    bool has_quota = quota_limits_anything(quota_of(op->ledger, loaded), op->ledger->machine->config);
    CLEANUP(reservation_free) struct reservation reservation = {0};
    CLEANUP(strbuf_free) struct strbuf places = {0};

    op->wait.position = queue_position(queue, op->ledger->caller.uid, queue->ahead_count);
    if (!result.capped && queue_reserves_at(op->wait.position, has_quota)) {
        TRY(queue_reserve(queue, loaded->job, result.max_unmet, has_quota, &reservation, error));
        write_reservation(&places, op->asked.name, &reservation);
    }
    const struct waiter waiter = {
        .name = op->asked.name,
        .token = op->wait.token.text,
        .created = before ? before->created : queue->now / 1000,
        .command = op->command,
        .deadlines = op->wait.deadlines,
        .reason = op->answer->status == BERTH_OK ? arena_printf(&loaded->arena, "it could start, but %s",
                                                                berth_answer_note(op->answer, 0))
                                                 : op->answer->refusal.reason,
        .reserved = places.data,
        .reserved_from = reservation.start,
        .capped = result.capped,
        .looked_at = milliseconds_now(),
    };
    if (places.failed || !waiter.reason)
        return fail_memory(error);
    *reservation_moved =
        before && before->reserved &&
        (strcmp(before->reserved, strbuf_string(&places)) != 0 || before->reserved_from != reservation.start);
    if (!op->parent)
        TRY(peers_publish_waiter(op->ledger, &waiter, *reservation_moved, error));
    return store_update_waiter(op->ledger, &waiter, error);
}

/* Sets the operation's answer, and whether it waits. */
static berth_status try_to_place(struct alloc_op *op, const berth_snapshot *snapshot,
                                 const struct loaded_queue *loaded, struct try_result *result,
                                 berth_error *error)
{
    const struct queue *queue = &loaded->queue;
    const berth_job *job = loaded->job;
    struct wait_state *wait = &op->wait;
    /* Nobody reads the suggestions of a request that waits on. */
    unsigned flags = queue->now < wait->deadlines.give_up_at ? 0 : op->asked.flags;

    TRY(place_for_caller(op->ledger, snapshot, loaded, job, flags, &op->answer, &result->capped, error));
    if (op->answer->status == BERTH_NEVER && flags != op->asked.flags && !result->capped) {
        answer_replace(&op->answer, NULL);
        TRY(place_for_caller(op->ledger, snapshot, loaded, job, op->asked.flags, &op->answer, &result->capped,
                             error));
    }
    TRY(queue_tolerance(queue, job, wait->deadlines, &result->max_unmet, error));
    wait->waits = queue_keeps_waiting(queue, op->answer, wait->deadlines, result->max_unmet);
    if (wait->waits && !wait->queued)
        TRY(quota_check_waiters(quota_of(op->ledger, loaded), queue, &op->answer, &wait->waits, error));
    return answer_set_name(op->answer, op->asked.name, error);
}

berth_status local_place_in_queue(struct alloc_op *op, berth_snapshot *snapshot, bool *reservation_moved,
                                  berth_error *error)
{
    const struct waiter *own = snapshot_find_waiter(snapshot, op->asked.name);
    CLEANUP(loaded_queue_free) struct loaded_queue loaded = {.parent = op->parent};
    struct try_result result;

    TRY(load_queue(snapshot, own, &loaded, error));
    loaded.job = local_relate(snapshot, op->asked.job, op->wait.queued || op->asked.flags & BERTH_WAS_QUEUED,
                              &loaded.arena);
    if (!loaded.job)
        return fail_memory(error);
    TRY(try_to_place(op, snapshot, &loaded, &result, error));
    *reservation_moved = own && own->reserved && !op->wait.waits;
    if (!op->wait.waits && own && op->answer->status != BERTH_OK)
        return local_retire_waiter(
            op->ledger, own, op->answer->status == BERTH_NEVER ? OUTCOME_FAILED : OUTCOME_TIMEOUT, error);
    if (!op->wait.waits)
        return op->wait.queued ? store_delete_waiter(op->ledger, op->asked.name, error) : BERTH_OK;
    op->wait.look_again_at = queue_next_deadline(&loaded.queue, op->wait.deadlines);
    if (!op->wait.queued)
        TRY(join_queue(op, &loaded, error));
    return update_waiter(op, &loaded, own, result, reservation_moved, error);
}
