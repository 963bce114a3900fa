#include "model/request/job.h"

#include <inttypes.h>

#include "util/doc/json.h"
#include "util/duration.h"
#include "util/numbers.h"

const char *const smt_names[] = {"on", "off", "share", NULL};
const char *const mem_mode_names[] = {"bind", "interleave", "preferred", NULL};
const char *const exclusive_names[] = {"none", "l3", "numa", "socket", "host", NULL};
const char *const domain_names[] = {"l3", "numa", "socket", NULL};
const char *const host_has_keys[] = {
    "sockets",          "numa-nodes", "cores", "cpus",       "memory", "cores-per-socket",
    "threads-per-core", "arch",       "name",  "properties", NULL};

berth_status field_latency(const struct doc *doc, struct power *power, berth_error *error)
{
    enum { LONGEST = 1000 * 1000 };
    const char *cursor = doc ? doc->text : NULL;
    int64_t number;

    if (!doc)
        return BERTH_OK;
    if (!cursor || !number_scan(&cursor, &number) || number > LONGEST ||
        (*cursor && strcmp(cursor, "us") != 0))
        return doc_expected(doc, error, "microseconds up to a million, such as 0 or 10us");
    power->has_latency = true;
    power->latency = (int)number;
    return BERTH_OK;
}

berth_status field_governor(const struct doc *doc, struct power *power, berth_error *error)
{
    static const char *const governors[] = {"performance",  "powersave", "schedutil", "ondemand",
                                            "conservative", "userspace", NULL};
    int index = NONE;

    TRY(field_choice(doc, governors, &index, error));
    if (index != NONE)
        power->governor = governors[index];
    return BERTH_OK;
}

bool task_has_policy(const struct task *task, enum policy policy)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].policy == policy)
            return true;
    return task->cpu_policy == policy || task->memory_policy == policy ||
           (task->huge_count && task->huge_policy == policy);
}

bool task_wants_gpus(const struct task *task)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].kind == KIND_GPU && !task->device_reqs[i].near)
            return true;
    return false;
}

bool task_is_pinned(const struct task *task)
{
    for (int i = 0; i < task->device_req_count; i++)
        if (task->device_reqs[i].pinned)
            return true;
    return task->kept != NULL;
}

bool job_is_divisible(const struct job_spec *job)
{
    const struct task *task = job->tasks;

    return job->any_hosts && job->total == 1 && !job->per_host.count &&
           (task->unit == COUNT_CORES || task->unit == COUNT_CPUS) && range_least(&task->count) > 1 &&
           !task->sockets && !task->cores_per_socket && !task->numa_nodes && !task->huge_count &&
           !task->device_req_count && !policy_is_hard(task->cpu_policy) &&
           (!policy_is_hard(task->memory_policy) || task->memory_policy == POLICY_RESTRICTED);
}

bool task_has_overlapping_device_reqs(const struct task *task)
{
    for (int i = 0; i < task->device_req_count; i++)
        for (int j = 0; j < i; j++)
            if (task->device_reqs[i].kind == task->device_reqs[j].kind && !task->device_reqs[i].near &&
                !task->device_reqs[j].near)
                return true;
    return false;
}

/* Ledgers store this form, so a key at its default is left out: adding a key then changes no old request. */

static json_t *range_to_json(const struct range *range)
{
    struct strbuf text = {0};

    strbuf_add_range(&text, range);
    return json_take_text(&text);
}

static void put_count(json_t **json, const char *key, int64_t count)
{
    if (count)
        json_put(json, key, json_integer(count));
}

static void put_choice(json_t **json, const char *key, const char *const *names, int index, int usual)
{
    if (index != usual)
        json_put(json, key, json_string(names[index]));
}

static void put_unless_empty(json_t **json, const char *key, json_t *value)
{
    if (value && !json_object_size(value) && !json_array_size(value))
        json_decref(value);
    else
        json_put(json, key, value);
}

static void put_cpus(json_t **json, const struct task *task)
{
    if (task->unit == COUNT_LISTED)
        json_put(json, "cpu-list", json_id_list(task->cpu_list));
    else if (task->unit != COUNT_UNSTATED)
        json_put(json, task->unit == COUNT_CORES ? "cores" : "cpus", range_to_json(&task->count));
    if (task->least)
        json_put(json, "range", json_string("least"));
    put_choice(json, "smt", smt_names, (int)task->smt, SMT_ON);
    put_count(json, "sockets", task->sockets);
    put_count(json, "cores-per-socket", task->cores_per_socket);
    put_count(json, "numa-nodes", task->numa_nodes);
    put_choice(json, "core-kind", core_kind_names, task->core_kind, NONE);
    put_choice(json, "exclusive", exclusive_names, (int)task->exclusive, EXCLUSIVE_NONE);
}

static void put_memory(json_t **json, const struct task *task)
{
    json_t *huge = json_object();

    put_count(json, "mem", task->mem);
    for (int i = 0; i < task->huge_count; i++)
        put_count(&huge, size_exact(task->huge[i].page_size).text, task->huge[i].count);
    put_unless_empty(json, "hugepages", huge);
    put_choice(json, "mem-kind", memory_kind_names, (int)task->mem_kind, MEMORY_DRAM);
    put_choice(json, "mem-mode", mem_mode_names, (int)task->mem_mode, MEM_BIND);
}

static void put_host(json_t **json, const struct host_filter *host)
{
    json_t *has = json_object();

    for (int i = 0; i < HOST_MEASURES; i++)
        if (host->measure[i].count)
            json_put(&has, host_has_keys[i], range_to_json(&host->measure[i]));
    put_unless_empty(&has, "arch", json_strings(&host->arches));
    put_unless_empty(&has, "name", json_strings(&host->names));
    put_unless_empty(&has, "properties", json_strings(&host->properties));
    put_unless_empty(json, "host-has", has);
    put_unless_empty(json, "partition", json_strings(&host->partitions));
}

static json_t *task_to_json(const struct task *task)
{
    json_t *json = json_object();
    json_t *devices = json_object();
    json_t *near = json_array();
    json_t *policies = json_object();

    put_cpus(&json, task);
    put_memory(&json, task);
    json_put(&policies, "cpu", json_string(policy_name(task->cpu_policy)));
    json_put(&policies, "memory", json_string(policy_name(task->memory_policy)));
    if (task->huge_count)
        json_put(&policies, "hugepages", json_string(policy_name(task->huge_policy)));
    for (int i = 0; i < task->device_req_count; i++) {
        const struct device_req *req = &task->device_reqs[i];

        if (req->near)
            json_push(&near, json_string(req->selector));
        else
            put_count(&devices, req->selector, req->count);
        json_put(&policies, req->near ? "near" : req->selector, json_string(policy_name(req->policy)));
    }
    put_unless_empty(&json, "devices", devices);
    put_unless_empty(&json, "near", near);
    put_count(&json, "gpu-mem", task->gpu_mem);
    json_put(&json, "policy", policies);
    put_count(&json, "ranks", task->ranks);
    if (task->host)
        put_host(&json, task->host);
    return json;
}

bool tasks_are_alike(const struct task *task, const struct task *other)
{
    if (range_least(&task->count) != range_least(&other->count) || task->mem != other->mem ||
        task->mem_stated != other->mem_stated || task->mem_mode_stated != other->mem_mode_stated ||
        task->cpu_list || task_is_pinned(task) || task_is_pinned(other))
        return false;
    json_auto_t *one_form = task_to_json(task);
    json_auto_t *other_form = task_to_json(other);
    return json_equal(one_form, other_form);
}

static void put_relations(json_t **json, const struct job_spec *job)
{
    if (job->on) {
        struct strbuf text = {0};

        strbuf_printf(&text, "%s:", domain_names[job->on->level]);
        strbuf_add_idset(&text, &job->on->ids);
        json_put(json, "on", json_take_text(&text));
    }
    for (int apart = 0; apart < 2 && job->relation_count; apart++) {
        json_t *list = json_array();

        for (const struct relation *one = job->relations; one < job->relations + job->relation_count; one++)
            if (one->apart == apart)
                json_push(&list, json_sprintf("%s:%s", one->grant, domain_names[one->level]));
        put_unless_empty(json, apart ? "apart" : "with", list);
    }
    if (job->movable)
        json_put(json, "movable", json_true());
    if (job->spreads_tasks)
        json_put(json, "spread-tasks", json_string(domain_names[job->spread_level]));
}

json_t *job_spec_to_json(const struct job_spec *job)
{
    json_t *json = job->has_tasks ? json_object() : task_to_json(&job->tasks[0]);

    if (job->has_tasks) {
        json_t *tasks = json_array();

        for (int i = 0; i < job->task_count; i++) {
            json_t *task = task_to_json(&job->tasks[i]);

            put_count(&task, "tasks", job->tasks[i].copies);
            json_push(&tasks, task);
        }
        json_put(&json, "tasks", tasks);
    }
    if (job->time_stated)
        json_put(&json, "time",
                 job->time == FOREVER
                     ? json_string("forever")
                     : json_sprintf("%" PRId64 ".%03ds", job->time / 1000, (int)(job->time % 1000)));
    if (job->power.has_latency)
        json_put(&json, "latency", json_integer(job->power.latency));
    if (job->power.governor)
        json_put(&json, "governor", json_string(job->power.governor));
    if (job->host)
        put_host(&json, job->host);
    if (job->hosts.count)
        json_put(&json, "hosts", job->any_hosts ? json_string("any") : range_to_json(&job->hosts));
    if (job->exclusive_tasks)
        json_put(&json, "exclusive-tasks", json_true());
    if (job->per_host.count)
        json_put(&json, "tasks-per-host", range_to_json(&job->per_host));
    put_relations(&json, job);
    return json;
}
