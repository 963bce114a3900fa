/*
 * The one transaction that makes a grant: lock, load, choose a placement, insert it, commit. The command and
 * berthd choose by the queue. The Kubernetes agent and the Slurm plugin bring a chooser of their own.
 */
#include <inttypes.h>
#include <time.h>

#include "host/power.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "util/doc/json.h"
#include "util/duration.h"
#include "util/hash.h"

berth_status local_hold(struct alloc_op *op, struct arena *arena, const char **holder, berth_error *error)
{
    const berth_ledger *ledger = op->ledger;

    *holder = NULL;
    if (ledger->caller.served)
        return (*holder = pidref_list_make(arena, &ledger->caller.pid, 1)) ? BERTH_OK : fail_memory(error);
    if (op->lease >= 0)
        return BERTH_OK;
    op->lease = store_open_leases(ledger);
    if (op->lease < 0)
        return fail_errno(error, BERTH_FAILED, "cannot open the leases in %s", ledger->place.folder);
    return lease_take(op->lease, op->wait.token.text, LEASE_OF_JOB, error);
}

/* ---- Booking the placement that was chosen ---- */

/* For a script that starts its own tasks. */
static bool join_tasks(struct placement *placement)
{
    const struct task_alloc *total = placement_total(placement, &placement->arena);

    if (!total)
        return false;
    placement->tasks[0] = *total;
    placement->task_count = 1;
    placement->has_tasks = false;
    return true;
}

/* A named grant or a job, which berth itself times and enforces. */
static berth_status complete_own(struct alloc_op *op, const berth_snapshot *snapshot, berth_error *error)
{
    struct grant *grant = &op->answer->grant;
    struct placement *placement = &grant->placement;
    int64_t time_limit = op->asked.job->spec.time;

    /* A manifest may serve as a request, but only the agent holds grants for pods. */
    placement->pod = NULL;
    grant->isolated = grant->unbalanced = false;
    grant->housekeeping = NULL;
    if (op->asked.flags & BERTH_JOIN_TASKS && placement->task_count > 1 && !join_tasks(placement))
        return fail_memory(error);
    if (time_limit != FOREVER) {
        op->answer->time_limit = time_limit;
        grant->expires = divide_up(milliseconds_now() + time_limit, 1000);
    }
    if (placement->machine->origin == ORIGIN_LIVE)
        grant->enforcement = NO_ENFORCEMENT;
    if (!grant_is_job(grant))
        return BERTH_OK;
    for (int i = 0; i < placement->task_count; i++)
        if (idset_is_empty(&placement->tasks[i].cpus))
            return fail(error, BERTH_INVALID,
                        "a job needs CPUs, and this pod has containers with none of their own");
    TRY(op->parent ? step_inherit(snapshot, op->parent, op->asked.flags, grant, error)
                   : enforcement_choose(grant, &op->opts, error));
    grant->launched = op->asked.flags & BERTH_LAUNCHED;
    if (grant->launched && !op->parent)
        grant_set_visible_devices(grant, placement_total(placement, &placement->arena));
    if (placement->arena.failed)
        return fail_memory(error);
    /* The lease comes before the commit, so that no one sees the job without it. */
    return local_hold(op, &placement->arena, &grant->holder, error);
}

/* A pod that is resized stays the same grant, since its processes carry the token. */
static void inherit_identity(struct grant *grant, const struct grant *replaced)
{
    if (grant->kind != BERTH_GRANT_POD || replaced->kind != BERTH_GRANT_POD ||
        strcmp(grant->name, replaced->name) != 0 ||
        strcmp(grant->placement.pod, replaced->placement.pod) != 0)
        return;
    grant->token = arena_string(&grant->placement.arena, replaced->token);
    grant->created = replaced->created;
}

static berth_status book(struct alloc_op *op, const berth_snapshot *snapshot, berth_error *error)
{
    berth_ledger *ledger = op->ledger;
    struct grant *grant = &op->answer->grant;
    struct arena *arena = &grant->placement.arena;
    berth_grant_kind kind = op->asked.kind;

    grant->kind = kind;
    grant->uid = kind == BERTH_GRANT_SLURM ? op->asked.owner : ledger->caller.uid;
    grant->created = time(NULL);
    grant->token = arena_string(arena, op->wait.token.text);
    grant->request = arena_string(arena, op->canonical);
    grant->command = arena_string(arena, op->command);
    if (kind == BERTH_GRANT_JOB || kind == BERTH_GRANT_SLURM)
        grant->boot = arena_string(arena, ledger->boot);
    for (int i = 0; i < snapshot->replaced_count; i++)
        inherit_identity(grant, &snapshot->replaced[i]);
    if (arena->failed)
        return fail_memory(error);
    if (op->asked.job)
        TRY(complete_own(op, snapshot, error));
    else
        grant->enforcement = kind == BERTH_GRANT_POD ? POD_ENFORCEMENT : SLURM_ENFORCEMENT;
    for (int i = 0; i < snapshot->replaced_count; i++)
        TRY(local_retire(ledger, &snapshot->replaced[i], NULL, error));
    return store_insert_grant(ledger, grant, error);
}

/* Whether the last try chose a placement that is still to be booked. */
static bool has_new_placement(const struct alloc_op *op)
{
    return op->answer && op->answer->status == BERTH_OK && op->answer->grant.kind == BERTH_GRANT_NONE &&
           !op->wait.waits;
}

/* ---- Choosing by the queue ---- */

/* Repeating an allocation gives the same grant. */
static berth_status repeat(struct alloc_op *op, const struct grant *grant, berth_error *error)
{
    const struct caller *caller = &op->ledger->caller;
    json_auto_t *earlier = NULL;
    json_auto_t *present = NULL;

    if (caller->served && grant->uid != caller->uid)
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by another user", grant->name);
    if (op->command || grant_is_job(grant))
        return fail(error, BERTH_INVALID, "the name \"%s\" is taken by %s", grant->name,
                    grant_is_job(grant) ? "a running job"
                                        : "a named grant; berth exec runs a command inside it");
    TRY(json_read_stored(grant->request, &earlier, error));
    TRY(json_read_stored(op->canonical, &present, error));
    if (!json_equal(earlier, present))
        return fail(error, BERTH_INVALID, "\"%s\" is already granted, for another request: %s", grant->name,
                    grant->request);
    return answer_from_grant(grant, &op->answer, error);
}

/* berthd may have been killed between granting a waiter's request and saying so. */
static berth_status recover(struct alloc_op *op, const struct grant *grant, berth_error *error)
{
    TRY(answer_from_grant(grant, &op->answer, error));
    if (grant->expires)
        op->answer->time_limit = MAX(grant->expires * 1000 - milliseconds_now(), 1);
    return BERTH_OK;
}

static berth_status name_job(struct alloc_op *op, const berth_snapshot *snapshot, berth_error *error)
{
    const char *name;
    int64_t number;

    TRY(store_count_ever(op->ledger, true, &number, error));
    do
        name = op->parent && strlen(op->parent->name) < MAX_NAME_LENGTH / 2
                   ? arena_printf(&op->arena, "%s.%" PRId64, op->parent->name, ++number)
                   : arena_printf(&op->arena, "job-%" PRId64, ++number);
    while (snapshot_has_name(snapshot, name));
    op->asked.name = name;
    return name ? BERTH_OK : fail_memory(error);
}

static berth_status choose_by_queue(struct alloc_op *op, berth_snapshot *snapshot, bool *reservation_moved,
                                    berth_error *error)
{
    op->parent = op->command ? local_enclosing_grant(op->ledger, snapshot) : NULL;
    if (!op->asked.name)
        TRY(name_job(op, snapshot, error));
    struct grant *grant = snapshot_find(snapshot, op->asked.name);
    if (grant && grant->leftovers && !grant_is_job(grant))
        TRY(local_free_name(op->ledger, snapshot, TAKE(grant), error));
    if (grant && grant->uid == op->ledger->caller.uid && strcmp(grant->token, op->wait.token.text) == 0)
        return recover(op, grant, error);
    TRY(local_check_waiter(op, snapshot, error));
    return grant ? repeat(op, grant, error) : local_place_in_queue(op, snapshot, reservation_moved, error);
}

/* ---- Choosing by the caller's chooser ---- */

/* The chooser is the caller's code, so the ledger makes sure that it takes nothing of another grant's. */
static berth_status ask_chooser(struct alloc_op *op, berth_snapshot *snapshot, berth_error *error)
{
    berth_error unwanted;

    TRY(op->asked.choose(snapshot, op->asked.context, &op->answer, error ? error : &unwanted));
    if (op->answer && op->asked.name && op->answer->grant.kind == BERTH_GRANT_NONE)
        TRY(answer_set_name(op->answer, op->asked.name, error));
    if (!has_new_placement(op))
        return BERTH_OK;
    const struct grant *grant = &op->answer->grant;
    if (!grant->name || snapshot_find(snapshot, grant->name))
        return fail(error, BERTH_INVALID, "the grant needs a name that is not taken");
    if (op->asked.kind == BERTH_GRANT_POD && !grant->placement.pod)
        return fail(error, BERTH_INVALID, "%s is not the placement of a pod with a UID", grant->name);
    if (grant->placement.machine != snapshot->machine || !usage_has_room(snapshot->usage, &grant->placement))
        return fail(error, BERTH_INVALID, "the placement that was chosen for %s is not free", grant->name);
    op->asked.name = arena_string(&op->arena, grant->name);
    return op->asked.name ? BERTH_OK : fail_memory(error);
}

/* ---- One try ---- */

/* With no time given the deadlines stay 0, so that a clock set back cannot make a request wait. */
static struct deadlines deadlines_of(const struct job_spec *spec, int64_t now)
{
    struct deadlines deadlines = {0};

    if (spec->prefer_for)
        deadlines.give_up_at = deadlines.prefer_until = moment_after(now, spec->prefer_for);
    if (spec->wait > spec->prefer_for)
        deadlines.give_up_at = moment_after(now, spec->wait);
    return deadlines;
}

/* All that can be done, or can fail, before the ledger is locked or made. */
static berth_status prepare(struct alloc_op *op, berth_error *error)
{
    const berth_ledger *ledger = op->ledger;
    const berth_job *job = op->asked.job;
    CLEANUP(strbuf_free) struct strbuf canonical = {0};

    if (op->command)
        TRY(caller_enforce_opts(&ledger->caller, ledger->machine->config, op->asked.flags, &op->opts, error));
    if (!op->wait.queued) {
        op->wait = (struct wait_state){0};
        if (job)
            op->wait.deadlines = deadlines_of(&job->spec, milliseconds_now());
        TRY(token_new(&op->wait.token, error));
    }
    if (job)
        strbuf_add_json(&canonical, job_canonical(job));
    else
        strbuf_add(&canonical, op->asked.record ? op->asked.record : "{}");
    op->canonical = canonical.failed ? NULL : arena_string(&op->arena, strbuf_string(&canonical));
    return op->canonical ? BERTH_OK : fail_memory(error);
}

/* A request that has waited or searched compares the grants with those that it met then. */
static bool looks_at_other_grants(const struct alloc_op *op)
{
    const berth_ledger *ledger = op->ledger;
    const struct quota quota = {ledger->caller.uid, ledger->caller.caps};

    return op->asked.choose || op->asked.job->spec.relation_count || op->wait.queued || op->search.count ||
           (op->command && local_callers_mark(ledger) > 0) ||
           quota_limits_anything(quota, ledger->machine->config);
}

/*
 * Sets `collided` and changes nothing if another ledger of the host has just taken some of the placement. Nor
 * does it change anything if a long search is due.
 */
static berth_status try_once(struct alloc_op *op, bool *collided, berth_error *error)
{
    berth_ledger *ledger = op->ledger;
    CLEANUP(store_rollback) struct transaction transaction = {0};
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    bool reservation_moved = false;

    TRY(store_begin(ledger, op->asked.kind == BERTH_GRANT_NAMED ? TRANSACTION_DURABLE : TRANSACTION_WRITE,
                    &transaction, error));
    TRY(looks_at_other_grants(op) ? local_load(ledger, true, &snapshot, error)
                                  : local_load_summed(ledger, op->asked.name, &snapshot, error));
    TRY(op->asked.choose ? ask_chooser(op, snapshot, error)
                         : choose_by_queue(op, snapshot, &reservation_moved, error));
    if (op->search.is_due)
        return BERTH_OK;
    bool books = has_new_placement(op);
    berth_status status = books ? book(op, snapshot, error) : BERTH_OK;
    if (status == BERTH_OK && books)
        status = peers_claim(ledger, snapshot, &op->answer->grant, collided, error);
    bool applies = status == BERTH_OK && books && !*collided;
    if (applies)
        status = power_apply(&op->answer->grant, error);
    if (status == BERTH_OK && !*collided)
        status = store_commit(&transaction, error);
    if (applies && status != BERTH_OK)
        power_restore(&op->answer->grant);
    if (books && (status != BERTH_OK || *collided))
        peers_withdraw(&ledger->peers, op->wait.token.text, PUBLISHED_GRANT);
    else if (status == BERTH_OK && !op->wait.waits)
        peers_withdraw(&ledger->peers, op->wait.token.text, PUBLISHED_WAITER);
    /* Later waiters may fit now. */
    if (reservation_moved || (books && snapshot->replaced_count))
        local_announce(ledger);
    return status;
}

/* Both sides of a collision may give way, so each pauses for a time of its own. */
static void back_off(const struct alloc_op *op, int attempt)
{
    enum { LONGEST_SHIFT = 7 };
    uint64_t random = hash_bytes(strtoull(op->wait.token.text, NULL, 16), &attempt, sizeof attempt) >> 32;

    milliseconds_sleep((int64_t)(random % (2U << MIN(attempt, LONGEST_SHIFT))));
}

berth_status local_allocate(struct alloc_op *op, berth_error *error)
{
    enum { MAX_ATTEMPTS = 64 };
    const char *name = op->asked.name;

    op->wait.waits = false;
    queue_verdict_free(&op->search.verdict);
    op->search = (struct long_search){0};
    if (!op->canonical)
        TRY(prepare(op, error));
    const struct wait_state before = op->wait;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        bool collided = false;

        answer_replace(&op->answer, NULL);
        berth_status status = try_once(op, &collided, error);
        op->parent = NULL;
        if (status != BERTH_OK || !(collided || op->search.is_due))
            return status;
        op->asked.name = name;
        op->wait = before;
        if (collided)
            back_off(op, attempt);
        else
            TRY(local_search_unlocked(op, error));
    }
    return fail(error, BERTH_FAILED, "other users took the same resources at the same moment %d times",
                MAX_ATTEMPTS);
}
