/* Where a job may run: in which partitions, on how many hosts, and on which. */
#include <string.h>

#include "compat/slurm/submit/component.h"
#include "compat/transfer.h"
#include "solver/cluster/cluster.h"
#include "solver/cluster/host.h"
#include "util/doc/json.h"

berth_status request_from_spec(const struct job_spec *spec, berth_request *request, berth_error *error)
{
    json_auto_t *json = json_pack("{so}", "document", job_spec_to_json(spec));

    return json ? request_from_json(json, request, error) : fail_memory(error);
}

static berth_status plan(const struct component *component, const struct job_spec *spec,
                         berth_answer **answer, berth_error *error)
{
    CLEANUP(request_clear) berth_request request = {0};

    TRY(request_from_spec(spec, &request, error));
    return state_place_request(component->submission->idle, &request, 0, answer, error);
}

/* ---- Partitions ---- */

static void start_filter(struct component *component)
{
    const berth_machine *machine = component->conversion->machine;
    const char *queue = component->conversion->batch->queue;
    const berth_state *state = component->submission->idle;
    struct strings *partitions = &component->filter.partitions;

    if (component->spec->host)
        component->filter = *component->spec->host;
    component->spec->host = &component->filter;
    if (queue_is_overridden(queue, partitions))
        conversion_lose(component->conversion, "a queue beside a partition");
    if (!partitions->count && queue && *queue != '@')
        strings_add(component->arena, partitions,
                    arena_substring(component->arena, queue, strcspn(queue, "@")));
    if (!partitions->count)
        *partitions = machine->config->submit.partitions;
    if (partitions->count)
        return;
    for (int host = 0; host < state->count; host++)
        for (int i = 0; i < state->hosts[host].machine->partitions.count; i++)
            if (partitions_find(&machine->settings, state->hosts[host].machine->partitions.item[i])->state ==
                PARTITION_IS_UP)
                strings_intern(component->arena, partitions, state->hosts[host].machine->partitions.item[i]);
}

/* A Slurm job lies within one partition. A cluster that has none counts as one partition. */
static berth_status find_partitions(struct component *component, bool *fits, berth_error *error)
{
    const struct strings *all = &component->filter.partitions;
    struct host_filter within = component->filter;
    struct job_spec spec = *component->spec;

    spec.host = &within;
    *fits = false;
    for (int i = 0; i < MAX(all->count, 1); i++) {
        CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

        if (all->count)
            within.partitions = (struct strings){&all->item[i], 1};
        TRY(plan(component, &spec, &answer, error));
        if (answer->status != BERTH_NEVER && all->count)
            strings_add(component->arena, &component->partitions, all->item[i]);
        *fits |= answer->status != BERTH_NEVER;
    }
    return BERTH_OK;
}

/* ---- How many hosts ---- */

bool job_needs_a_plan(const struct job_spec *spec)
{
    for (const struct task *task = spec->tasks; task < spec->tasks + spec->task_count; task++)
        for (const struct device_req *req = task->device_reqs;
             req < task->device_reqs + task->device_req_count; req++)
            if (req->name || req->near || (req->kind == KIND_GPU && task->unit == COUNT_UNSTATED))
                return true;
    return spec->task_count > 1 || spec->tasks->mem_kind != MEMORY_DRAM;
}

/* Whether Slurm may deal out its tasks as it likes. */
static bool is_loose(const struct job_spec *spec)
{
    const struct task *task = spec->tasks;

    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].kind != KIND_GPU)
            return false;
    return job_may_span_hosts(spec) && job_may_scatter(spec) && !job_needs_a_plan(spec) &&
           (job_is_divisible(spec) || task->ranks <= 1);
}

/*
 * Finds a number of hosts on which each gets the same number of tasks: the largest that fits, or the smallest
 * if the request takes any number of hosts.
 */
static berth_status share_evenly(struct component *component, bool *fits, berth_error *error)
{
    const struct job_spec asked = *component->spec;
    int most = job_may_span_hosts(&asked) ? MIN(asked.total, component->submission->idle->count) : 1;

    *fits = false;
    for (int i = 0; i < most && !*fits; i++) {
        int hosts = asked.any_hosts ? i + 1 : most - i;

        if (asked.total % hosts || (asked.hosts.count && !range_has(&asked.hosts, hosts)) ||
            (asked.per_host.count && !range_has(&asked.per_host, asked.total / hosts)))
            continue;
        component->spec->any_hosts = false;
        component->spec->hosts = range_exactly(hosts);
        component->spec->per_host = range_exactly(asked.total / hosts);
        TRY(find_partitions(component, fits, error));
        component->host_count = *fits ? hosts : 0;
    }
    if (!*fits)
        *component->spec = asked;
    return BERTH_OK;
}

/* Each rank becomes a task. False if that would bend a rule. */
static bool split_into_ranks(struct component *component)
{
    struct job_spec *spec = component->spec;
    struct task *task = arena_copy(component->arena, spec->tasks, 1, sizeof *task);
    int ranks = MAX(spec->tasks->ranks, 1);

    if (!task || spec->task_count > 1 || !job_may_span_hosts(spec) || !job_may_scatter(spec) ||
        task->device_req_count || spec->per_host.count || range_least(&task->count) % ranks ||
        spec->total > MAX_TASKS / ranks)
        return false;
    task->count = range_exactly(range_least(&task->count) / ranks);
    task->mem = divide_up(task->mem, ranks);
    task->ranks = 1;
    spec->total = task->copies *= ranks;
    spec->tasks = task;
    spec->has_tasks = true;
    return true;
}

static berth_status refuse(const struct component *component, const char *reason, berth_answer **refusal,
                           berth_error *error)
{
    TRY(plan(component, component->spec, refusal, error));
    if ((*refusal)->status == BERTH_NEVER)
        return BERTH_OK;
    berth_answer_free(*refusal);
    return answer_refuse(component->conversion->machine, BERTH_NEVER, reason, refusal, error);
}

static berth_status choose_host_count(struct component *component, berth_answer **refusal, berth_error *error)
{
    bool fits = false;

    if (!is_loose(component->spec)) {
        TRY(share_evenly(component, &fits, error));
        if (!fits && !split_into_ranks(component))
            return refuse(component,
                          "it fits only across partitions or in unequal shares, and Slurm gives neither",
                          refusal, error);
        if (!fits)
            conversion_lose(component->conversion,
                            "unequal numbers of tasks on its hosts; it deals out single ranks");
    }
    if (!fits)
        TRY(find_partitions(component, &fits, error));
    return fits ? BERTH_OK
                : refuse(component, "it fits only across partitions, and a job of Slurm's lies within one",
                         refusal, error);
}

/* ---- Which hosts ---- */

static void select_hosts(struct component *component)
{
    const berth_state *state = component->submission->idle;
    struct host_filter filter = component->filter;

    filter.partitions = component->partitions;
    for (int host = 0; host < state->count; host++) {
        component->hosts[host] = host_matches(state->hosts[host].machine, &filter, NULL);
        for (int i = 0; i < component->spec->task_count; i++)
            component->hosts[host] &=
                host_matches(state->hosts[host].machine, component->spec->tasks[i].host, NULL);
    }
}

berth_status component_find_hosts(struct component *component, berth_answer **refusal, berth_error *error)
{
    component->hosts = arena_array(component->arena, bool, component->submission->idle->count);
    start_filter(component);
    if (component->arena->failed)
        return fail_memory(error);
    TRY(choose_host_count(component, refusal, error));
    /* Slurm 22.05 can leave a heterogeneous job pending for ever if a part has a choice of partitions. */
    if (component->submission->components > 1)
        component->partitions.count = MIN(component->partitions.count, 1);
    select_hosts(component);
    return BERTH_OK;
}

void component_add_hosts(const struct component *component)
{
    const berth_state *state = component->submission->idle;
    const struct host_filter within = {.partitions = component->partitions};
    const struct written_job *written = component->submission->written;
    struct strings others = {0};

    for (int i = 0; i < state->count; i++) {
        const berth_machine *host = state->hosts[i].machine;

        if (!component->hosts[i] && host->core_count >= component->least_cores &&
            host_matches(host, &within, NULL))
            strings_add(component->arena, &others, host->name);
    }
    if (written && others.count)
        strings_unite(component->arena, &others, &written->demand.excluded);
    /* Slurm's default partition may have none of the hosts that are left. */
    if (!written || (!written->demand.partitions.count && !request_flag(written->request, "partition") &&
                     !component->conversion->machine->settings.default_name && others.count))
        sbatch_add_joined(component->conversion, "--partition", &component->partitions, ",");
    sbatch_exclude(component->conversion, &others);
}
