/* A batch job in this host's own queue: what it cannot have there, its array, and its files. */
#include <string.h>
#include <unistd.h>

#include "compat/batch/submit/submission.h"
#include "util/user.h"

static const char *value_of(const struct strings *options, const char *name)
{
    const char *value = NULL;

    for (int i = 0; i < options->count; i++)
        if (strncmp(options->item[i], name, strlen(name)) == 0 && strchr("=", options->item[i][strlen(name)]))
            value = options->item[i] + strlen(name) + (options->item[i][strlen(name)] == '=');
    return value;
}

const char *submission_option(const berth_submission *submission, const char *name)
{
    return value_of(&submission->batch.sbatch_options, name);
}

static bool has_effect(const char *option)
{
    static const char *const names[] = {"--dependency", "--hold", "--begin", "--array"};

    for (size_t i = 0; i < LENGTH(names); i++)
        if (value_of(&(struct strings){.item = &option, .count = 1}, names[i]))
            return true;
    return false;
}

static berth_status check_options(berth_submission *submission, berth_error *error)
{
    const struct batch *batch = &submission->batch;

    if (batch->starts_ranks)
        return fail(error, BERTH_INVALID,
                    "an SPMD application needs Slurm; this host's own queue does not support it");
    if (batch->interactive && (batch->array || batch->hold || batch->depend || batch->start_time))
        return fail(error, BERTH_INVALID,
                    "an interactive job cannot be an array, or wait for anything but room");
    for (int i = 0; i < batch->sbatch_options.count; i++)
        if (!has_effect(batch->sbatch_options.item[i]))
            submission_warn(submission, "no effect in this host's own queue: %s",
                            batch->sbatch_options.item[i]);
    if (batch->mail_to || (batch->mail_when && strcmp(batch->mail_when, "n") != 0))
        submission_warn(submission, "this host's own queue sends no mail");
    if (batch->queue || batch->account || batch->project || batch->group || batch->qos || batch->priority)
        submission_warn(submission, "this host has one queue, with no accounts or priorities");
    return BERTH_OK;
}

berth_status submit_to_local_queue(berth_submission *submission, berth_error *error)
{
    struct batch *batch = &submission->batch;
    struct arena *arena = &submission->conversion.arena;

    if (!batch->array)
        batch->array = submission_option(submission, "--array");
    TRY(check_options(submission, error));
    TRY(translate_start_time(arena, batch, error));
    if (batch->array && !index_list_parse(arena, batch->array, &submission->indexes))
        return fail(
            error, BERTH_INVALID,
            "expected an array such as 1-200, 0-30:2,45 or 1-200%%8, with numbers up to %d; found \"%s\"",
            MAX_INDEX, batch->array);
    sbatch_add_running(&submission->conversion);
    if (batch->script)
        strings_add(arena, &submission->command, batch->name);
    for (int i = 0; i < batch->command.count; i++)
        strings_add(arena, &submission->command, batch->command.item[i]);
    return BERTH_OK;
}

int berth_submission_next_index(const berth_submission *submission, int after)
{
    return (int)index_list_next(&submission->indexes, after);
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

static void add_escaped(struct strbuf *pattern, const char *text)
{
    for (; *text; text++)
        strbuf_append(pattern, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

const char *submission_file_pattern(const berth_submission *submission, int stream, const char *job_name,
                                    struct arena *arena)
{
    const char *pattern = stream >= 0 && stream <= 2 ? pattern_of(submission, stream) : NULL;
    const char *number =
        strncmp(job_name, "job-", strlen("job-")) == 0 ? job_name + strlen("job-") : job_name;
    CLEANUP(strbuf_free) struct strbuf text = {0};

    for (const char *at = pattern; at && *at; at++) {
        int letter = *at == '%' && at[1] && strchr("%jAaxNu", at[1]) ? *++at : 0;

        if (letter == 'u')
            add_escaped(&text, user_name(geteuid()).text);
        else if (letter == 'x' || letter == 'N')
            add_escaped(&text, letter == 'x' ? submission->batch.name : submission->conversion.machine->name);
        else if (letter == 'j' || letter == 'A')
            add_escaped(&text, number);
        else if (letter != 'a')
            add_escaped(&text, (const char[]){*at, '\0'});
        /* Each job of an array has an id of its own. */
        if (letter == 'a' || (letter == 'j' && submission->indexes.count))
            strbuf_add(&text, letter == 'a' ? "%a" : "_%a");
    }
    arena->failed |= text.failed;
    return pattern ? arena_string(arena, strbuf_string(&text)) : NULL;
}

const char *file_pattern_fill(const char *pattern, int64_t index, struct arena *arena)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    for (const char *at = pattern; at && *at; at++) {
        if (*at == '%' && at[1] && *++at == 'a')
            strbuf_add(&text, number_text(index).text);
        else
            strbuf_append(&text, at, 1);
    }
    arena->failed |= text.failed;
    return pattern ? arena_string(arena, strbuf_string(&text)) : NULL;
}

berth_status berth_submission_file(const berth_submission *submission, int stream, const char *job_name,
                                   int index, char **path, berth_error *error)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *file =
        file_pattern_fill(submission_file_pattern(submission, stream, job_name, &arena), index, &arena);

    *path = file ? strdup(file) : NULL;
    return arena.failed || (file && !*path) ? fail_memory(error) : BERTH_OK;
}
