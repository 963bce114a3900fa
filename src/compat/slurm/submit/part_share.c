/* A job's share of each host: as options of sbatch, and as a request for the plugin. */
#include <inttypes.h>

#include "compat/slurm/shape/shape.h"
#include "compat/slurm/submit/part.h"
#include "util/doc/json.h"

/* The plugin gives a task with no count all that Slurm gave, so the usual one core is spelled out. */
static bool make_piece(const struct part_request *part, struct job_spec *piece)
{
    const struct job_spec *job = part->job;
    int hosts = MAX(part->host_count, 1);

    *piece = (struct job_spec){
        .tasks = arena_copy(part->arena, job->tasks, (size_t)job->task_count, sizeof *job->tasks),
        .task_count = job->task_count,
        .total = job->total / hosts,
        .has_tasks = job->total > hosts,
        .exclusive_tasks = job->exclusive_tasks,
    };
    for (int i = 0; piece->tasks && i < piece->task_count; i++) {
        struct task *task = &piece->tasks[i];

        task->copies /= hosts;
        task->host = NULL;
        if (task_is_unsized(task) && !task_wants_gpus(task)) {
            task->unit = COUNT_CORES;
            task->count = range_exactly(1);
        }
    }
    return piece->tasks != NULL;
}

/* Only its rules, for whatever CPUs and memory Slurm gives on a host. */
static void blur(struct job_spec *piece)
{
    struct task *task = piece->tasks;

    task->device_req_count = 0;
    task->smt = task->smt == SMT_OFF ? SMT_OFF : SMT_ON;
    task->unit = COUNT_UNSTATED;
    task->least = piece->has_tasks = false;
    task->mem = task->ranks = 0;
}

static void add_count(struct conversion *conversion, const char *option, int64_t count)
{
    if (count)
        conversion_add_option(conversion, "%s=%" PRId64, option, count);
}

static void add_shape(struct part_request *part, const struct shaping *shaping, const struct job_spec *piece)
{
    struct conversion *conversion = part->conversion;
    const struct slurm_shape *shape = &shaping->shape;
    int tasks = shape->tasks * MAX(shape->sockets, 1);
    struct strbuf gres = {0};

    add_count(conversion, "--nodes", shaping->open_hosts ? 0 : part->host_count);
    add_count(conversion, shaping->open_hosts ? "--ntasks" : "--ntasks-per-node", tasks);
    add_count(conversion, "--ntasks-per-socket", shape->sockets > 1 ? shape->tasks : 0);
    add_count(conversion, "--cpus-per-task", shape->whole_host ? 0 : slurm_shape_cpus_per_task(shape));
    add_count(conversion, "--sockets-per-node", shape->sockets > 1 ? shape->sockets : 0);
    add_count(conversion, "--cores-per-socket", shape->sockets ? shape->cores : 0);
    conversion_add_option(conversion, shape->whole_host ? "--exclusive" : "--threads-per-core=1");
    conversion_add_option(conversion, "--distribution=block:block");
    if (shape->mem)
        conversion_add_option(conversion, "--mem=%" PRId64 "M", divide_up(shape->mem, MIB));
    bool bound = strbuf_add_gres(&gres, "", shaping, piece, true);
    conversion_add_text(conversion, "--gres", &gres);
    if (bound)
        conversion_add_option(conversion, "--gres-flags=enforce-binding");
    part->least_cores = slurm_shape_cores(shape);
    if (tasks != shaping->ranks && (shaping->ranks > 1 || shaping->open_hosts) &&
        part->submission->parts == 1) {
        part->submission->hosts = part->host_count;
        part->submission->ranks = shaping->ranks;
        part->submission->cpus_per_rank = MAX(part->least_cores / shaping->ranks, 1);
    } else if (tasks != shaping->ranks && shaping->ranks > 1) {
        conversion_lose(conversion, "%d ranks on these cores; it gets %d", shaping->ranks, tasks);
    }
    if (shaping->served < shaping->fitting)
        conversion_lose(conversion, "one shape for all hosts that it fits; %d of %d are left out",
                        shaping->fitting - shaping->served, shaping->fitting);
}

static berth_status shape_piece(struct part_request *part, const struct job_spec *piece, berth_error *error)
{
    berth_request request = {0};
    struct shaping shaping = {.state = part->submission->idle, .request = &request, .hosts = part->hosts};
    berth_status status = request_for(piece, &request, error);

    for (const struct task *task = piece->tasks; task < piece->tasks + piece->task_count; task++) {
        shaping.ranks += task->copies * MAX(task->ranks, 1);
        if (task->unit != COUNT_UNSTATED && !range_is_exact(&task->count))
            conversion_lose(part->conversion, "a range of counts; it asks for the least");
    }
    if (status == BERTH_OK)
        status = slurm_shape_find(&shaping, error);
    if (status == BERTH_OK && shaping.served < part->host_count)
        status = fail(error, BERTH_FAILED,
                      "found no shape for Slurm that serves %d of these hosts; ask for hosts of one kind "
                      "with --host-has",
                      part->host_count);
    /* Any host that Slurm takes has all the cores free, so it takes no second. */
    shaping.open_hosts = status == BERTH_OK && part->host_count == 1 && part->submission->parts == 1 &&
                         shaping.shape.sockets == 1 && slurm_would_spread(&shaping, piece);
    if (shaping.open_hosts && shaping.shape.tasks == 1)
        shaping.shape.tasks = shaping.shape.cores;
    if (status == BERTH_OK)
        add_shape(part, &shaping, piece);
    arena_free(&request.arena);
    return status;
}

static void add_plugin_request(const struct part_request *part, const struct job_spec *piece)
{
    struct strbuf json = {0};

    if (!part->conversion->with_plugin) {
        if (job_needs_shaping(piece) || job_needs_a_plan(piece))
            submission_warn(
                part->submission,
                "sbatch has no berth plugin, so nothing binds the job's memory or picks its devices");
        return;
    }
    strbuf_add_json(&json, job_spec_to_json(piece));
    conversion_add_text(part->conversion, "--berth-request", &json);
    part->submission->books_first |=
        job_needs_shaping(piece) && (part->host_count != 1 || part->submission->parts > 1);
}

berth_status sbatch_add_part(berth_submission *submission, struct job_spec job, berth_answer **refusal,
                             berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    struct part_request part = {.submission = submission,
                                .conversion = conversion,
                                .arena = &conversion->arena,
                                .job = &conversion->job};
    struct job_spec piece;

    conversion->job = job;
    TRY(part_find_hosts(&part, refusal, error));
    if (*refusal)
        return BERTH_OK;
    if (!make_piece(&part, &piece))
        return fail_memory(error);
    if (part.host_count &&
        (job_needs_shaping(&piece) || job_needs_a_plan(&piece) || piece.tasks->device_req_count)) {
        TRY(shape_piece(&part, &piece, error));
    } else {
        sbatch_add_resources(conversion, part.job->tasks);
        /* Slurm may put two tasks on one core's threads, which berth would not. */
        if (!part.host_count || (piece.total > 1 && task_counts_cpus(piece.tasks)))
            blur(&piece);
    }
    part_add_hosts(&part);
    add_plugin_request(&part, &piece);
    return BERTH_OK;
}
