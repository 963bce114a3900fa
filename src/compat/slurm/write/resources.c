/* One kind of task as options of sbatch. Where Slurm cannot say the same, it is asked for no less. */
#include <inttypes.h>
#include <string.h>

#include "compat/batch/convert.h"

/* A task of Slurm's is one rank of one of berth's. */
struct shape {
    int64_t count;  /* of cores or CPUs, in one of berth's tasks */
    int64_t ranks;  /* likewise */
    int per_host;   /* of berth's tasks; 0 if Slurm chooses */
    bool one_block; /* whether the whole job is one of berth's tasks on one host */
};

static int64_t least_count(struct conversion *conversion, const struct task *task)
{
    int step = MAX(MAX(task->sockets, task->numa_nodes), MAX(task->cores_per_socket, 1));

    if (task->unit == COUNT_UNSTATED) {
        if (task_wants_gpus(task))
            conversion_lose(conversion, "the GPUs' share of the cores and memory");
        return step;
    }
    int64_t count = divide_up(range_least(&task->count), step) * step;
    if (!range_is_exact(&task->count))
        conversion_lose(conversion, "a range of counts; it asks for the least, %" PRId64, count);
    return count;
}

static void add_loose_tasks(struct conversion *conversion, const struct task *task)
{
    const struct job_spec *spec = &conversion->spec;

    if (!spec->any_hosts)
        conversion_add_option(conversion, "--nodes=%" PRId64 "-%" PRId64,
                              MIN(range_least(&spec->hosts), task->copies),
                              MIN(range_most(&spec->hosts), task->copies));
    conversion_add_option(conversion, "--ntasks=%d", task->copies);
    if (spec->per_host.count && range_most(&spec->per_host) < task->copies)
        conversion_add_option(conversion, "--ntasks-per-node=%" PRId64, range_most(&spec->per_host));
    if (spec->per_host.count && (spec->per_host.count > 1 || range_least(&spec->per_host) > 1))
        conversion_lose(conversion, "the least number of tasks on a host");
    if (spec->hosts.count > 1)
        conversion_lose(conversion, "a list of numbers of hosts; any between its ends will do");
}

/* Slurm counts devices by host, and may part the ranks of a task unless each host has the same number. */
static int tasks_per_host(struct conversion *conversion, const struct task *task, const struct shape *shape)
{
    const struct job_spec *spec = &conversion->spec;
    int64_t hosts = spec->hosts.count ? MIN(range_most(&spec->hosts), task->copies) : 1;
    bool by_host = shape->ranks > 1;

    for (int i = 0; i < task->device_req_count; i++)
        by_host |= !task->device_reqs[i].near && task->device_reqs[i].kind != KIND_GPU;
    if (hosts == 1)
        return task->copies;
    if (spec->per_host.count && range_is_exact(&spec->per_host))
        return (int)MIN(range_least(&spec->per_host), task->copies);
    if (!by_host)
        return 0;
    if (!range_is_exact(&spec->hosts))
        conversion_lose(conversion, "that its tasks may share hosts; it asks for %" PRId64 " hosts", hosts);
    else if (task->copies % hosts)
        conversion_lose(conversion, "unequal numbers of tasks on its hosts; each gets the larger");
    return (int)divide_up(task->copies, hosts);
}

static void add_counts(struct conversion *conversion, const struct task *task, struct shape *shape)
{
    const struct job_spec *spec = &conversion->spec;

    if (job_is_divisible(spec)) {
        shape->ranks = shape->count;
        conversion_add_option(conversion, "--ntasks=%" PRId64, shape->count);
    } else if ((shape->per_host = tasks_per_host(conversion, task, shape))) {
        int64_t hosts = spec->hosts.count && range_is_exact(&spec->hosts) && spec->task_count == 1
                            ? range_least(&spec->hosts)
                            : divide_up(task->copies, shape->per_host);

        conversion_add_option(conversion, "--nodes=%" PRId64, hosts);
        conversion_add_option(conversion, "--ntasks-per-node=%" PRId64, shape->per_host * shape->ranks);
        shape->one_block = task->copies == 1;
    } else {
        add_loose_tasks(conversion, task);
    }
    conversion_add_option(conversion, "--cpus-per-task=%" PRId64, divide_up(shape->count, shape->ranks));
    if (shape->count % shape->ranks)
        conversion_lose(conversion, "%" PRId64 " ranks on %" PRId64 " CPUs; each rank gets a whole number",
                        shape->ranks, shape->count);
}

static bool has_siblings(const berth_machine *machine)
{
    for (int i = 0; i < machine->model_count; i++)
        if (has_siblings(machine->models[i]))
            return true;
    return machine->threads > 1;
}

static void add_cpus(struct conversion *conversion, const struct task *task, const struct shape *shape)
{
    bool one_socket = task->sockets == 1 || task->numa_nodes == 1 ||
                      (policy_is_hard(task->cpu_policy) && task->cpu_policy != POLICY_RESTRICTED &&
                       task->cpu_policy != POLICY_SINGLE_GROUP);

    if (!task_counts_cpus(task))
        conversion_add_option(conversion, "--threads-per-core=1");
    if (!task_counts_cpus(task) && task->smt == SMT_ON && has_siblings(conversion->machine) &&
        !conversion->with_plugin)
        conversion_lose(conversion, "the use of all threads of its cores; it gets one of each");
    /* Slurm holds this against a socket's free cores, so with block it waits for an unbroken socket. */
    if (one_socket && shape->one_block && !(task_counts_cpus(task) && has_siblings(conversion->machine)))
        conversion_add_option(conversion, "--cores-per-socket=%" PRId64, shape->count);
    else if (task->cores_per_socket)
        conversion_add_option(conversion, "--cores-per-socket=%d", task->cores_per_socket);
    if (task->sockets > 1)
        conversion_add_option(conversion, "--sockets-per-node=%d", task->sockets);
    if (task->cpu_policy != POLICY_SPREAD)
        conversion_add_option(conversion, "--distribution=block:block");
    if (task->sockets || task->cores_per_socket || task->numa_nodes)
        conversion_lose(conversion, "an exact shape; its flags for sockets and cores are minimums");
    if (task->cpu_list)
        conversion_lose(conversion, "a list of CPUs; it asks for as many");
    if (task->core_kind != NONE)
        conversion_lose(conversion, "core-kind");
    if (task->gpu_mem)
        conversion_lose(conversion, "gpu-mem; a type, as in --device gpu:a100=1, chooses GPUs there");
    if (conversion->spec.on || conversion->spec.relation_count || conversion->spec.movable)
        conversion_lose(conversion, "on, with, apart and movable");
    if (conversion->spec.spreads_tasks)
        conversion_lose(conversion, "spread-tasks; --distribution deals tasks out there");
    if (policy_is_hard(task->cpu_policy) || task->cpu_policy == POLICY_SPREAD)
        conversion_lose(conversion, "the policy cpu=%s", policy_name(task->cpu_policy));
    if (task->exclusive != EXCLUSIVE_NONE)
        conversion_add_option(conversion, "--exclusive");
    if (task->exclusive != EXCLUSIVE_NONE && task->exclusive != EXCLUSIVE_HOST)
        conversion_lose(conversion, "exclusive %s; it holds the whole host",
                        exclusive_names[task->exclusive]);
}

static void add_memory(struct conversion *conversion, const struct task *task, const struct shape *shape)
{
    if (task->mem && shape->per_host)
        conversion_add_option(conversion, "--mem=%" PRId64 "M", divide_up(task->mem, MIB) * shape->per_host);
    else if (task->mem)
        conversion_add_option(conversion, "--mem-per-cpu=%" PRId64 "M",
                              divide_up(divide_up(task->mem, MIB), shape->count));
    if (policy_is_hard(task->memory_policy)) {
        conversion_add_option(conversion, "--mem-bind=local");
        conversion_lose(conversion, "the policy memory=%s; it binds memory, but counts it only by host",
                        policy_name(task->memory_policy));
    }
    if (task->huge_count)
        conversion_lose(conversion, "huge pages");
    if (task->mem_kind != MEMORY_DRAM)
        conversion_lose(conversion, "mem-kind");
    if (task->mem_mode != MEM_BIND && !conversion->with_plugin)
        conversion_lose(conversion, "mem-mode");
}

static int64_t count_of_kind(const struct task *task, int kind)
{
    int64_t count = 0;

    for (int i = 0; i < task->device_req_count; i++)
        count +=
            task->device_reqs[i].kind == kind && !task->device_reqs[i].near ? task->device_reqs[i].count : 0;
    return count;
}

static void add_devices(struct conversion *conversion, const struct task *task, const struct shape *shape)
{
    struct strings kinds = {0};
    CLEANUP(strbuf_free) struct strbuf gres = {0};
    bool bound = false;

    for (const struct device_req *req = task->device_reqs; req < task->device_reqs + task->device_req_count;
         req++) {
        const char *kind = arena_substring(&conversion->arena, req->selector, strcspn(req->selector, ":"));

        if (req->near || req->name)
            conversion_lose(conversion, req->near ? "near %s" : "which devices are meant by %s",
                            req->selector);
        if (policy_is_hard(req->policy) && req->policy != POLICY_RESTRICTED && !req->near)
            conversion_lose(conversion, "the policy %s=%s", req->selector, policy_name(req->policy));
        if (req->near || !kind || strings_find(&kinds, kind) != NONE)
            continue;
        bound |= policy_is_hard(req->policy);
        strings_add(&conversion->arena, &kinds, kind);
        strbuf_separate(&gres, 0, ",");
        strbuf_printf(&gres, "%s:%" PRId64, kind, count_of_kind(task, req->kind) * shape->per_host);
    }
    if (gres.length && shape->per_host)
        conversion_add_option(conversion, "--gres=%s", gres.data);
    else if (gres.length)
        conversion_add_option(conversion, "--gpus-per-task=%" PRId64, count_of_kind(task, KIND_GPU));
    if (bound)
        conversion_add_option(conversion, "--gres-flags=enforce-binding");
    for (const struct device_req *req = task->device_reqs;
         bound && req < task->device_reqs + task->device_req_count; req++)
        if (!req->near && !policy_is_hard(req->policy))
            conversion_lose(conversion, "that %s may be remote; it binds all devices or none", req->selector);
    conversion->arena.failed |= gres.failed;
}

void sbatch_add_resources(struct conversion *conversion, const struct task *task)
{
    struct shape shape = {.count = least_count(conversion, task), .ranks = MAX(task->ranks, 1)};

    add_counts(conversion, task, &shape);
    add_cpus(conversion, task, &shape);
    add_memory(conversion, task, &shape);
    add_devices(conversion, task, &shape);
}
