/* The whole command line of sbatch. */
#include <string.h>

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
    for (size_t i = 0; i < LENGTH(first); i++)
        strings_add(&conversion->arena, &submission->command, first[i]);
    TRY(add_components(submission, refusal, error));
    if (submission_is_bare(submission) && batch->command.count) {
        strings_add(&conversion->arena, &submission->command, "/dev/stdin");
        for (int i = 0; i < batch->command.count; i++)
            strings_add(&conversion->arena, &submission->command, batch->command.item[i]);
    }
    for (int i = 0; i < conversion->losses.count; i++)
        submission_warn(submission, "Slurm cannot express %s", conversion->losses.item[i]);
    return BERTH_OK;
}
