#include "compat/batch/submit/submission.h"

#include <stdlib.h>
#include <string.h>

#include "solver/cluster/cluster.h"
#include "solver/place.h"
#include "solver/relation.h"
#include "util/file.h"

DEFINE_CLEANUP(berth_submission *, berth_submission_free)

void submission_warn(berth_submission *submission, const char *format, ...)
{
    berth_error warning;
    va_list arguments;

    va_start(arguments, format);
    error_vwrite(&warning, format, arguments);
    va_end(arguments);
    strings_intern(&submission->conversion.arena, &submission->warnings, warning.message);
}

static struct strings copy_of(struct arena *arena, const struct strings *list)
{
    struct strings copy = {0};

    for (int i = 0; i < list->count; i++)
        strings_add(arena, &copy, list->item[i]);
    return copy;
}

static const char *default_name(const struct batch *batch)
{
    const char *path = batch->script ? batch->path : batch->command.item[0];

    const char *slash = strrchr(path, '/');

    if (strcmp(path, "-") == 0)
        return "STDIN";
    return slash ? slash + 1 : path;
}

static berth_status check_variables(const struct strings *variables, berth_error *error)
{
    for (int i = 0; i < variables->count; i++) {
        const char *variable = variables->item[i];
        size_t length = variable_name_length(variable);

        if (!length || (variable[length] && variable[length] != '='))
            return fail(error, BERTH_INVALID,
                        "expected a variable's name of letters, digits and _, found \"%.*s\"",
                        (int)strcspn(variable, "="), variable);
    }
    return BERTH_OK;
}

static berth_status take_batch(berth_submission *submission, const berth_request *request,
                               const char *const *words, berth_error *error)
{
    struct arena *arena = &submission->conversion.arena;
    struct batch *batch = &submission->batch;

    if (request->batch)
        *batch = *request->batch;
    if (batch->unrunnable.count)
        return fail(error, BERTH_INVALID, "cannot run a job with %s", batch->unrunnable.item[0]);
    batch->command = copy_of(arena, &batch->command);
    batch->sbatch_options = copy_of(arena, &batch->sbatch_options);
    if (submission->flags & BERTH_SUBMIT_COMMAND) {
        batch->script = NULL;
        batch->command = (struct strings){0};
    } else if (batch->interactive && !batch->runs_script) {
        const char *shell = batch->shell ? batch->shell : getenv("SHELL");

        batch->name = batch->name || batch->script ? batch->name : "STDIN";
        batch->script = NULL;
        batch->command = (struct strings){0};
        strings_add(arena, &batch->command,
                    shell && *shell ? arena_substring(arena, shell, strcspn(shell, "@,")) : "/bin/sh");
        words = NULL;
    } else if (!batch->script && !batch->command.count) {
        return fail(error, BERTH_INVALID,
                    "nothing to run: expected a script that starts with #! or has directives, or -- COMMAND");
    }
    for (; words && *words; words++)
        strings_add(arena, &batch->command, *words);
    if (arena->failed)
        return fail_memory(error);
    if (!batch->script && !batch->command.count)
        return fail(error, BERTH_INVALID, "the command is missing");
    if (!batch->name && !(submission->as_written && batch->script))
        batch->name = default_name(batch);
    if (batch->dialect == BERTH_DIALECT_PBS && batch->name && strchr(batch->name, '/'))
        return fail(error, BERTH_INVALID, "a job's name goes into those of its files, so it cannot hold a /");
    return check_variables(&batch->environment, error);
}

/* Gives what the task needs that sinfo does not tell of, or NULL. */
static const char *unknown_to_sinfo(const struct task *task)
{
    for (int i = 0; i < task->device_req_count; i++)
        if ((task->device_reqs[i].name && task->device_reqs[i].kind != KIND_GPU) || task->device_reqs[i].near)
            return "single devices";
    return task->huge_count                              ? "huge pages"
           : task->mem_kind != MEMORY_DRAM               ? "kinds of memory"
           : task->core_kind != NONE                     ? "kinds of core"
           : task_has_policy(task, POLICY_SINGLE_L3)     ? "caches"
           : task_has_policy(task, POLICY_SINGLE_GROUP)  ? "groups of nodes"
           : task_has_policy(task, POLICY_SINGLE_SWITCH) ? "PCIe switches"
                                                         : NULL;
}

/* An unknown partition is an error and not a refusal, because Slurm may have it all the same. */
static berth_status check_partition(const berth_submission *submission, const char *name, berth_error *error)
{
    const berth_state *state = submission->idle;

    if (!name || !*name || submission->flags & BERTH_SUBMIT_LOCAL || state_has_partition(state, name))
        return BERTH_OK;
    return fail(error, BERTH_INVALID, "%s tells of no partition \"%s\"",
                submission->flags & BERTH_SUBMIT_SKETCH ? "sinfo" : state->machine->source, name);
}

/* Slurm would pick the resources without regard to these, and the job would then be refused. */
static berth_status check_slurm_can_follow(const struct job_spec *spec, berth_error *error)
{
    if (spec_is_confined(spec))
        return fail(error, BERTH_INVALID, "Slurm cannot follow on, with or apart; they need --local");
    for (int i = 0; i < spec->task_count; i++)
        if (spec->tasks[i].gpu_mem)
            return fail(error, BERTH_INVALID,
                        "Slurm does not know a GPU's memory; ask for its type, as in --device gpu:a100=1");
    return BERTH_OK;
}

berth_status submission_check_fit(berth_submission *submission, const berth_request *request,
                                  berth_answer **refusal, berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    const struct job_spec *spec = &conversion->spec;
    berth_job job;

    if (!conversion->machine)
        return fail(error, BERTH_INVALID, "this job has to be placed on a machine or a cluster");
    TRY(job_compile(request, conversion->machine, &conversion->arena, &job, error));
    conversion->spec = job.spec;
    for (int i = 0; !submission->as_written && !(submission->flags & BERTH_SUBMIT_LOCAL) &&
                    berth_job_warning(&job, (size_t)i);
         i++)
        submission_warn(submission, "%s", berth_job_warning(&job, (size_t)i));
    if (!(submission->flags & BERTH_SUBMIT_LOCAL))
        TRY(check_slurm_can_follow(spec, error));
    for (int i = 0; i < spec->task_count && submission->flags & BERTH_SUBMIT_SKETCH; i++)
        if (unknown_to_sinfo(&spec->tasks[i]))
            return fail(error, BERTH_INVALID,
                        "sinfo does not tell of %s; describe the cluster in the config's submit.cluster, or "
                        "--machine",
                        unknown_to_sinfo(&spec->tasks[i]));
    if (!(submission->idle = state_in_service(submission->conversion.machine)))
        return fail_memory(error);
    const char *queue = submission->batch.queue;
    if (queue)
        TRY(check_partition(
            submission, arena_substring(&submission->conversion.arena, queue, strcspn(queue, "@")), error));
    for (int i = 0; spec->host && i < spec->host->partitions.count; i++)
        TRY(check_partition(submission, spec->host->partitions.item[i], error));
    const berth_job *alone = job_without_relations(&job, &conversion->arena);
    if (!alone)
        return fail_memory(error);
    TRY(berth_state_place(submission->idle, alone, NULL, BERTH_EXPLAIN, refusal, error));
    /* An option that berth does not follow may be just what lets the job fit. */
    if ((*refusal)->status != BERTH_NEVER ||
        (submission->as_written && !request_has_rules(request) && berth_job_warning(&job, 0))) {
        berth_answer_free(*refusal);
        *refusal = NULL;
    }
    return BERTH_OK;
}

static berth_status prepare(berth_submission *submission, const berth_request *request,
                            const char *const *words, berth_answer **refusal, berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    bool local = submission->flags & BERTH_SUBMIT_LOCAL;

    submission->as_written = !local && request_goes_as_written(request);
    TRY(take_batch(submission, request, words, error));
    TRY((submission->as_written ? submit_as_written : submission_check_fit)(submission, request, refusal,
                                                                            error));
    if (!*refusal && !submission->as_written)
        TRY(local ? submit_to_local_queue(submission, error) : submit_to_slurm(submission, refusal, error));
    if (*refusal)
        return BERTH_OK;
    submission_write_script(submission);
    if (submission->batch.interactive && !local)
        submission_make_interactive(submission);
    struct strings *command = &submission->command;
    if ((command->item = arena_grow(&conversion->arena, command->item, command->count, sizeof(char *))))
        command->item[command->count] = NULL;
    return conversion->arena.failed || submission->script.failed ? fail_memory(error) : BERTH_OK;
}

berth_status berth_submission_new(const berth_request *request, const berth_machine *machine,
                                  const char *const *words, unsigned flags, berth_submission **submission,
                                  berth_answer **refusal, berth_error *error)
{
    CLEANUP(berth_submission_freep) berth_submission *made = calloc(1, sizeof *made);

    *submission = NULL;
    *refusal = NULL;
    if (!made)
        return fail_memory(error);
    made->conversion = (struct conversion){
        .machine = machine, .batch = &made->batch, .with_plugin = !(flags & BERTH_SUBMIT_NO_PLUGIN)};
    made->flags = flags;
    made->components = 1;
    TRY(prepare(made, request, words, refusal, error));
    if (!*refusal)
        *submission = TAKE(made);
    return BERTH_OK;
}

void berth_submission_free(berth_submission *submission)
{
    if (!submission)
        return;
    strbuf_free(&submission->script);
    berth_state_free(submission->idle);
    arena_free(&submission->conversion.arena);
    free(submission);
}

const char *const *berth_submission_command(const berth_submission *submission)
{
    return submission->command.item;
}

const char *berth_submission_script(const berth_submission *submission)
{
    return strbuf_string(&submission->script);
}

bool berth_submission_is_interactive(const berth_submission *submission)
{
    return submission->batch.interactive;
}

const char *berth_submission_warning(const berth_submission *submission, size_t index)
{
    return index < (size_t)submission->warnings.count ? submission->warnings.item[index] : NULL;
}

berth_status berth_submission_show(const berth_submission *submission, const char *const *command,
                                   char **text, berth_error *error)
{
    const char *script = strbuf_string(&submission->script);
    CLEANUP(strbuf_free) struct strbuf delimiter = {0};
    struct strbuf shown = {0};

    strbuf_add(&delimiter, "END_OF_JOB");
    while (!delimiter.failed && strstr(script, strbuf_string(&delimiter)))
        strbuf_add(&delimiter, "_");
    for (; *command; command++) {
        strbuf_separate(&shown, 0, " ");
        strbuf_add_quoted(&shown, *command);
    }
    if (submission->batch.interactive && !(submission->flags & BERTH_SUBMIT_LOCAL))
        strbuf_add(&shown, "\n");
    else
        strbuf_printf(&shown, " <<'%s'\n%s%s\n", strbuf_string(&delimiter), script,
                      strbuf_string(&delimiter));
    shown.failed |= delimiter.failed;
    return strbuf_take(&shown, text, error);
}
