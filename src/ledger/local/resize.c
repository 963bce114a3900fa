/*
 * berth resize, in the ledger. A trial decides on a snapshot, with the ledger unlocked, and
 * solver/move/resize.c finds its placement. All is then decided again under the lock, but for the search.
 * move.c puts the result in force.
 */
#include "solver/move/resize.h"

#include "host/move/move.h"
#include "ledger/local/local.h"
#include "ledger/store/store.h"
#include "solver/move/changed_request.h"
#include "util/doc/json.h"
#include "util/duration.h"

/* One try. */
struct resize {
    berth_ledger *ledger;
    const berth_request *changes;
    berth_snapshot *snapshot;
    struct loaded_queue loaded;
    const struct grant *grant; /* in the snapshot */
    const berth_job *job;
    int64_t expires;
    berth_answer *answer; /* a refusal, or the changed grant */
    struct resize *trial; /* whose placement to take; NULL to search for one */
    bool again;           /* it is too early to tell, or the placement was lost to another job */
    berth_error *error;
};

static void resize_free(struct resize *resize)
{
    berth_answer_free(resize->answer);
    loaded_queue_free(&resize->loaded);
    berth_snapshot_free(resize->snapshot);
}

static berth_status check_resizable(const struct grant *grant, berth_error *error)
{
    const char *why = NULL;

    if (grant->kind == BERTH_GRANT_POD || grant->placement.container_count)
        why = "is a pod's, and changes with the pod's resources";
    else if (grant->kind == BERTH_GRANT_SLURM)
        why = "is a job of Slurm's";
    else if (grant->step_of)
        why = "is a step, and only its job can be resized";
    else if (grant->outcome || (grant->leftovers && !grant_is_job(grant)))
        why = "is ending";
    return why ? fail(error, BERTH_INVALID, "%s %s", grant->name, why) : BERTH_OK;
}

/* What the processes were told or have set for themselves at their start cannot be changed from outside. */
static berth_status check_running(const struct grant *grant, const struct resident *resident,
                                  berth_error *error)
{
    const char *what = NULL;

    if (!grant_is_job(grant) && !grant->joined)
        return BERTH_OK;
    if (resident->spec.total != grant->placement.task_count)
        what = "the number of its tasks, or the tasks of a batch script,";
    else if (resident_changes_devices(resident))
        what = "its devices";
    for (int i = 0; !what && i < resident->spec.total; i++)
        if (resident->spec.tasks[i].mem_mode != grant->placement.tasks[i].mem_mode &&
            !idset_is_empty(&grant->placement.tasks[i].bound))
            what = "its mem-mode";
    return what ? fail(error, BERTH_INVALID, "%s is running, so %s cannot be changed", grant->name, what)
                : BERTH_OK;
}

static berth_status refuse(struct resize *resize, const char *resource, const char *reason)
{
    answer_replace(&resize->answer, NULL);
    TRY(answer_refuse(resize->snapshot->machine, BERTH_BUSY, reason, &resize->answer, resize->error));
    resize->answer->refusal.resource = resource;
    return BERTH_OK;
}

/* A time limit counts from the start of the grant, as it does when it is first given. */
static berth_status change_time(struct resize *resize)
{
    const struct grant *grant = resize->grant;
    struct arena *arena = &resize->loaded.arena;
    int64_t limit = resize->job->spec.time;

    resize->expires = grant->expires;
    if (!berth_request_has(resize->changes, "time"))
        return BERTH_OK;
    resize->expires = limit == FOREVER ? 0 : grant->created + divide_up(limit, 1000) + 1;
    if (resize->expires && resize->expires * 1000 <= milliseconds_now())
        return fail(resize->error, BERTH_INVALID,
                    "the time limit counts from the start of %s, which was %d seconds ago", grant->name,
                    (int)(milliseconds_now() / 1000 - grant->created));
    const struct queued_job *delayed =
        queue_find_delayed(&resize->loaded.queue, grant, resize->expires, arena);
    if (arena->failed)
        return fail_memory(resize->error);
    return delayed ? refuse(resize, "time",
                            arena_printf(arena, "more time would delay %s, which waits for its end",
                                         delayed->name))
                   : BERTH_OK;
}

static berth_status check_memory_in_use(struct resize *resize)
{
    struct overuse overuse;

    if (resize->snapshot->machine->origin != ORIGIN_LIVE)
        return BERTH_OK;
    TRY(overuse_find(resize->grant, &resize->answer->grant.placement, caller_reach(&resize->ledger->caller),
                     &overuse, resize->error));
    if (!overuse.used)
        return BERTH_OK;
    return refuse(resize, overuse.page_size ? "hugepages" : "memory",
                  arena_printf(&resize->loaded.arena, "it uses %s of %s, which is more than the %s asked for",
                               size_rounded(overuse.used).text, overuse.page_size ? "huge pages" : "memory",
                               size_rounded(overuse.limit).text));
}

/* Placing takes CPUs that the caller cannot use for lost, and would move the job off them. */
static berth_status check_reach(const struct grant *grant, berth_error *error)
{
    const berth_machine *machine = grant->placement.machine;
    struct idset hidden = grant_cpus(grant);

    idset_intersect(&hidden, &machine->cpus);
    idset_subtract(&hidden, &machine->allowed_cpus);
    return idset_is_empty(&hidden) || grant->isolated
               ? BERTH_OK
               : fail(error, BERTH_FAILED, "%s has %s, outside the cpuset that berth was started in",
                      grant->name, idset_named("CPU", &hidden).text);
}

static berth_status take_from_trial(struct resize *resize, struct resident *resident,
                                    const struct host_usage *others)
{
    struct resize *trial = resize->trial;
    bool may = false;

    if (resident_changes_devices(resident))
        resident_unpin_devices(resident);
    if (grant_is_unchanged(resize->grant, trial->grant))
        TRY(resident_may_take(resident, others, &trial->answer->grant.placement, &may, resize->error));
    resize->answer = may ? TAKE(trial->answer) : NULL;
    resize->again = !may;
    return BERTH_OK;
}

static berth_status change_placement(struct resize *resize)
{
    const struct caller *caller = &resize->ledger->caller;
    const struct grant *grant = resize->grant;
    struct arena *arena = &resize->loaded.arena;
    berth_error *error = resize->error;
    struct resident resident;
    struct queue_view view;

    TRY(check_reach(grant, error));
    TRY(local_resident(resize->snapshot, grant, resize->job, resize->changes, arena, &resident, error));
    TRY(check_running(grant, &resident, error));
    TRY(queue_view(&resize->loaded.queue, resize->expires ? resize->expires * 1000 : FOREVER, arena, &view,
                   error));
    usage_unbook(&view.usage, &grant->placement);
    TRY(resize->trial ? take_from_trial(resize, &resident, &view.usage)
                      : resize_place(&resident, &view.usage, arena, &resize->answer, error));
    if (resize->again)
        return BERTH_OK;
    queue_explain(&view, resize->answer);
    if (resize->answer->status == BERTH_OK)
        TRY(quota_check_answer((struct quota){grant->uid, caller->uid == grant->uid ? caller->caps : NULL},
                               &resize->loaded.queue, grant, &resident.spec, &resize->answer, error));
    return resize->answer->status == BERTH_OK ? check_memory_in_use(resize) : BERTH_OK;
}

/* Makes the answer, which is a new placement or else NULL, the changed grant. */
static berth_status complete(struct resize *resize)
{
    CLEANUP(berth_answer_freep) berth_answer *placed = TAKE(resize->answer);
    struct strbuf request = {0};

    TRY(answer_from_grant(resize->grant, &resize->answer, resize->error));
    struct grant *changed = &resize->answer->grant;
    struct arena *arena = &changed->placement.arena;
    if (placed)
        grant_set_placement(changed, &placed->grant.placement);
    strbuf_add_json(&request, job_canonical(resize->job));
    changed->request = arena_take(arena, &request);
    changed->expires = resize->expires;
    changed->power = resize->job->spec.power;
    changed->movable = resize->job->spec.movable;
    changed->problems = (struct strings){0};
    return arena->failed ? fail_memory(resize->error) : BERTH_OK;
}

static bool is_refused(const struct resize *resize)
{
    return resize->answer && resize->answer->status != BERTH_OK;
}

static berth_status decide_on_snapshot(struct resize *resize, const char *token)
{
    const struct grant *grant = resize->grant = snapshot_find_token(resize->snapshot, token);
    berth_error *error = resize->error;

    if (!grant)
        return fail(error, BERTH_FAILED, "the grant has just ended");
    TRY(check_resizable(grant, error));
    TRY(changed_request_compile(grant->request, resize->changes, resize->ledger->machine,
                                &resize->loaded.arena, &resize->job, error));
    if ((resize->again = grant_is_unsettled(grant)))
        return BERTH_OK;
    TRY(load_queue(resize->snapshot, NULL, &resize->loaded, error));
    TRY(change_time(resize));
    if (!resize->answer && changes_placement(resize->changes))
        TRY(change_placement(resize));
    return is_refused(resize) ? answer_set_name(resize->answer, grant->name, error) : BERTH_OK;
}

static berth_status decide_and_commit(struct resize *resize, const char *token)
{
    CLEANUP(store_rollback) struct transaction transaction = {0};
    berth_ledger *ledger = resize->ledger;
    berth_error *error = resize->error;

    TRY(store_begin(ledger, TRANSACTION_DURABLE, &transaction, error));
    TRY(local_load(ledger, true, &resize->snapshot, error));
    TRY(decide_on_snapshot(resize, token));
    if (resize->again || is_refused(resize))
        return store_commit(&transaction, error);
    TRY(complete(resize));
    usage_unbook(resize->snapshot->usage, &resize->grant->placement);
    TRY(local_book_move(ledger, resize->snapshot, resize->grant, &resize->answer->grant, &resize->again,
                        error));
    return resize->again ? BERTH_OK : store_commit(&transaction, error);
}

static berth_status try_unlocked(struct resize *trial, const char *token)
{
    TRY(local_snapshot(trial->ledger, &trial->snapshot, trial->error));
    return decide_on_snapshot(trial, token);
}

berth_status local_resize(berth_ledger *ledger, const char *name, const berth_request *changes,
                          berth_answer **answer, berth_error *error)
{
    enum { PATIENCE_MS = 40 * 1000, PAUSE_MS = 50 };
    /* After so many lost places it searches under the lock, or a busy host could put it off for good. */
    enum { MAX_LOSSES = 5 };
    CLEANUP(berth_answer_freep) berth_answer *found = NULL;
    int losses = 0;

    TRY(local_find_own(ledger, name, &found, error));
    for (int64_t end = milliseconds_steady() + PATIENCE_MS; milliseconds_steady() < end;) {
        CLEANUP(resize_free) struct resize trial = {ledger, changes, .error = error};
        CLEANUP(resize_free) struct resize resize = trial;

        if (losses < MAX_LOSSES) {
            TRY(try_unlocked(&trial, found->grant.token));
            resize.trial = &trial;
        }
        if (is_refused(&trial))
            return answer_hand_over(&trial.answer, answer, error);
        if (!trial.again)
            TRY(decide_and_commit(&resize, found->grant.token));
        if (trial.again || resize.again) {
            losses += resize.again;
            milliseconds_sleep(PAUSE_MS + getpid() % PAUSE_MS);
            continue;
        }
        if (!is_refused(&resize))
            TRY(local_carry_out(ledger, &resize.answer->grant, error));
        return answer_hand_over(&resize.answer, answer, error);
    }
    return fail(error, BERTH_FAILED, "%s is still being moved by an earlier change; nothing was changed",
                name);
}
