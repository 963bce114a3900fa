/* Keeps the row of a request that waits: its place in the queue, why it waits, and its reservation. */
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/duration.h"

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

/* `before` is its row from the try before, or NULL. */
static berth_status update_waiter(struct alloc_op *op, struct loaded_queue *loaded,
                                  const struct waiter *before, const struct queue_verdict *verdict,
                                  bool *reservation_moved, berth_error *error)
{
    const struct queue *queue = &loaded->queue;
    CLEANUP(strbuf_free) struct strbuf places = {0};

    op->wait.position = queue_position(queue, op->ledger->caller.uid, queue->ahead_count);
    if (verdict->is_reserved)
        write_reservation(&places, op->asked.name, &verdict->reservation);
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
        .reserved_from = verdict->reservation.start,
        .capped = verdict->capped,
        .looked_at = milliseconds_now(),
    };
    if (places.failed || !waiter.reason)
        return fail_memory(error);
    *reservation_moved = before && before->reserved &&
                         (strcmp(before->reserved, strbuf_string(&places)) != 0 ||
                          before->reserved_from != verdict->reservation.start);
    if (!op->parent)
        TRY(peers_publish_waiter(op->ledger, &waiter, *reservation_moved, error));
    return store_update_waiter(op->ledger, &waiter, error);
}

berth_status local_place_in_queue(struct alloc_op *op, berth_snapshot *snapshot, bool *reservation_moved,
                                  berth_error *error)
{
    const struct waiter *own = snapshot_find_waiter(snapshot, op->asked.name);
    CLEANUP(loaded_queue_free) struct loaded_queue loaded = {.parent = op->parent};
    CLEANUP(queue_verdict_free) struct queue_verdict verdict = {0};

    TRY(load_own_queue(op, snapshot, &loaded, error));
    TRY(local_find_verdict(op, snapshot, own, &loaded, &verdict, error));
    if (op->search.is_due)
        return BERTH_OK;
    op->answer = TAKE(verdict.answer);
    op->wait.waits = verdict.waits;
    if (op->wait.waits && !op->wait.queued)
        TRY(quota_check_waiters(local_quota(op->ledger, &loaded), &loaded.queue, &op->answer, &op->wait.waits,
                                error));
    TRY(answer_set_name(op->answer, op->asked.name, error));
    *reservation_moved = own && own->reserved && !op->wait.waits;
    if (!op->wait.waits && own && op->answer->status != BERTH_OK)
        return local_retire_waiter(
            op->ledger, own, op->answer->status == BERTH_NEVER ? OUTCOME_FAILED : OUTCOME_TIMEOUT, error);
    if (!op->wait.waits)
        return op->wait.queued ? store_delete_waiter(op->ledger, op->asked.name, error) : BERTH_OK;
    op->wait.look_again_at =
        verdict.is_stale ? loaded.queue.now : queue_next_deadline(&loaded.queue, op->wait.deadlines);
    if (!op->wait.queued)
        TRY(join_queue(op, &loaded, error));
    return update_waiter(op, &loaded, own, &verdict, reservation_moved, error);
}
