#include "solver/compile.h"

/* How many of the devices that `req` selects are also selected by a policy's `key`. */
static enum coverage coverage(const berth_machine *machine, const struct device_req *key,
                              const struct device_req *req)
{
    int wanted = 0;
    int covered = 0;

    for (int i = 0; i < machine->device_count; i++) {
        if (device_req_matches(req, &machine->devices[i])) {
            wanted++;
            covered += device_req_matches(key, &machine->devices[i]);
        }
    }
    if (!covered)
        return COVERS_NONE;
    return covered < wanted ? COVERS_SOME : COVERS_ALL;
}

static berth_status compile_for_host(berth_job *job, struct arena *arena, berth_error *error)
{
    const berth_machine *machine = job->machine;
    const berth_config *config = machine->config;
    struct compile_ctx ctx = {&machine->kinds,           &config->policies, config->time,
                              config->slots_are_threads, machine,           coverage};

    return job->request->ops ? job->request->ops->compile(job, arena, error)
                             : request_compile(job->request, ctx, arena, &job->spec, error);
}

/*
 * The request is valid if some model has all that it names. If none has, the error is that of the first
 * model.
 */
static berth_status compile_for_cluster(berth_job *job, struct arena *arena, berth_error *error)
{
    const berth_machine *cluster = job->machine;
    berth_job *jobs = arena_array(arena, berth_job, cluster->model_count);
    bool readable = false;

    job->by_model = arena_array(arena, const berth_job *, cluster->model_count);
    if (arena->failed)
        return fail_memory(error);
    for (int i = cluster->model_count - 1; i >= 0; i--) {
        berth_status status = job_compile(job->request, cluster->models[i], arena, &jobs[i], error);

        if (status == BERTH_INVALID)
            continue;
        TRY(status);
        job->by_model[i] = &jobs[i];
        if (!readable)
            job->spec = jobs[i].spec;
        readable = true;
    }
    return readable ? BERTH_OK : BERTH_INVALID;
}

/* Gives the job a request with berth's own keys in place of the batch system's. */
static berth_status resolve(berth_job *job, struct arena *arena, berth_error *error)
{
    berth_request *resolved = arena_copy(arena, job->request, 1, sizeof *resolved);

    if (!resolved)
        return fail_memory(error);
    TRY(job->request->resolve(job->request, job->machine, arena, &job->resolution, error));
    resolved->arena = (struct arena){0};
    resolved->document = job->resolution.document;
    resolved->resolve = NULL;
    resolved->refusal = job->resolution.refusal;
    resolved->refusal_status = job->resolution.status;
    job->request = resolved;
    return BERTH_OK;
}

berth_status job_compile(const berth_request *request, const berth_machine *machine, struct arena *arena,
                         berth_job *job, berth_error *error)
{
    *job = (berth_job){.request = request, .machine = machine};
    if (request->resolve)
        TRY(resolve(job, arena, error));
    return (machine->model_count ? compile_for_cluster : compile_for_host)(job, arena, error);
}

berth_status spec_compile(const berth_request *request, const berth_machine *machine, struct arena *arena,
                          struct job_spec *spec, berth_error *error)
{
    berth_job job;

    TRY(job_compile(request, machine, arena, &job, error));
    *spec = job.spec;
    return BERTH_OK;
}

berth_status berth_job_compile(const berth_request *request, const berth_machine *machine, berth_job **job,
                               berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *compiled = calloc(1, sizeof *compiled);

    *job = NULL;
    if (!compiled)
        return fail_memory(error);
    TRY(job_compile(request, machine, &compiled->arena, compiled, error));
    *job = TAKE(compiled);
    return BERTH_OK;
}

const char *berth_job_warning(const berth_job *job, size_t index)
{
    return index < (size_t)job->resolution.warnings.count ? job->resolution.warnings.item[index] : NULL;
}

void berth_job_free(berth_job *job)
{
    if (job)
        arena_free(&job->arena);
    free(job);
}

berth_status berth_request_check(const berth_request *request, const berth_machine *machine,
                                 berth_error *error)
{
    CLEANUP(berth_job_freep) berth_job *job = NULL;

    return berth_job_compile(request, machine, &job, error);
}

berth_job *job_variant(const berth_job *job, struct arena *arena)
{
    berth_job *variant = arena_copy(arena, job, 1, sizeof *job);
    struct task *tasks = arena_copy(arena, job->spec.tasks, (size_t)job->spec.task_count, sizeof *tasks);

    if (!variant || !tasks)
        return NULL;
    variant->arena = (struct arena){0};
    variant->spec.tasks = tasks;
    return variant;
}

const berth_job *job_at_least(const berth_job *job, struct arena *arena)
{
    berth_job *variant = job_variant(job, arena);

    for (int i = 0; variant && i < variant->spec.task_count; i++)
        variant->spec.tasks[i].least = true;
    return variant;
}

json_t *job_canonical(const berth_job *job)
{
    json_t *canonical = job_spec_to_json(&job->spec);

    /* In a cluster, the canonical form comes from the same model as `spec`. */
    for (int i = job->machine->model_count - 1; i >= 0; i--) {
        if (job->by_model && job->by_model[i]) {
            job = job->by_model[i];
            break;
        }
    }
    if (job->request->ops)
        job->request->ops->extend_canonical(job, &canonical);
    return canonical;
}
