#include "slurm/allocation.h"

#include <string.h>

#include "base/json.h"
#include "ledger/history.h"
#include "ledger/managed.h"
#include "ledger/sql.h"
#include "machine/slurm_view.h"
#include "place/place.h"
#include "shape/shape.h"

struct adoption {
    berth_ledger *ledger;
    const berth_machine *machine;
    const struct allocation *allocation;
    struct snapshot snapshot;
    struct idset cpus; /* of Slurm's cores */
    berth_request request;
    struct job job;
    json_t *asked; /* for the record */
    berth_answer *answer;
};

/* What the ledger records of a job that gave no options. */
#define NO_OPTIONS "{}"

/* A step may bring the options that its job lacked. It cannot change them under steps that run. */
static berth_status find_earlier(struct adoption *adoption, berth_error *error)
{
    struct entry *entry = snapshot_find(&adoption->snapshot, adoption->allocation->name);

    if (!entry || !answer_is_slurms(entry->grant))
        return entry ? fail(error, BERTH_FAILED, "the name %s is taken", entry->grant->name) : BERTH_OK;
    struct idset held = answer_held_cpus(entry->grant);
    json_t *earlier = json_loads(entry->request, 0, NULL);
    bool same = !adoption->allocation->has_options || json_equal(earlier, adoption->asked);
    json_decref(earlier);
    if (!idset_equal(&held, &adoption->cpus) || (!same && strcmp(entry->request, NO_OPTIONS) == 0))
        return BERTH_OK;
    if (!same)
        return fail(error, BERTH_INVALID,
                    "the job is placed already, by other --berth options than this step's");
    adoption->answer = entry->grant;
    entry->grant = NULL;
    return BERTH_OK;
}

/* Slurm gives no core twice, so a job that seems to hold one of these has ended without an epilog. */
static bool is_outdated(const struct adoption *adoption, const berth_answer *grant)
{
    struct idset held = answer_held_cpus(grant);

    return answer_is_slurms(grant) &&
           (idset_overlaps(&held, &adoption->cpus) || strcmp(grant->name, adoption->allocation->name) == 0);
}

/* NULL if nothing stands against these cores. */
static const char *objection(struct adoption *adoption)
{
    struct snapshot *snapshot = &adoption->snapshot;
    bool drained = idset_overlaps(&adoption->cpus, &snapshot->drains.cpus);
    struct idset spoilt = drained ? snapshot->drains.cpus : snapshot->vacancy.held_cpus;

    idset_intersect(&spoilt, &adoption->cpus);
    if (idset_is_empty(&spoilt))
        return NULL;
    return arena_printf(&snapshot->arena, "berth has %s %s", drained ? "drained" : "already granted",
                        idset_named("CPU", &spoilt).text);
}

static void hide_the_rest(struct adoption *adoption)
{
    const berth_machine *machine = adoption->machine;
    struct vacancy *vacancy = &adoption->snapshot.vacancy;

    struct idset withheld = {0};

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if (core_overlaps(core, &machine->reserved_cpus))
            core_add_cpus(core, &withheld);
    vacancy->held_cpus = machine->cpus;
    idset_subtract(&vacancy->held_cpus, &adoption->cpus);
    idset_subtract(&vacancy->held_cpus, &withheld);
    /* The rest is as good as taken, for a job that wants the host to itself. */
    vacancy->grants += !idset_is_empty(&vacancy->held_cpus);
    for (int i = 0; i < machine->device_count; i++) {
        int index = slurm_gpu_index(machine, i);

        vacancy->held_devices[i] |= machine->devices[i].kind == KIND_GPU &&
                                    (index == NONE || !idset_has(&adoption->allocation->gpus, index));
    }
}

/* A request with no size means all that Slurm gave. */
static berth_status complete_request(struct adoption *adoption, berth_error *error)
{
    const struct allocation *allocation = adoption->allocation;
    const berth_machine *machine = adoption->machine;
    struct job *job = &adoption->job;
    int cores = 0;
    int gpus = 0;

    TRY(request_derive(allocation->request, &adoption->request, error));
    TRY(place_compile(machine, &adoption->request, &adoption->request.arena, job, error));
    if (job->total > 1 || !task_is_unsized(job->tasks))
        return BERTH_OK;
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        cores += core_overlaps(core, &adoption->cpus) && !core_overlaps(core, &machine->reserved_cpus);
    for (int i = 0; i < machine->device_count; i++)
        gpus +=
            machine->devices[i].kind == KIND_GPU && vacancy_device_is_free(&adoption->snapshot.vacancy, i);
    TRY(request_set_number(&adoption->request, "cores", "", MAX(cores, 1), error));
    if (!job->tasks->mem_stated && allocation->mem)
        TRY(request_set_number(&adoption->request, "mem", "", allocation->mem, error));
    if (gpus && !task_wants_gpus(job->tasks))
        TRY(request_set_number(&adoption->request, "device", "gpu=", gpus, error));
    return place_compile(machine, &adoption->request, &adoption->request.arena, job, error);
}

static berth_status place_within(struct adoption *adoption, berth_error *error)
{
    const char *name = adoption->allocation->name;
    const char *reason = objection(adoption);

    if (reason)
        return answer_refuse(adoption->machine, name, BERTH_BUSY, reason, &adoption->answer, error);
    hide_the_rest(adoption);
    TRY(complete_request(adoption, error));
    if (task_wants_gpus(adoption->job.tasks) && idset_is_empty(&adoption->allocation->gpus))
        return fail(error, BERTH_INVALID, "Slurm hands out the GPUs; ask it for them, as with --gres=gpu:1");
    TRY(place_job(&adoption->snapshot.vacancy, &adoption->job, name, &adoption->answer, error));
    if (adoption->answer->status == BERTH_OK || job_needs_shaping(&adoption->job) ||
        !adoption->job.tasks->mem)
        return BERTH_OK;
    /* Slurm may count more memory than berth does. That is no reason to refuse a job with no rule for it. */
    for (int i = 0; i < adoption->job.task_count; i++) {
        adoption->job.tasks[i].mem = 0;
        adoption->job.tasks[i].memory_policy = POLICY_NONE;
    }
    berth_answer_free(adoption->answer);
    TRY(place_job(&adoption->snapshot.vacancy, &adoption->job, name, &adoption->answer, error));
    strings_add(&adoption->answer->arena, &adoption->answer->notes,
                "its memory is neither booked nor bound, since berth has less free than Slurm gave");
    return BERTH_OK;
}

static berth_status adopt(struct adoption *adoption, berth_error *error)
{
    struct snapshot *snapshot = &adoption->snapshot;

    TRY(snapshot_load(adoption->ledger, true, snapshot, error));
    TRY(find_earlier(adoption, error));
    if (adoption->answer)
        return BERTH_OK;
    for (int i = 0; i < snapshot->count; i++)
        if (is_outdated(adoption, snapshot->entries[i].grant))
            vacancy_unbook(&snapshot->vacancy, snapshot->entries[i].grant);
    TRY(place_within(adoption, error));
    berth_answer *grant = adoption->answer;
    if (grant->status != BERTH_OK)
        return BERTH_OK;
    for (int i = 0; i < snapshot->count; i++)
        if (is_outdated(adoption, snapshot->entries[i].grant))
            TRY(history_retire(adoption->ledger, snapshot->entries[i].grant, error));
    struct idset idle = adoption->cpus;
    struct idset held = answer_held_cpus(grant);
    idset_subtract(&idle, &held);
    idset_unite(&grant->parts->held, &idle);
    return ledger_record_slurm_job(adoption->ledger, grant, adoption->allocation->uid, adoption->asked,
                                   error);
}

berth_status allocation_adopt(berth_ledger *ledger, const struct allocation *allocation,
                              berth_answer **answer, berth_error *error)
{
    struct adoption adoption = {.ledger = ledger, .machine = ledger->machine, .allocation = allocation};

    *answer = NULL;
    if (!slurm_cores_to_cpus(ledger->machine, &allocation->cores, &adoption.cpus) ||
        idset_is_empty(&adoption.cpus))
        return fail(
            error, BERTH_FAILED, "Slurm gave %s, and %s has %d; berth export slurm.conf tells its shape",
            idset_named("core", &allocation->cores).text, ledger->machine->name, ledger->machine->core_count);
    TRY(sql_begin(ledger, TRANSACTION_WRITE, error));
    adoption.asked = allocation->has_options ? request_to_json(allocation->request) : json_object();
    berth_status status =
        sql_end(ledger, adoption.asked ? adopt(&adoption, error) : fail_memory(error), error);
    if (status == BERTH_OK)
        *answer = adoption.answer;
    else
        berth_answer_free(adoption.answer);
    json_decref(adoption.asked);
    arena_free(&adoption.request.arena);
    snapshot_free(&adoption.snapshot);
    return status;
}
