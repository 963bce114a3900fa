#include "model/request/request.h"

#include <stdlib.h>
#include <string.h>

#include "util/duration.h"
#include "util/numbers.h"

const char *const request_keys[] = {
    "cores",        "cpus",       "cpu-list", "range",     "smt",      "sockets",        "cores-per-socket",
    "numa-nodes",   "core-kind",  "mem",      "mem-mode",  "mem-kind", "hugepages",      "devices",
    "near",         "policy",     "tasks",    "exclusive", "host-has", "partition",      "time",
    "wait",         "prefer-for", "slots",    "ranks",     "hosts",    "tasks-per-host", "exclusive-tasks",
    "latency",      "governor",   "on",       "with",      "apart",    "movable",        "gpu-mem",
    "spread-tasks", NULL,
};

berth_request *berth_request_new(void)
{
    return calloc(1, sizeof(berth_request));
}

void berth_request_free(berth_request *request)
{
    if (request)
        arena_free(&request->arena);
    free(request);
}

static struct doc *find_flag(const struct doc *flags, const char *key)
{
    struct doc *flag = flags->first;

    while (flag && strcmp(flag->key, key) != 0)
        flag = flag->next;
    return flag;
}

berth_status request_set_in(berth_request *request, struct doc **flags, const char *key, const char *value,
                            berth_error *error)
{
    static const char *const gathering[] = {"hugepages", "devices", "near",  "policy",
                                            "host-has",  "with",    "apart", NULL};
    struct arena *arena = &request->arena;
    int index = word_index(strcmp(key, "device") == 0 ? "devices" : key, request_keys);

    if (index == NONE)
        return fail(error, BERTH_INVALID, "unknown request key \"%s\"; %s", key,
                    word_advice(key, request_keys, word_count(request_keys)).text);
    key = request_keys[index];
    if (!*flags && !(*flags = doc_add(arena, NULL, DOC_MAP, NULL, NULL)))
        return fail_memory(error);
    bool gathers = word_index(key, gathering) != NONE;
    struct doc *flag = find_flag(*flags, key);
    if (!flag && !(flag = doc_add(arena, *flags, gathers ? DOC_LIST : DOC_SCALAR, key, NULL)))
        return fail_memory(error);
    if (gathers)
        doc_add(arena, flag, DOC_SCALAR, NULL, value);
    else
        flag->text = arena_string(arena, value);
    return arena->failed ? fail_memory(error) : BERTH_OK;
}

berth_status berth_request_set(berth_request *request, const char *key, const char *value, berth_error *error)
{
    return request_set_in(request, &request->flags, key, value, error);
}

berth_status request_set_number(berth_request *request, const char *key, const char *prefix, int64_t number,
                                berth_error *error)
{
    const char *value = arena_printf(&request->arena, "%s%s", prefix, number_text(number).text);

    return value ? berth_request_set(request, key, value, error) : fail_memory(error);
}

bool berth_request_has(const berth_request *request, const char *key)
{
    return doc_get(request->flags, key) || doc_get(request->directives, key) ||
           doc_get(request->document, key);
}

berth_status request_derive(const berth_request *original, berth_request *derived, berth_error *error)
{
    *derived = (berth_request){.document = original->document,
                               .pod = original->pod,
                               .ops = original->ops,
                               .directives = original->directives,
                               .batch = original->batch,
                               .resolve = original->resolve};
    doc_foreach (flag, original->flags) {
        if (flag->text)
            TRY(berth_request_set(derived, flag->key, flag->text, error));
        doc_foreach (item, flag)
            TRY(berth_request_set(derived, flag->key, item->text, error));
    }
    return BERTH_OK;
}

static berth_status compile_listed_task(const berth_request *request, const struct doc *entry,
                                        struct compile_ctx ctx, struct arena *arena, struct task *task,
                                        berth_error *error)
{
    static const char *const for_the_job[] = {
        "hosts", "tasks-per-host", "exclusive-tasks", "partition",   "time",
        "wait",  "prefer-for",     "latency",         "governor",    "on",
        "with",  "apart",          "movable",         "spread-tasks"};
    const struct doc *layers[] = {request->document, entry, request->directives, request->flags};

    TRY(field_map(entry, request_keys, error));
    for (size_t i = 0; i < LENGTH(for_the_job); i++)
        if (doc_get(entry, for_the_job[i]))
            return doc_fail(doc_get(entry, for_the_job[i]), error,
                            "this key is for the whole job, and belongs beside \"tasks\"");
    TRY(task_compile(layers, LENGTH(layers), ctx, arena, task, error));
    TRY(host_filter_read(entry, arena, &task->host, error));
    return field_int(doc_get(entry, "tasks"), 1, MAX_TASKS, &task->copies, error);
}

static berth_status read_spread(const struct doc *doc, struct job_spec *job, berth_error *error)
{
    int level = (int)job->spread_level;

    TRY(field_choice(doc, domain_names, &level, error));
    job->spreads_tasks |= doc != NULL;
    job->spread_level = (enum domain_level)level;
    return BERTH_OK;
}

static const struct doc *tasks_flag(const berth_request *request)
{
    const struct doc *flag = doc_get(request->flags, "tasks");

    return flag ? flag : doc_get(request->directives, "tasks");
}

/* The keys beside the list are read again for each of its entries, as aliases would be. */
static berth_status check_defaults(const berth_request *request, const struct doc *list, berth_error *error)
{
    const struct doc *layers[] = {request->document, request->directives, request->flags};
    size_t size = 0;

    for (size_t i = 0; i < LENGTH(layers); i++)
        doc_foreach (entry, layers[i])
            size += entry == list ? 0 : doc_size(entry);
    if (size > MAX_DOC_BYTES / (size_t)list->count)
        return doc_fail(list, error,
                        "larger than %d MiB, with the keys beside the list counted for each task",
                        MAX_DOC_MIB);
    return BERTH_OK;
}

static berth_status compile_list(const berth_request *request, const struct doc *list, struct compile_ctx ctx,
                                 struct arena *arena, struct job_spec *job, berth_error *error)
{
    if (tasks_flag(request))
        return doc_fail(tasks_flag(request), error, "%s lists its tasks, so their number is fixed",
                        list->source);
    TRY(field_list(list, MAX_TASKS, error));
    if (!list->count)
        return doc_expected(list, error, "a number, or a list of requests");
    TRY(check_defaults(request, list, error));
    job->tasks = arena_array(arena, struct task, list->count);
    if (!job->tasks)
        return fail_memory(error);
    doc_foreach (entry, list)
        TRY(compile_listed_task(request, entry, ctx, arena, &job->tasks[job->task_count++], error));
    return BERTH_OK;
}

static berth_status compile_copies(const berth_request *request, struct compile_ctx ctx, struct arena *arena,
                                   struct job_spec *job, berth_error *error)
{
    const struct doc *layers[] = {request->document, request->directives, request->flags};

    job->tasks = arena_new(arena, struct task);
    if (!job->tasks)
        return fail_memory(error);
    job->task_count = 1;
    TRY(task_compile(layers, LENGTH(layers), ctx, arena, job->tasks, error));
    for (size_t i = 0; i < LENGTH(layers); i++)
        TRY(field_int(doc_get(layers[i], "tasks"), 1, MAX_TASKS, &job->tasks->copies, error));
    return BERTH_OK;
}

static berth_status check_together(struct job_spec *job, const struct doc *tasks, berth_error *error)
{
    struct idset listed = {0};

    for (int i = 0; i < job->task_count; i++) {
        const struct task *task = &job->tasks[i];

        job->total += task->copies;
        if (job->total > MAX_TASKS)
            return doc_fail(tasks, error, "more than %d tasks", MAX_TASKS);
        /* On different hosts, the same numbers are different CPUs. */
        if (!task->cpu_list || job_may_span_hosts(job))
            continue;
        if (task->copies > 1 || idset_overlaps(&listed, task->cpu_list))
            return doc_fail(tasks, error, "two tasks list the same CPUs (%s); give each its own cpu-list",
                            idset_shortstr(task->cpu_list).text);
        idset_unite(&listed, task->cpu_list);
    }
    return BERTH_OK;
}

static berth_status read_times(const struct doc *layer, struct job_spec *job, berth_error *error)
{
    const struct doc *time = doc_get(layer, "time");

    TRY(field_duration(time, &job->time, error));
    if (time && !job->time)
        return doc_expected(time, error, "more than 0, or forever");
    job->time_stated |= time != NULL;
    TRY(field_duration(doc_get(layer, "wait"), &job->wait, error));
    return field_duration(doc_get(layer, "prefer-for"), &job->prefer_for, error);
}

static berth_status read_positive(const struct doc *doc, struct range *range, berth_error *error)
{
    TRY(field_range(doc, count_scan, range, error));
    return doc && range_least(range) < 1 ? doc_expected(doc, error, "at least 1") : BERTH_OK;
}

static berth_status read_hosts(const struct doc *layer, struct job_spec *job, berth_error *error)
{
    const struct doc *hosts = doc_get(layer, "hosts");

    TRY(field_bool(doc_get(layer, "exclusive-tasks"), &job->exclusive_tasks, error));
    TRY(read_positive(doc_get(layer, "tasks-per-host"), &job->per_host, error));
    job->any_hosts = hosts ? hosts->text && word_is(hosts->text, "any")
                           : job->any_hosts || (job->per_host.count && !job->hosts.count);
    if (job->any_hosts)
        job->hosts = (struct range){1, {{1, RANGE_OPEN}}};
    return job->any_hosts ? BERTH_OK : read_positive(hosts, &job->hosts, error);
}

static berth_status check_hosts(const struct job_spec *job, const struct doc *const *layers, int layer_count,
                                berth_error *error)
{
    int64_t least = job->per_host.count ? range_least(&job->per_host) : 1;
    int64_t most = job->per_host.count ? MIN(range_most(&job->per_host), MAX_TASKS) : MAX_TASKS;
    const struct doc *origin = NULL;

    for (int hosts = 1; hosts <= job->total; hosts++)
        if (!job->hosts.count ||
            (range_has(&job->hosts, hosts) && job->total / hosts >= least && job->total <= hosts * most))
            return BERTH_OK;
    for (int i = 0; i < layer_count; i++)
        origin = doc_get(layers[i], "tasks-per-host") ? doc_get(layers[i], "tasks-per-host")
                 : doc_get(layers[i], "hosts")        ? doc_get(layers[i], "hosts")
                                                      : origin;
    return doc_fail(origin, error, "%d task%s cannot be shared out like this, with at least one on each host",
                    job->total, plural(job->total));
}

berth_status request_compile(const berth_request *request, struct compile_ctx ctx, struct arena *arena,
                             struct job_spec *job, berth_error *error)
{
    const struct doc *layers[] = {request->document, request->directives, request->flags};
    const struct doc *tasks = doc_get(request->document, "tasks");

    *job = (struct job_spec){.time = ctx.time};
    TRY(field_map(request->document, request_keys, error));
    if (tasks && tasks->type == DOC_LIST)
        TRY(compile_list(request, tasks, ctx, arena, job, error));
    else
        TRY(compile_copies(request, ctx, arena, job, error));
    if (tasks_flag(request))
        tasks = tasks_flag(request);
    job->has_tasks = tasks != NULL;
    for (size_t i = 0; i < LENGTH(layers); i++) {
        TRY(read_times(layers[i], job, error));
        TRY(field_latency(doc_get(layers[i], "latency"), &job->power, error));
        TRY(field_governor(doc_get(layers[i], "governor"), &job->power, error));
        TRY(read_hosts(layers[i], job, error));
        TRY(read_spread(doc_get(layers[i], "spread-tasks"), job, error));
        TRY(host_filter_read(layers[i], arena, &job->host, error));
    }
    TRY(relations_read(layers, LENGTH(layers), arena, job, error));
    TRY(check_together(job, tasks, error));
    return check_hosts(job, layers, LENGTH(layers), error);
}
