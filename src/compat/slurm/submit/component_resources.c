/* What a component takes on each host: as options of sbatch, and as a request for the plugin. */
#include <inttypes.h>

#include "compat/slurm/numbering.h"
#include "compat/slurm/submit/component.h"
#include "util/doc/json.h"

/*
 * The tasks of one host. The plugin gives a task with no count all that Slurm gave, so the default of one
 * core is stated. False on failure.
 */
static bool make_host_spec(const struct component *component, struct job_spec *host_spec)
{
    const struct job_spec *spec = component->spec;
    int hosts = MAX(component->host_count, 1);

    *host_spec = (struct job_spec){
        .tasks = arena_copy(component->arena, spec->tasks, (size_t)spec->task_count, sizeof *spec->tasks),
        .task_count = spec->task_count,
        .total = spec->total / hosts,
        .has_tasks = spec->total > hosts,
        .exclusive_tasks = spec->exclusive_tasks,
    };
    for (int i = 0; host_spec->tasks && i < host_spec->task_count; i++) {
        struct task *task = &host_spec->tasks[i];

        task->copies /= hosts;
        task->host = NULL;
        if (task_is_unsized(task) && !task_wants_gpus(task)) {
            task->unit = COUNT_CORES;
            task->count = range_exactly(1);
        }
    }
    return host_spec->tasks != NULL;
}

/* Drops the amounts, so that the plugin applies the rules to whatever Slurm gives on a host. */
static void keep_only_rules(struct job_spec *host_spec)
{
    struct task *task = host_spec->tasks;

    task->device_req_count = 0;
    task->smt = task->smt == SMT_OFF ? SMT_OFF : SMT_ON;
    task->unit = COUNT_UNSTATED;
    task->least = host_spec->has_tasks = false;
    task->mem = task->ranks = 0;
}

static void add_count(struct conversion *conversion, const char *option, int64_t count)
{
    if (count)
        conversion_add_option(conversion, "%s=%" PRId64, option, count);
}

static void add_shape(struct component *component, const struct shape_query *shaping,
                      const struct job_spec *host_spec)
{
    struct conversion *conversion = component->conversion;
    const struct slurm_shape *shape = &shaping->shape;
    int tasks = shape->tasks * MAX(shape->sockets, 1);
    struct strbuf gres = {0};

    add_count(conversion, "--nodes", shaping->open_hosts ? 0 : component->host_count);
    add_count(conversion, shaping->open_hosts ? "--ntasks" : "--ntasks-per-node", tasks);
    add_count(conversion, "--ntasks-per-socket", shape->sockets > 1 ? shape->tasks : 0);
    add_count(conversion, "--cpus-per-task", shape->whole_host ? 0 : slurm_shape_cpus_per_task(shape));
    add_count(conversion, "--sockets-per-node", shape->sockets > 1 ? shape->sockets : 0);
    add_count(conversion, "--cores-per-socket", shape->sockets ? shape->cores : 0);
    if (shape->whole_host || !shape->threads)
        conversion_add_option(conversion, shape->whole_host ? "--exclusive" : "--threads-per-core=1");
    conversion_add_option(conversion, "--distribution=block:block");
    if (shape->mem)
        conversion_add_option(conversion, "--mem=%" PRId64 "M", divide_up(shape->mem, MIB));
    bool bound = strbuf_add_gres(&gres, "", shaping, host_spec, true);
    conversion_add_text(conversion, "--gres", &gres);
    if (bound)
        conversion_add_option(conversion, "--gres-flags=enforce-binding");
    if (tasks != shaping->ranks && (shaping->ranks > 1 || shaping->open_hosts) &&
        component->submission->components == 1) {
        component->submission->hosts = component->host_count;
        component->submission->ranks = shaping->ranks;
        component->submission->cpus_per_rank = MAX(component->least_cores / shaping->ranks, 1);
    } else if (tasks != shaping->ranks && shaping->ranks > 1) {
        conversion_lose(conversion, "%d ranks on these cores; it gets %d", shaping->ranks, tasks);
    }
}

/*
 * MaxMemPerCPU counts only the threads that a job uses. A job with more memory than one thread of each of its
 * cores stands for would be given more cores than it needs, so it has to ask for all the threads.
 */
static bool needs_all_threads(const struct component *component, const struct job_spec *host_spec)
{
    const berth_state *state = component->submission->idle;
    bool needs = false;

    for (int i = 0; i < state->count && !component->submission->written; i++) {
        const berth_machine *host = state->hosts[i].machine;

        if (component->hosts[i] && (host->threads == 1 || host->counts_cores))
            return false;
        for (const struct task *task = host_spec->tasks;
             component->hosts[i] && task < host_spec->tasks + host_spec->task_count; task++)
            needs |= task->mem > MAX(range_least(&task->count), 1) * slurm_memory_per_cpu(host) * MIB;
    }
    return needs;
}

static berth_status shape_host_spec(struct component *component, const struct job_spec *host_spec,
                                    berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};
    const struct written_job *written = component->submission->written;
    struct shape_query shaping = {.state = component->submission->idle,
                                  .request = &request,
                                  .hosts = component->hosts,
                                  .keeps_tasks = written,
                                  .in_cpus = written ? task_counts_cpus(host_spec->tasks)
                                                     : needs_all_threads(component, host_spec)};

    TRY(request_from_spec(host_spec, &request, error));
    for (const struct task *task = host_spec->tasks; task < host_spec->tasks + host_spec->task_count;
         task++) {
        shaping.ranks += task->copies * MAX(task->ranks, 1);
        if (task_has_range(task))
            conversion_lose(component->conversion, "a range of counts; it asks for the least");
    }
    TRY(slurm_shape_find(&shaping, error));
    if (shaping.served < component->host_count)
        return fail(error, BERTH_FAILED,
                    "found no shape for Slurm that serves %d of these hosts; ask for hosts of one kind "
                    "with --host-has",
                    component->host_count);
    /* Any host that Slurm takes has all the cores free, so it takes no second. */
    shaping.open_hosts = component->host_count == 1 && component->submission->components == 1 &&
                         shaping.shape.sockets == 1 && slurm_would_spread(&shaping, host_spec);
    if (written)
        shaping.open_hosts &=
            shaping.ranks > 1 && !written->demand.most_hosts && !written->demand.tasks_per_host;
    if (shaping.open_hosts && shaping.shape.tasks == 1)
        shaping.shape.tasks = shaping.shape.cores;
    component->least_cores = slurm_shape_cores(&shaping.shape);
    if (written)
        written_add_shape(component, &shaping, host_spec);
    else
        add_shape(component, &shaping, host_spec);
    if (shaping.served < shaping.fitting)
        conversion_lose(component->conversion, "one shape for all hosts that it fits; %d of %d are left out",
                        shaping.fitting - shaping.served, shaping.fitting);
    return BERTH_OK;
}

/* Slurm has picked the GPUs by their type, which the host itself need not know. */
static void drop_gpu_types(struct arena *arena, struct job_spec *host_spec)
{
    for (struct task *task = host_spec->tasks; task < host_spec->tasks + host_spec->task_count; task++) {
        task->device_reqs =
            arena_copy(arena, task->device_reqs, (size_t)task->device_req_count, sizeof *task->device_reqs);
        for (int i = 0; task->device_reqs && i < task->device_req_count; i++) {
            if (task->device_reqs[i].kind == KIND_GPU && !task->device_reqs[i].near) {
                task->device_reqs[i].selector = "gpu";
                task->device_reqs[i].name = NULL;
            }
        }
        if (!task->device_reqs)
            task->device_req_count = 0;
    }
}

static void add_plugin_request(const struct component *component, struct job_spec *host_spec)
{
    struct strbuf json = {0};

    if (!component->conversion->with_plugin) {
        if (job_needs_shaping(host_spec) || job_needs_a_plan(host_spec))
            submission_warn(
                component->submission,
                "sbatch has no berth plugin, so nothing binds the job's memory or picks its devices");
        return;
    }
    drop_gpu_types(component->arena, host_spec);
    strbuf_add_json(&json, job_spec_to_json(host_spec));
    conversion_add_text(component->conversion, "--berth-request", &json);
    component->submission->books_first |=
        job_needs_shaping(host_spec) && (component->host_count != 1 || component->submission->components > 1);
}

berth_status sbatch_add_component(berth_submission *submission, struct job_spec spec, berth_answer **refusal,
                                  berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    struct component component = {.submission = submission,
                                  .conversion = conversion,
                                  .arena = &conversion->arena,
                                  .spec = &conversion->spec};
    struct job_spec host_spec;

    conversion->spec = spec;
    TRY(component_find_hosts(&component, refusal, error));
    if (*refusal)
        return BERTH_OK;
    if (!make_host_spec(&component, &host_spec))
        return fail_memory(error);
    bool sized_by_slurm = submission->written && !written_is_resized(submission->written);
    if (component.host_count && (job_needs_shaping(&host_spec) ||
                                 (!sized_by_slurm && (submission->written || job_needs_a_plan(&host_spec) ||
                                                      host_spec.tasks->device_req_count ||
                                                      needs_all_threads(&component, &host_spec))))) {
        TRY(shape_host_spec(&component, &host_spec, error));
    } else {
        if (!sized_by_slurm)
            sbatch_add_resources(conversion, component.spec->tasks);
        /* Slurm may put two tasks on one core's threads, which berth would not. */
        if (sized_by_slurm || !component.host_count ||
            (host_spec.total > 1 && task_counts_cpus(host_spec.tasks)))
            keep_only_rules(&host_spec);
    }
    component_add_hosts(&component);
    add_plugin_request(&component, &host_spec);
    return BERTH_OK;
}
