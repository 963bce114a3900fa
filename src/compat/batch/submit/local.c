/* A batch job in this host's own queue: what it cannot have there, its array, and its files. */
#include <string.h>
#include <unistd.h>

#include "compat/batch/submit/submission.h"
#include "util/user.h"

/* Each element waits as a process of its own. */
enum { MAX_ARRAY_ELEMENTS = 1000 };

static const char *value_of(const struct strings *options, const char *name)
{
    const char *value = NULL;

    for (int i = 0; i < options->count; i++)
        if (strncmp(options->item[i], name, strlen(name)) == 0 && strchr("=", options->item[i][strlen(name)]))
            value = options->item[i] + strlen(name) + (options->item[i][strlen(name)] == '=');
    return value;
}

static berth_status check_options(berth_submission *submission, berth_error *error)
{
    static const char *const waits[] = {"--dependency", "--hold", "--begin", "--array"};
    const struct batch *batch = &submission->batch;
    const char *needs_slurm = batch->hold           ? "-h"
                              : batch->depend       ? "-W depend"
                              : batch->blocks       ? "-W block"
                              : batch->start_time   ? "-a"
                              : batch->starts_ranks ? "an SPMD application"
                                                    : NULL;

    for (size_t i = 0; i < LENGTH(waits); i++)
        if (value_of(&batch->sbatch_options, waits[i]))
            needs_slurm = waits[i];
    if (needs_slurm)
        return fail(error, BERTH_INVALID, "%s needs Slurm; this host's own queue does not support it",
                    needs_slurm);
    for (int i = 0; i < batch->sbatch_options.count; i++)
        submission_warn(submission, "no effect in this host's own queue: %s", batch->sbatch_options.item[i]);
    if (batch->mail_to || (batch->mail_when && strcmp(batch->mail_when, "n") != 0))
        submission_warn(submission, "this host's own queue sends no mail");
    if (batch->queue || batch->account || batch->project || batch->group || batch->qos || batch->priority)
        submission_warn(submission, "this host has one queue, with no accounts or priorities");
    return BERTH_OK;
}

berth_status submit_to_local_queue(berth_submission *submission, berth_error *error)
{
    const struct batch *batch = &submission->batch;
    struct arena *arena = &submission->conversion.arena;

    TRY(check_options(submission, error));
    if (batch->interactive && batch->array)
        return fail(error, BERTH_INVALID, "an interactive job cannot be an array");
    if (batch->array &&
        (!idset_parse(batch->array, &submission->indexes) || idset_is_empty(&submission->indexes) ||
         idset_count(&submission->indexes) > MAX_ARRAY_ELEMENTS))
        return fail(error, BERTH_INVALID,
                    "an array in this host's own queue is a list such as 1-4,8, of at most %d numbers below "
                    "%d; found "
                    "\"%s\"",
                    MAX_ARRAY_ELEMENTS, MAX_IDS, batch->array);
    sbatch_add_running(&submission->conversion);
    if (batch->script)
        strings_add(arena, &submission->command, batch->name);
    for (int i = 0; i < batch->command.count; i++)
        strings_add(arena, &submission->command, batch->command.item[i]);
    return BERTH_OK;
}

int berth_submission_next_index(const berth_submission *submission, int after)
{
    return idset_next(&submission->indexes, after + 1);
}

const char *berth_submission_folder(const berth_submission *submission)
{
    return submission->batch.dir;
}

/* NULL if the stream goes nowhere, or with the output. */
static const char *pattern_of(const berth_submission *submission, int stream)
{
    static const char *const options[] = {"--input", "--output", "--error"};
    const char *pattern = value_of(&submission->conversion.options, options[stream]);

    if (pattern || stream != 1)
        return pattern;
    return submission->batch.dialect == BERTH_DIALECT_SLURM ? "slurm-%j.out" : "berth-%j.out";
}

berth_status berth_submission_file(const berth_submission *submission, int stream, const char *job_name,
                                   int index, char **path, berth_error *error)
{
    const char *pattern = stream >= 0 && stream <= 2 ? pattern_of(submission, stream) : NULL;
    const char *number =
        strncmp(job_name, "job-", strlen("job-")) == 0 ? job_name + strlen("job-") : job_name;
    struct strbuf text = {0};

    *path = NULL;
    for (const char *at = pattern; at && *at; at++) {
        int letter = *at == '%' && at[1] && strchr("%jAaxNu", at[1]) ? *++at : 0;

        if (letter == 'a')
            strbuf_printf(&text, "%d", index);
        else if (letter == 'u')
            strbuf_add(&text, user_name(geteuid()).text);
        else if (letter && letter != '%')
            strbuf_add(&text, letter == 'x'   ? submission->batch.name
                              : letter == 'N' ? submission->conversion.machine->name
                                              : number);
        else
            strbuf_append(&text, at, 1);
    }
    return pattern ? strbuf_take(&text, path, error) : BERTH_OK;
}
