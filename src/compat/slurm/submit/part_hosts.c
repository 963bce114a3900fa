/* Where a job may run: in which partitions, on how many hosts, and on which. */
#include <string.h>

#include "compat/slurm/shape/shape.h"
#include "compat/slurm/submit/part.h"
#include "compat/transfer.h"
#include "solver/cluster/cluster.h"
#include "solver/cluster/host.h"
#include "util/doc/json.h"

berth_status request_for(const struct job_spec *job, berth_request *request, berth_error *error)
{
    json_t *json = json_pack("{so}", "document", job_spec_to_json(job));
    berth_status status = json ? request_from_json(json, request, error) : fail_memory(error);

    json_decref(json);
    return status;
}

static berth_status plan(const struct part_request *part, const struct job_spec *job, berth_answer **answer,
                         berth_error *error)
{
    berth_request request = {0};
    berth_status status = request_for(job, &request, error);

    if (status == BERTH_OK)
        status = state_place_request(part->submission->idle, &request, 0, answer, error);
    arena_free(&request.arena);
    return status;
}

/* ---- Partitions ---- */

static void start_filter(struct part_request *part)
{
    const berth_machine *machine = part->conversion->machine;
    const char *queue = part->conversion->batch->queue;
    const berth_state *state = part->submission->idle;
    struct strings *partitions = &part->filter.partitions;

    if (part->job->host)
        part->filter = *part->job->host;
    part->job->host = &part->filter;
    if (partitions->count && queue)
        conversion_lose(part->conversion, "a queue beside a partition");
    if (!partitions->count && queue && *queue != '@')
        strings_add(part->arena, partitions, arena_substring(part->arena, queue, strcspn(queue, "@")));
    if (!partitions->count)
        *partitions = machine->config->submit.partitions;
    if (partitions->count)
        return;
    for (int host = 0; host < state->count; host++)
        for (int i = 0; i < state->hosts[host].machine->partitions.count; i++)
            strings_intern(part->arena, partitions, state->hosts[host].machine->partitions.item[i]);
}

/* A job of Slurm's lies within one. A cluster with none counts as one. */
static berth_status find_partitions(struct part_request *part, bool *fits, berth_error *error)
{
    const struct strings *all = &part->filter.partitions;
    struct host_filter within = part->filter;
    struct job_spec job = *part->job;

    job.host = &within;
    *fits = false;
    for (int i = 0; i < MAX(all->count, 1); i++) {
        berth_answer *answer;

        if (all->count)
            within.partitions = (struct strings){&all->item[i], 1};
        TRY(plan(part, &job, &answer, error));
        if (answer->status != BERTH_NEVER && all->count)
            strings_add(part->arena, &part->partitions, all->item[i]);
        *fits |= answer->status != BERTH_NEVER;
        berth_answer_free(answer);
    }
    return BERTH_OK;
}

/* ---- How many hosts ---- */

bool job_needs_a_plan(const struct job_spec *job)
{
    for (const struct task *task = job->tasks; task < job->tasks + job->task_count; task++)
        for (const struct device_req *req = task->device_reqs;
             req < task->device_reqs + task->device_req_count; req++)
            if (req->name || req->near || (req->kind == KIND_GPU && task->unit == COUNT_UNSTATED))
                return true;
    return job->task_count > 1 || job->tasks->mem_kind != MEMORY_DRAM;
}

/* Whether Slurm may deal out its tasks as it likes. */
static bool is_loose(const struct job_spec *job)
{
    const struct task *task = job->tasks;

    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].kind != KIND_GPU)
            return false;
    return job_may_span_hosts(job) && job_may_scatter(job) && !job_needs_a_plan(job) &&
           (job_is_divisible(job) || task->ranks <= 1);
}

/* The most hosts that can each have the same, or the fewest if any will do. */
static berth_status share_evenly(struct part_request *part, bool *fits, berth_error *error)
{
    const struct job_spec asked = *part->job;
    int most = job_may_span_hosts(&asked) ? MIN(asked.total, part->submission->idle->count) : 1;

    *fits = false;
    for (int i = 0; i < most && !*fits; i++) {
        int hosts = asked.any_hosts ? i + 1 : most - i;

        if (asked.total % hosts || (asked.hosts.count && !range_has(&asked.hosts, hosts)) ||
            (asked.per_host.count && !range_has(&asked.per_host, asked.total / hosts)))
            continue;
        part->job->any_hosts = false;
        part->job->hosts = range_exactly(hosts);
        part->job->per_host = range_exactly(asked.total / hosts);
        TRY(find_partitions(part, fits, error));
        part->host_count = *fits ? hosts : 0;
    }
    if (!*fits)
        *part->job = asked;
    return BERTH_OK;
}

/* Each rank becomes a task. False if that would bend a rule. */
static bool loosen(struct part_request *part)
{
    struct job_spec *job = part->job;
    struct task *task = arena_copy(part->arena, job->tasks, 1, sizeof *task);
    int ranks = MAX(job->tasks->ranks, 1);

    if (!task || job->task_count > 1 || !job_may_span_hosts(job) || !job_may_scatter(job) ||
        task->device_req_count || job->per_host.count || range_least(&task->count) % ranks ||
        job->total > MAX_TASKS / ranks)
        return false;
    task->count = range_exactly(range_least(&task->count) / ranks);
    task->mem = divide_up(task->mem, ranks);
    task->ranks = 1;
    job->total = task->copies *= ranks;
    job->tasks = task;
    job->has_tasks = true;
    return true;
}

static berth_status refuse(const struct part_request *part, const char *reason, berth_answer **refusal,
                           berth_error *error)
{
    TRY(plan(part, part->job, refusal, error));
    if ((*refusal)->status == BERTH_NEVER)
        return BERTH_OK;
    berth_answer_free(*refusal);
    return answer_refuse(part->conversion->machine, BERTH_NEVER, reason, refusal, error);
}

static berth_status settle_hosts(struct part_request *part, berth_answer **refusal, berth_error *error)
{
    bool fits = false;

    if (!is_loose(part->job)) {
        TRY(share_evenly(part, &fits, error));
        if (!fits && !loosen(part))
            return refuse(part,
                          "it fits only across partitions or in unequal shares, and Slurm gives neither",
                          refusal, error);
        if (!fits)
            conversion_lose(part->conversion,
                            "unequal numbers of tasks on its hosts; it deals out single ranks");
    }
    if (!fits)
        TRY(find_partitions(part, &fits, error));
    return fits ? BERTH_OK
                : refuse(part, "it fits only across partitions, and a job of Slurm's lies within one",
                         refusal, error);
}

/* ---- Which hosts ---- */

static void select_hosts(struct part_request *part)
{
    const berth_state *state = part->submission->idle;
    struct host_filter filter = part->filter;

    filter.partitions = part->partitions;
    for (int host = 0; host < state->count; host++) {
        part->hosts[host] = host_matches(state->hosts[host].machine, &filter, NULL);
        for (int i = 0; i < part->job->task_count; i++)
            part->hosts[host] &= host_matches(state->hosts[host].machine, part->job->tasks[i].host, NULL);
    }
}

berth_status part_find_hosts(struct part_request *part, berth_answer **refusal, berth_error *error)
{
    part->hosts = arena_array(part->arena, bool, part->submission->idle->count);
    start_filter(part);
    if (part->arena->failed)
        return fail_memory(error);
    TRY(settle_hosts(part, refusal, error));
    /* Slurm 22.05 can leave a heterogeneous job pending for ever if a part has a choice of partitions. */
    if (part->submission->parts > 1)
        part->partitions.count = MIN(part->partitions.count, 1);
    select_hosts(part);
    return BERTH_OK;
}

void part_add_hosts(const struct part_request *part)
{
    const berth_state *state = part->submission->idle;
    const struct host_filter within = {.partitions = part->partitions};
    struct strings others = {0};

    for (int i = 0; i < state->count; i++) {
        const berth_machine *host = state->hosts[i].machine;

        if (!part->hosts[i] && host->core_count >= part->least_cores && host_matches(host, &within, NULL))
            strings_add(part->arena, &others, host->name);
    }
    sbatch_add_joined(part->conversion, "--partition", &part->partitions, ",");
    sbatch_exclude(part->conversion, &others);
}
