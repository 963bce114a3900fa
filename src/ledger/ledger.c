/* Opening a ledger, and the public calls that take no new grant. */
#include "ledger/ledger.h"

#include "host/track/mark.h"
#include "ledger/store/store.h"
#include "solver/cluster/cluster.h"
#include "solver/move/changed_request.h"
#include "util/duration.h"
#include "util/file.h"

static berth_status open_as(const struct caller *caller, const char *folder, const berth_machine *machine,
                            unsigned flags, berth_ledger **ledger, berth_error *error)
{
    CLEANUP(berth_ledger_closep) berth_ledger *opened = malloc(sizeof *opened);
    char boot[64] = "";

    *ledger = NULL;
    if (!opened)
        return fail_memory(error);
    *opened = (berth_ledger){.ops = &local_ops,
                             .machine = machine,
                             .caller = *caller,
                             .may_create = flags & BERTH_OPEN_CREATE,
                             .leases = -1,
                             .writer_lock = -1,
                             .command_lease = -1,
                             .peers = PEERS_INIT};
    file_read_line(boot, sizeof boot, "/proc/sys/kernel/random/boot_id");
    if (!(opened->boot = arena_string(&opened->arena, boot)))
        return fail_memory(error);
    if (machine->host_count && !folder) {
        opened->place.description = "none; a cluster has no ledger";
    } else {
        TRY(ledger_locate(opened, folder, error));
        if (opened->ops->open)
            TRY(opened->ops->open(opened, error));
    }
    *ledger = TAKE(opened);
    return BERTH_OK;
}

berth_status berth_ledger_open(const char *folder, const berth_machine *machine, unsigned flags,
                               berth_ledger **ledger, berth_error *error)
{
    const struct caller self = {.uid = geteuid(), .pid = getpid(), .admin = true};

    return open_as(&self, folder, machine, flags, ledger, error);
}

berth_status ledger_open_for(const struct caller *caller, const berth_machine *machine, berth_ledger **ledger,
                             berth_error *error)
{
    return open_as(caller, NULL, machine, BERTH_OPEN_CREATE, ledger, error);
}

void berth_ledger_close(berth_ledger *ledger)
{
    if (!ledger)
        return;
    store_disconnect(ledger);
    for (const struct served_machine *served = ledger->served; served; served = served->earlier) {
        berth_machine_free(served->machine);
        berth_config_free(served->config);
        json_decref(served->site);
    }
    closep(&ledger->leases);
    closep(&ledger->writer_lock);
    closep(&ledger->command_lease);
    peers_free(&ledger->peers);
    arena_free(&ledger->warning_arena);
    arena_free(&ledger->arena);
    free(ledger);
}

const char *berth_ledger_describe(const berth_ledger *ledger)
{
    return ledger->place.description;
}

const char *berth_ledger_warning(const berth_ledger *ledger, size_t index)
{
    return index < (size_t)ledger->warnings.count ? ledger->warnings.item[index] : NULL;
}

berth_status ledger_set_warnings(berth_ledger *ledger, const struct strings *warnings, berth_error *error)
{
    arena_free(&ledger->warning_arena);
    ledger->warnings = (struct strings){0};
    for (int i = 0; i < warnings->count; i++)
        strings_add(&ledger->warning_arena, &ledger->warnings, warnings->item[i]);
    return ledger->warning_arena.failed ? fail_memory(error) : BERTH_OK;
}

bool ledger_has_rebooted(const berth_ledger *ledger, const char *boot)
{
    return boot && *boot && *ledger->boot && strcmp(boot, ledger->boot) != 0;
}

berth_status ledger_check_job(const berth_ledger *ledger, const berth_job *job, unsigned flags,
                              berth_error *error)
{
    if (job && job->machine != ledger->machine)
        return fail(error, BERTH_INVALID, "the job was compiled for another machine than the ledger's");
    return check_place_flags(flags, error);
}

/* ---- Looking ---- */

berth_status berth_ledger_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error)
{
    *snapshot = NULL;
    return ledger->ops->snapshot(ledger, snapshot, error);
}

berth_status berth_ledger_find(berth_ledger *ledger, const char *name, berth_answer **answer,
                               berth_error *error)
{
    *answer = NULL;
    return ledger->ops->find(ledger, name, answer, error);
}

berth_status berth_ledger_plan_job(berth_ledger *ledger, const berth_job *job, unsigned flags,
                                   berth_answer **answer, berth_error *error)
{
    *answer = NULL;
    TRY(ledger_check_job(ledger, job, flags, error));
    if (!ledger->machine->host_count)
        return ledger->ops->plan(ledger, job, flags, answer, error);
    CLEANUP(berth_state_freep) berth_state *idle = berth_state_new(ledger->machine);
    return idle ? berth_state_place(idle, job, NULL, flags, answer, error) : fail_memory(error);
}

berth_status berth_ledger_plan(berth_ledger *ledger, const berth_request *request, unsigned flags,
                               berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    *answer = NULL;
    TRY(berth_job_compile(request, ledger->machine, &job, error));
    return berth_ledger_plan_job(ledger, job, flags, answer, error);
}

/* ---- Giving up ---- */

static berth_status release(berth_ledger *ledger, struct release release, bool *released, berth_error *error)
{
    bool unwanted;

    released = released ? released : &unwanted;
    *released = false;
    if (!word_is_name(release.name))
        return fail(error, BERTH_INVALID, "expected a name of printable text, found \"%s\"", release.name);
    return ledger->ops->release(ledger, release, released, error);
}

berth_status berth_ledger_release(berth_ledger *ledger, const char *name, bool *released, berth_error *error)
{
    return release(ledger, (struct release){.name = name, .durable = true}, released, error);
}

static berth_status check_is_grant(const struct grant *grant, berth_error *error)
{
    return grant->token ? BERTH_OK : fail(error, BERTH_INVALID, "this answer is not a grant in a ledger");
}

berth_status ledger_release_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error)
{
    TRY(check_is_grant(grant, error));
    if (grant_is_job(grant))
        return fail(error, BERTH_INVALID, "%s is a job; berth_ledger_finish() gives up its grant",
                    grant->name);
    return release(ledger, (struct release){grant->name, grant->token, grant->kind == BERTH_GRANT_NAMED},
                   NULL, error);
}

berth_status berth_ledger_release_grant(berth_ledger *ledger, const berth_answer *grant, berth_error *error)
{
    return ledger_release_grant(ledger, &grant->grant, error);
}

berth_status berth_ledger_drain(berth_ledger *ledger, const char *target, berth_error *error)
{
    return ledger->ops->drain(ledger, DRAIN, target, error);
}

berth_status berth_ledger_resume(berth_ledger *ledger, const char *target, berth_error *error)
{
    return ledger->ops->drain(ledger, RESUME, target, error);
}

berth_status berth_ledger_resize(berth_ledger *ledger, const char *name, const berth_request *changes,
                                 berth_answer **answer, berth_error *error)
{
    *answer = NULL;
    if (!changes_any(changes, request_keys))
        return fail(error, BERTH_INVALID, "expected something to change, such as --cores, --mem or --time");
    return ledger->ops->resize(ledger, name, changes, answer, error);
}

/* ---- A job's processes ---- */

berth_status berth_ledger_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                               berth_error *error)
{
    *answer = NULL;
    TRY(check_place_flags(flags, error));
    TRY(ledger->ops->join(ledger, name, flags, answer, error));
    (*answer)->joined = true;
    if ((*answer)->grant.expires)
        (*answer)->time_limit = MAX((*answer)->grant.expires * 1000 - milliseconds_now(), 1);
    return BERTH_OK;
}

berth_status ledger_check_confinable(const berth_answer *grant, size_t count, berth_error *error)
{
    if (!grant->grant.token || (!grant_is_job(&grant->grant) && !grant->joined))
        return fail(error, BERTH_INVALID,
                    "this answer comes from neither starting a job nor joining a grant");
    if (count != berth_answer_tasks(grant))
        return fail(error, BERTH_INVALID, "expected a process for each of %zu tasks, found %zu",
                    berth_answer_tasks(grant), count);
    return BERTH_OK;
}

berth_status berth_ledger_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                                  size_t count, berth_error *error)
{
    TRY(ledger_check_confinable(grant, count, error));
    /* Here and not in berthd, so that the kernel decides whose processes the caller may mark. */
    for (size_t task = 0; task < count; task++)
        if (pids[task] > 0)
            mark_set(pids[task], grant->grant.token);
    return ledger->ops->confine(ledger, grant, pids, error);
}

berth_status ledger_finish(berth_ledger *ledger, const berth_answer *grant, struct job_end end,
                           berth_error *error)
{
    end.name = grant->grant.name;
    end.token = grant->grant.token;
    end.reporter = grant->joined ? REPORTER_JOINER : REPORTER_OWNER;
    TRY(check_is_grant(&grant->grant, error));
    return ledger->ops->finish(ledger, &end, error);
}

berth_status berth_ledger_finish(berth_ledger *ledger, const berth_answer *grant, int exit_status,
                                 int64_t peak_memory, berth_error *error)
{
    return ledger_finish(ledger, grant,
                         (struct job_end){.exit_status = exit_status, .peak_memory = peak_memory}, error);
}

berth_status berth_ledger_cancel(berth_ledger *ledger, const char *name, bool *cancelled, berth_error *error)
{
    *cancelled = false;
    return ledger->ops->cancel(ledger, name, NULL, cancelled, error);
}
