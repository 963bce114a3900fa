/* The whole command line of sbatch. */
#include <string.h>
#include <unistd.h>

#include "compat/batch/submit/submission.h"

static void keep_options(berth_submission *submission)
{
    struct conversion *conversion = &submission->conversion;

    for (int i = 0; i < conversion->options.count; i++)
        strings_add(&conversion->arena, &submission->command, conversion->options.item[i]);
    conversion->options = (struct strings){0};
}

/* Slurm gives a job the same on each host, so each kind of task is a component of a heterogeneous job. */
static struct job_spec component_of(const struct job_spec *whole, int kind)
{
    struct job_spec component = *whole;

    component.tasks += kind;
    component.task_count = 1;
    component.total = component.tasks->copies;
    if (!component.any_hosts)
        component.hosts = (struct range){1, {{1, component.total}}};
    if (component.per_host.count)
        component.per_host = (struct range){1, {{1, range_most(&component.per_host)}}};
    return component;
}

static berth_status add_components(berth_submission *submission, berth_answer **refusal, berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    const struct job_spec whole = conversion->spec;

    if (job_may_span_hosts(&whole) && submission->idle->count > 1)
        submission->components = whole.task_count;
    if (submission->components > 1)
        submission_warn(submission, "each kind of task becomes a part of a heterogeneous job");
    for (int i = 0; i < submission->components && !*refusal; i++) {
        if (i)
            conversion_add_option(conversion, ":");
        TRY(sbatch_add_component(submission, submission->components > 1 ? component_of(&whole, i) : whole,
                                 refusal, error));
        conversion->spec = whole;
        if (!i)
            sbatch_add_running(conversion);
        keep_options(submission);
    }
    return BERTH_OK;
}

berth_status submit_to_slurm(berth_submission *submission, berth_answer **refusal, berth_error *error)
{
    static const char *const first[] = {"sbatch", "--parsable", "--ignore-pbs"};
    struct conversion *conversion = &submission->conversion;
    const struct batch *batch = &submission->batch;

    TRY(translate_start(&conversion->arena, &submission->batch, error));
    if (batch->interactive && batch->array)
        return fail(error, BERTH_INVALID, "an interactive job cannot be an array");
    /* Slurm makes the job's files with this mask. */
    if (batch->umask) {
        strings_add(&conversion->arena, &submission->command, "env");
        strings_add(&conversion->arena, &submission->command,
                    arena_printf(&conversion->arena, "SLURM_UMASK=0%s", batch->umask));
    }
    if (batch->blocks)
        strings_add(&conversion->arena, &submission->batch.sbatch_options, "--wait");
    for (size_t i = 0; i < LENGTH(first); i++)
        strings_add(&conversion->arena, &submission->command, first[i]);
    TRY(add_components(submission, refusal, error));
    for (int i = 0; i < conversion->losses.count; i++)
        submission_warn(submission, "Slurm cannot express %s", conversion->losses.item[i]);
    return BERTH_OK;
}

void submission_make_interactive(berth_submission *submission)
{
    static const char *const for_batch[] = {"--parsable", "--ignore-pbs", "--output", "--error",
                                            "--input",    "--no-requeue", "--wait",   NULL};
    /* An interactive step holds none of the job's CPUs against the steps that the user starts. */
    static const char *const shell[] = {"srun", "--interactive", "--preserve-env", "--pty", "/bin/sh", "-c"};
    struct arena *arena = &submission->conversion.arena;
    struct strings command = {0};

    for (int i = 0; i < submission->command.count; i++) {
        const char *word = submission->command.item[i];
        const char *name = arena_substring(arena, word, strcspn(word, "="));

        if (name && word_index(name, for_batch) == NONE)
            strings_add(arena, &command, strcmp(word, "sbatch") == 0 ? "salloc" : word);
    }
    if (submission->batch.forwards_x11)
        strings_add(arena, &command, "--x11");
    for (size_t i = 0; i < LENGTH(shell); i++)
        if (strcmp(shell[i], "--pty") != 0 || isatty(STDIN_FILENO))
            strings_add(arena, &command, shell[i]);
    strings_add(arena, &command, arena_string(arena, strbuf_string(&submission->script)));
    submission->command = command;
}
