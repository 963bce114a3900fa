#include "ledger/confine.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/duration.h"
#include "base/json.h"
#include "ledger/liveness.h"
#include "ledger/remote.h"
#include "ledger/sql.h"

void confine_forget(berth_answer *grant)
{
    grant->enforcement = NO_ENFORCEMENT;
    grant->cgroup = NULL;
    grant->isolated = grant->filters_devices = false;
    grant->caveats = (struct strings){0};
}

berth_status confine_record(berth_ledger *ledger, const berth_answer *grant, berth_error *error)
{
    struct text answer = {0};

    text_add_answer(&answer, grant);
    const char *const values[] = {answer.data, grant->token};
    berth_status status = answer.failed ? fail_memory(error)
                                        : sql_run(ledger, "UPDATE grants SET answer = ? WHERE token = ?",
                                                  values, NULL, NULL, error);
    text_free(&answer);
    return status;
}

berth_status confine_choose(const berth_ledger *ledger, berth_answer *grant, unsigned flags,
                            berth_error *error)
{
    struct wish wish;

    if (answer_is_pods(grant))
        return fail(error, BERTH_INVALID, "%s is a pod; kubectl exec runs a command in it", grant->name);
    if (answer_is_slurms(grant))
        return fail(error, BERTH_INVALID, "%s is a job of Slurm's; srun runs a command in it", grant->name);
    if (!grant->is_job && !grant->cgroup) {
        TRY(caller_wish(&ledger->caller, ledger->machine->config, flags, &wish, error));
        return enforcement_choose(grant, &wish, error);
    }
    if ((flags & BERTH_ISOLATE && !grant->isolated) || (flags & BERTH_ENFORCE_CGROUP && !grant->cgroup) ||
        (flags & BERTH_ENFORCE_AFFINITY && grant->cgroup))
        return fail(error, BERTH_INVALID,
                    "%s is in use, enforced by %s and %s; a further command gets the same", grant->name,
                    grant->cgroup ? "cgroup" : "affinity", grant->isolated ? "isolated" : "not isolated");
    return BERTH_OK;
}

berth_status berth_ledger_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                               berth_error *error)
{
    berth_status status =
        ledger->socket
            ? remote_call(ledger, "join", json_pack("{sosi}", "name", json_word(name), "flags", (int)flags),
                          (struct results){.answer = answer}, error)
            : ledger_find_own(ledger, name, answer, error);

    if (status == BERTH_OK && !ledger->socket)
        status = confine_choose(ledger, *answer, flags, error);
    if (status == BERTH_OK) {
        (*answer)->joined = true;
    } else {
        berth_answer_free(*answer);
        *answer = NULL;
    }
    return status;
}

static berth_status prepare_arrival(const struct caller *caller, struct arrival *arrival, berth_error *error)
{
    arrival->start_anchor = caller->start_anchor;
    for (struct entrant *entrant = arrival->entrants; entrant < arrival->entrants + arrival->count;
         entrant++) {
        struct process process;

        entrant->start = process_read(entrant->pid, &process) ? process.start : NONE;
        if (entrant->start != NONE && !caller_may_touch(caller, entrant->pid))
            return fail(error, BERTH_FAILED, "process %d is not yours", (int)entrant->pid);
    }
    return BERTH_OK;
}

/* Sets `cancelled` if the job has no grant any more. */
static berth_status record_processes(berth_ledger *ledger, const berth_answer *job,
                                     const struct arrival *arrival, struct arena *arena, bool *cancelled,
                                     berth_error *error)
{
    size_t count = arrival->count;
    pid_t *pids = arena_array(arena, pid_t, count);
    int adopts = ledger->caller.adopts;

    for (size_t i = 0; pids && i < count; i++)
        pids[i] = arrival->entrants[i].pid;
    if (!ledger->caller.served)
        prctl(PR_GET_CHILD_SUBREAPER, &adopts);
    const char *const values[] = {pids ? roll_make(arena, pids, count) : NULL,
                                  adopts ? roll_make(arena, &ledger->caller.pid, 1) : NULL, job->token};
    if (arena->failed)
        return fail_memory(error);
    TRY(sql_run(ledger, "UPDATE grants SET processes = ?, keeper = ? WHERE token = ?", values, NULL, NULL,
                error));
    *cancelled = !sqlite3_changes(ledger->db);
    return *cancelled ? fail(error, BERTH_FAILED, "%s was cancelled before it started", job->name) : BERTH_OK;
}

/* Whoever cancelled the job found its cgroup empty. */
static void end_cancelled(const berth_answer *job)
{
    enum { PAUSE_MS = 10 };

    enforcement_kill(job);
    for (int waited = 0; waited < GRACE_MS && enforcement_is_occupied(job); waited += PAUSE_MS)
        milliseconds_sleep(PAUSE_MS);
}

/* The cgroups are made outside the transaction, so that no other job waits for systemd. */
berth_status confine_job(berth_ledger *ledger, const berth_answer *job, pid_t anchor,
                         struct entrant *entrants, size_t count, berth_error *error)
{
    struct arrival arrival = {entrants, count, anchor, NULL};
    struct arena arena = {0};
    bool cancelled = false;

    TRY(prepare_arrival(&ledger->caller, &arrival, error));
    berth_status applied = enforcement_apply(job, &arrival, error);
    /* Even a failure may have let some processes in. */
    berth_error *later = applied == BERTH_OK ? error : NULL;
    berth_status status = sql_begin(ledger, TRANSACTION_WRITE, later);
    if (status == BERTH_OK) {
        status = record_processes(ledger, job, &arrival, &arena, &cancelled, later);
        status = sql_end(ledger, applied == BERTH_OK ? status : applied, later);
    }
    if (cancelled)
        end_cancelled(job);
    if (cancelled || (status != BERTH_OK && !enforcement_is_occupied(job)))
        enforcement_undo(job);
    arena_free(&arena);
    return status;
}

/* All in one transaction: the last command to leave removes the cgroup, and must not meet one that comes. */
static berth_status confine_command(berth_ledger *ledger, const berth_answer *joined,
                                    struct entrant *entrants, struct snapshot *snapshot, berth_error *error)
{
    unsigned flags = BERTH_ENFORCE_CGROUP | (joined->isolated ? BERTH_ISOLATE : 0);
    struct arrival arrival = {entrants, berth_answer_tasks(joined), ledger->caller.pid, NULL};

    TRY(snapshot_load(ledger, true, snapshot, error));
    const struct entry *entry = snapshot_find(snapshot, joined->name);
    if (!entry || strcmp(entry->grant->token, joined->token) != 0)
        return fail(error, BERTH_FAILED, "%s was released before the command started", joined->name);
    berth_answer *grant = entry->grant;
    if (grant->is_job && !enforcement_is_occupied(grant))
        return fail(error, BERTH_FAILED, "%s is not running", grant->name);
    TRY(prepare_arrival(&ledger->caller, &arrival, error));
    TRY(confine_choose(ledger, grant, flags, error));
    berth_status status = enforcement_apply(grant, &arrival, error);
    if (status != BERTH_OK && !enforcement_is_occupied(grant))
        enforcement_undo(grant);
    return status == BERTH_OK ? confine_record(ledger, grant, error) : status;
}

static berth_status confine_here(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                                 struct arena *arena, berth_error *error)
{
    size_t count = berth_answer_tasks(grant);
    struct entrant *entrants = arena_array(arena, struct entrant, count);
    struct snapshot snapshot;

    if (!entrants)
        return fail_memory(error);
    for (size_t task = 0; task < count; task++)
        entrants[task] = (struct entrant){.pid = pids[task], .task = task};
    if (!grant->joined)
        return confine_job(ledger, grant, ledger->caller.pid, entrants, count, error);
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    berth_status status = sql_end(ledger, confine_command(ledger, grant, entrants, &snapshot, error), error);
    snapshot_free(&snapshot);
    return status;
}

static berth_status confine_remotely(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                                     berth_error *error)
{
    json_t *numbers = json_array();
    int adopts = 0;

    prctl(PR_GET_CHILD_SUBREAPER, &adopts);
    for (size_t task = 0; task < berth_answer_tasks(grant); task++)
        json_push(&numbers, json_integer(pids[task]));
    return remote_call(ledger, "confine",
                       json_pack("{sssssosbsbsb}", "name", grant->name, "token", grant->token, "pids",
                                 numbers, "adopts", adopts, "joined", grant->joined, "isolated",
                                 grant->isolated),
                       (struct results){0}, error);
}

berth_status berth_ledger_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                                  size_t count, berth_error *error)
{
    struct arena arena = {0};

    if (!grant->token || (!grant->is_job && !grant->joined))
        return fail(error, BERTH_INVALID,
                    "this answer comes from neither starting a job nor joining a grant");
    if (count != berth_answer_tasks(grant))
        return fail(error, BERTH_INVALID, "expected a process for each of %zu tasks, found %zu",
                    berth_answer_tasks(grant), count);
    if (grant->joined && !grant->cgroup)
        return BERTH_OK;
    berth_status status = ledger->socket ? confine_remotely(ledger, grant, pids, error)
                                         : confine_here(ledger, grant, pids, &arena, error);
    arena_free(&arena);
    return status;
}
