/*
 * Slurm has already chosen the job's cores and GPUs. berth places the job's request within those, and books
 * the result in the host's ledger. It places and books through the public API. Slurm's numbering of cores
 * and GPUs, and the defaults that it gives a request, use the library's internals.
 */
#include "programs/slurm/allocation.h"

#include "compat/slurm/numbering.h"
#include "compat/slurm/shape/needs.h"
#include "compat/transfer.h"
#include "model/alloc/state.h"
#include "solver/compile.h"
#include "util/doc/json.h"

/* What the ledger records of a job that gave no options. */
#define NO_OPTIONS "{}"

struct adoption {
    const berth_machine *machine;
    const struct allocation *allocation;
    struct idset cpus; /* of Slurm's cores */
    json_t *options;   /* for the record */
    enum obstacle *obstacle;
};

static bool is_slurms(const berth_answer *grant)
{
    return berth_answer_kind(grant) == BERTH_GRANT_SLURM;
}

static bool has_name(const berth_answer *grant, const struct adoption *adoption)
{
    return strcmp(berth_answer_name(grant), adoption->allocation->name) == 0;
}

/* Whether an earlier step's grant serves this one. A step may bring the options that its job lacked. */
static berth_status check_earlier(const struct adoption *adoption, const berth_answer *grant, bool *serves,
                                  berth_error *error)
{
    struct idset held = placement_held_cpus(&grant->grant.placement);
    json_auto_t *recorded = json_loads(berth_answer_request(grant), 0, NULL);
    bool same = !adoption->allocation->has_options || json_equal(recorded, adoption->options);

    if (!is_slurms(grant))
        return fail(error, BERTH_FAILED, "the name %s is taken", berth_answer_name(grant));
    *serves =
        idset_equal(&held, &adoption->cpus) && (same || strcmp(berth_answer_request(grant), NO_OPTIONS) != 0);
    if (*serves && !same)
        return fail(error, BERTH_INVALID,
                    "the job is placed already, by other --berth options than this step's");
    return BERTH_OK;
}

/*
 * Gives the grant of an earlier step, if that serves. Another of Slurm's jobs that holds one of these cores
 * is replaced only if it has ended without an epilog.
 */
static berth_status review_grants(const struct adoption *adoption, berth_snapshot *snapshot,
                                  berth_answer **earlier, berth_error *error)
{
    for (size_t i = berth_snapshot_grants(snapshot); i-- > 0;) {
        CLEANUP(berth_answer_freep) berth_answer *grant = NULL;
        bool serves = false;

        TRY(berth_snapshot_grant(snapshot, i, &grant, error));
        if (has_name(grant, adoption))
            TRY(check_earlier(adoption, grant, &serves, error));
        if (serves) {
            *earlier = TAKE(grant);
            break;
        }
        struct idset held = placement_held_cpus(&grant->grant.placement);
        if (!is_slurms(grant) || !(has_name(grant, adoption) || idset_overlaps(&held, &adoption->cpus)))
            continue;
        if (!has_name(grant, adoption) && adoption->allocation->is_alive(berth_answer_name(grant)))
            *adoption->obstacle = OBSTACLE_SHARED;
        else
            TRY(berth_snapshot_replace(snapshot, i, error));
    }
    return BERTH_OK;
}

/* Leaves `refusal` NULL unless some of Slurm's CPUs are in this use. */
static berth_status refuse_if_any(const struct adoption *adoption, const berth_state *state, berth_use use,
                                  berth_answer **refusal, berth_error *error)
{
    int ids[MAX_IDS];
    struct idset cpus = idset_from_array(ids, berth_state_cpus(state, 0, use, ids, MAX_IDS));
    berth_error reason;

    idset_intersect(&cpus, &adoption->cpus);
    if (idset_is_empty(&cpus))
        return BERTH_OK;
    error_write(&reason, "berth has %s %s", use == BERTH_USE_DRAINED ? "drained" : "already granted",
                idset_named("CPU", &cpus).text);
    return answer_refuse(adoption->machine, BERTH_BUSY, reason.message, refusal, error);
}

static bool is_others_gpu(const struct adoption *adoption, int device)
{
    int index = slurm_gpu_index(adoption->machine, device);

    return adoption->machine->devices[device].kind == KIND_GPU &&
           (index == NONE || !idset_has(&adoption->allocation->gpus, index));
}

/* NULL on failure. */
static berth_mask *mask_of_allocation(const struct adoption *adoption)
{
    const berth_machine *machine = adoption->machine;
    berth_mask *mask = berth_mask_new(machine);
    struct idset cpus = adoption->cpus;
    int ids[MAX_IDS];

    if (!mask)
        return NULL;
    /* Slurm gives the reserved cores to no one, so they do not stand against a job that wants the host. */
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if (core_overlaps(core, &machine->reserved_cpus))
            core_add_cpus(core, &cpus);
    berth_mask_limit_cpus(mask, ids, idset_to_array(&cpus, ids, MAX_IDS));
    for (int device = 0; device < machine->device_count; device++)
        if (is_others_gpu(adoption, device))
            berth_mask_exclude_device(mask, (size_t)device);
    return mask;
}

/* A request with no size means all that Slurm gave. */
static berth_status compile(const struct adoption *adoption, const berth_state *state, berth_request *request,
                            berth_job **job, berth_error *error)
{
    const struct allocation *allocation = adoption->allocation;
    const berth_machine *machine = adoption->machine;
    CLEANUP(berth_job_freep) berth_job *as_given = NULL;
    int cores = 0;
    int gpus = 0;

    TRY(request_derive(allocation->request, request, error));
    TRY(berth_job_compile(request, machine, &as_given, error));
    const struct task *task = as_given->spec.tasks;
    if (as_given->spec.total > 1 || !task_is_unsized(task)) {
        *job = TAKE(as_given);
        return BERTH_OK;
    }
    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        cores += core_overlaps(core, &adoption->cpus) && !core_overlaps(core, &machine->reserved_cpus);
    for (int i = 0; i < machine->device_count; i++)
        gpus += machine->devices[i].kind == KIND_GPU && !is_others_gpu(adoption, i) &&
                berth_state_device(state, 0, BERTH_USE_FREE, (size_t)i);
    TRY(request_set_number(request, "cores", "", MAX(cores, 1), error));
    if (!task->mem_stated && allocation->mem)
        TRY(request_set_number(request, "mem", "", allocation->mem, error));
    if (gpus && !task_wants_gpus(task))
        TRY(request_set_number(request, "device", "gpu=", gpus, error));
    return berth_job_compile(request, machine, job, error);
}

/*
 * A job takes no more of a node than its cores stand for, if it can do with that. As long as all jobs do,
 * each finds the share of its own cores free.
 */
static berth_status place_by_share(const berth_state *state, const berth_job *job, const berth_mask *mask,
                                   const struct adoption *adoption, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_mask_freep) berth_mask *share = mask_of_allocation(adoption);

    if (!share)
        return fail_memory(error);
    mask_limit_to_share(share, ORDINARY);
    TRY(berth_state_place(state, job, share, 0, answer, error));
    if (berth_answer_status(*answer) == BERTH_OK)
        return BERTH_OK;
    berth_answer_free(TAKE(*answer));
    return berth_state_place(state, job, mask, 0, answer, error);
}

static berth_status find_obstacle(const struct adoption *adoption, const berth_job *job,
                                  const berth_mask *mask, berth_error *error)
{
    CLEANUP(berth_state_freep) berth_state *idle = berth_state_new(adoption->machine);
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    TRY(idle ? berth_state_place(idle, job, mask, 0, &answer, error) : fail_memory(error));
    *adoption->obstacle = berth_answer_status(answer) == BERTH_OK ? OBSTACLE_GRANTS : OBSTACLE_CORES;
    return BERTH_OK;
}

static berth_status place_within(const struct adoption *adoption, const berth_state *state,
                                 berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_mask_freep) berth_mask *mask = mask_of_allocation(adoption);
    CLEANUP(request_clear) berth_request request = {0};
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    if (!mask)
        return fail_memory(error);
    TRY(compile(adoption, state, &request, &job, error));
    struct job_spec *spec = &job->spec;
    if (task_wants_gpus(spec->tasks) && idset_is_empty(&adoption->allocation->gpus))
        return fail(error, BERTH_INVALID, "Slurm hands out the GPUs; ask it for them, as with --gres=gpu:1");
    TRY(place_by_share(state, job, mask, adoption, answer, error));
    if (berth_answer_status(*answer) != BERTH_OK)
        TRY(find_obstacle(adoption, job, mask, error));
    if (berth_answer_status(*answer) == BERTH_OK || job_needs_shaping(spec) || !spec->tasks->mem)
        return BERTH_OK;
    /* Slurm may count more memory than berth does. That is no reason to refuse a job with no rule for it. */
    for (int i = 0; i < spec->task_count; i++) {
        spec->tasks[i].mem = 0;
        spec->tasks[i].memory_policy = POLICY_NONE;
    }
    berth_answer_free(TAKE(*answer));
    TRY(berth_state_place(state, job, mask, 0, answer, error));
    if (berth_answer_status(*answer) != BERTH_OK)
        return BERTH_OK;
    return berth_answer_add_note(
        *answer, "its memory is neither booked nor bound, since berth has less free than Slurm gave", error);
}

static berth_status choose(berth_snapshot *snapshot, void *context, berth_answer **answer, berth_error *error)
{
    const struct adoption *adoption = context;
    const berth_state *state = berth_snapshot_state(snapshot);
    int ids[MAX_IDS];

    TRY(review_grants(adoption, snapshot, answer, error));
    if (!*answer)
        TRY(refuse_if_any(adoption, state, BERTH_USE_DRAINED, answer, error));
    if (!*answer)
        TRY(refuse_if_any(adoption, state, BERTH_USE_HELD, answer, error));
    if (*answer)
        return BERTH_OK;
    TRY(place_within(adoption, state, answer, error));
    if (berth_answer_status(*answer) != BERTH_OK)
        return BERTH_OK;
    return berth_answer_hold_cpus(*answer, ids, idset_to_array(&adoption->cpus, ids, MAX_IDS), error);
}

berth_status allocation_adopt(berth_ledger *ledger, const berth_machine *machine,
                              const struct allocation *allocation, berth_answer **answer,
                              enum obstacle *obstacle, berth_error *error)
{
    json_auto_t *options = allocation->has_options ? request_to_json(allocation->request) : json_object();
    struct adoption adoption = {
        .machine = machine, .allocation = allocation, .options = options, .obstacle = obstacle};
    CLEANUP(strbuf_free) struct strbuf record = {0};

    *answer = NULL;
    *obstacle = OBSTACLE_CORES;
    if (!slurm_cores_to_cpus(machine, &allocation->cores, &adoption.cpus) || idset_is_empty(&adoption.cpus))
        return fail(error, BERTH_FAILED,
                    "Slurm gave %s, and %s has %d; berth export slurm.conf tells its shape",
                    idset_named("core", &allocation->cores).text, machine->name, machine->core_count);
    strbuf_add_json(&record, json_incref(options));
    if (record.failed)
        return fail_memory(error);
    return berth_ledger_allocate(ledger,
                                 &BERTH_ALLOCATION(.kind = BERTH_GRANT_SLURM, .name = allocation->name,
                                                   .owner = allocation->uid, .record = record.data,
                                                   .choose = choose, .context = &adoption),
                                 answer, NULL, error);
}
