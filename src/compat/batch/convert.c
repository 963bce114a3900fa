#include "compat/batch/convert.h"

#include <stdarg.h>
#include <stdio.h>

#include "solver/place.h"
#include "util/doc/json.h"
#include "util/doc/yaml_write.h"
#include "util/duration.h"

void conversion_lose(struct conversion *conversion, const char *format, ...)
{
    berth_error loss;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(loss.message, sizeof loss.message, format, arguments);
    va_end(arguments);
    const char *shown = arena_shown(&conversion->arena, loss.message);
    if (shown)
        strings_intern(&conversion->arena, &conversion->losses, shown);
}

void conversion_add_option(struct conversion *conversion, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    strings_add(&conversion->arena, &conversion->options,
                arena_vprintf(&conversion->arena, format, arguments));
    va_end(arguments);
}

void conversion_add_text(struct conversion *conversion, const char *option, struct strbuf *value)
{
    if (value->length)
        conversion_add_option(conversion, "%s=%s", option, value->data);
    conversion->arena.failed |= value->failed;
    strbuf_free(value);
}

static json_t *duration_to_json(int64_t milliseconds)
{
    long long seconds = milliseconds / 1000;

    if (milliseconds == FOREVER)
        return json_string("forever");
    if (milliseconds % 1000)
        return json_sprintf("%lld.%03ds", seconds, (int)(milliseconds % 1000));
    return json_sprintf("%lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

/* The stored form of a task has bytes, and every policy. */
static void tidy_task(const struct conversion *conversion, const struct task *task, json_t **json)
{
    bool usual = !conversion->machine->config->policies.count;
    const json_t *policy;
    const char *resource;

    if (task->mem_stated)
        json_put(json, "mem", json_string(size_exact(task->mem).text));
    if (task->mem_mode_stated)
        json_put(json, "mem-mode", json_string(mem_mode_names[task->mem_mode]));
    json_object_foreach (json_object_get(*json, "policy"), resource, policy)
        usual &= word_is(json_string_value(policy), policy_name(POLICY_BEST_EFFORT));
    if (usual && !task->device_req_count)
        json_object_del(*json, "policy");
}

static json_t *request_for_people(const struct conversion *conversion)
{
    const struct job_spec *spec = &conversion->spec;
    json_t *json = job_spec_to_json(spec);
    json_t *tasks = spec->has_tasks && json ? json_array() : NULL;

    for (int i = 0; tasks && i < spec->task_count; i++) {
        json_t *task = json_incref(json_array_get(json_object_get(json, "tasks"), (size_t)i));

        tidy_task(conversion, &spec->tasks[i], &task);
        json_push(&tasks, task);
    }
    if (spec->has_tasks)
        json_put(&json, "tasks", tasks);
    else
        tidy_task(conversion, spec->tasks, &json);
    if (spec->time_stated)
        json_put(&json, "time", duration_to_json(spec->time));
    if (spec->wait)
        json_put(&json, "wait", duration_to_json(spec->wait));
    if (spec->prefer_for)
        json_put(&json, "prefer-for", duration_to_json(spec->prefer_for));
    return json;
}

static void strbuf_add_request(struct strbuf *text, struct conversion *conversion)
{
    const struct batch *batch = conversion->batch;
    const struct {
        bool stated;
        const char *what;
    } parts[] = {
        {batch->script || batch->command.count, "what to run"},
        {batch->name != NULL, "the job's name"},
        {batch->input || batch->output || batch->errors || batch->dir, "its files and working folder"},
        {batch->environment.count > 0, "its environment"},
        {batch->queue || batch->account || batch->project || batch->group || batch->qos || batch->priority,
         "its queue, account and priority"},
        {batch->array != NULL, "its array"},
        {batch->depend || batch->start_time || batch->hold, "when it may start"},
        {batch->mail_to || batch->mail_when, "its mail"},
    };

    for (size_t i = 0; i < LENGTH(parts); i++)
        if (parts[i].stated)
            conversion_lose(conversion, "%s", parts[i].what);
    for (int i = 0; i < batch->sbatch_options.count; i++)
        conversion_lose(conversion, "%s", batch->sbatch_options.item[i]);
    strbuf_add_yaml(text, request_for_people(conversion));
}

static void conversion_free(struct conversion *conversion)
{
    arena_free(&conversion->arena);
}

berth_status berth_request_convert(const berth_request *request, const berth_machine *machine,
                                   berth_dialect target, char **text, char **losses, berth_error *error)
{
    static const struct batch nothing;
    CLEANUP(conversion_free)
    struct conversion conversion = {.machine = machine, .batch = request->batch ? request->batch : &nothing};
    CLEANUP(strbuf_free) struct strbuf converted = {0};
    CLEANUP(strbuf_free) struct strbuf list = {0};
    berth_job job;

    *text = *losses = NULL;
    if (target != BERTH_DIALECT_NONE && target != BERTH_DIALECT_SLURM)
        return fail(error, BERTH_INVALID, "a request converts to berth's own terms, or to Slurm's");
    berth_request open = *request;
    open.resolve = request->resolve ? batch_resolve_loosely : NULL;
    conversion.as_written = conversion.batch->dialect == BERTH_DIALECT_SLURM &&
                            !conversion.batch->takes_gpus_share && !request->flags && !request->directives;
    TRY(job_compile(&open, machine, &conversion.arena, &job, error));
    conversion.spec = job.spec;
    if (job.request->refusal && target == BERTH_DIALECT_NONE)
        conversion_lose(&conversion, "that Slurm would not run it there: %s", job.request->refusal);
    if (request->pod)
        conversion_lose(&conversion, "the pod's containers");
    (target == BERTH_DIALECT_SLURM ? strbuf_add_sbatch_script : strbuf_add_request)(&converted, &conversion);
    for (int i = 0; i < conversion.losses.count; i++)
        strbuf_printf(&list, "%s\n", conversion.losses.item[i]);
    list.failed |= conversion.arena.failed;
    return text_take_both(&converted, text, &list, losses, error);
}
