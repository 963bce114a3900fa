/*
 * A job in Slurm's terms goes to sbatch with its script and its options as they were written. After those
 * come the options that berth's own flags need, if it has any.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "compat/slurm/submit/component.h"
#include "util/duration.h"

/* Reads the options once more, into a batch that is dropped. */
static berth_status read_options(const berth_request *request, const berth_machine *machine,
                                 struct arena *arena, struct written_job *written, berth_error *error)
{
    berth_request copy = *request;
    const struct batch_reader reader = {.request = &copy,
                                        .arena = arena,
                                        .error = error,
                                        .machine = machine,
                                        .batch = &(struct batch){.path = request->batch->path}};

    written->request = request;
    TRY(sbatch_options_read(&reader, &request->batch->options, &written->options));
    return demand_read(&reader, written->options.components, &written->demand);
}

bool request_goes_as_written(const berth_request *request)
{
    return request->batch && request->batch->dialect == BERTH_DIALECT_SLURM &&
           !request->batch->takes_gpus_share;
}

static void add_word(berth_submission *submission, const char *word)
{
    strings_add(&submission->conversion.arena, &submission->command, word);
}

/* These two mean the same to Slurm, whatever the hosts. */
static berth_status add_time_and_partition(struct conversion *conversion, const berth_request *request,
                                           berth_error *error)
{
    const struct doc *time = request_flag(request, "time");
    struct strings partitions = {0};
    int64_t limit = 0;

    TRY(field_duration(time, &limit, error));
    if (time && !limit)
        return doc_expected(time, error, "more than 0, or forever");
    if (time)
        sbatch_add_time(conversion, limit);
    TRY(field_names(&conversion->arena, request_flag(request, "partition"), &partitions, error));
    sbatch_add_joined(conversion, "--partition", &partitions, ",");
    return BERTH_OK;
}

/* No one shape serves hosts with unlike shares, so the plugins get the rules, and apply them to each host. */
static berth_status add_rules_per_host(struct conversion *conversion, const berth_request *request,
                                       berth_error *error)
{
    static const char *const keys[] = {"policy", "hugepages", "devices", "time", "wait", "partition", NULL};
    static const char *const options[] = {"--berth-policy", "--berth-hugepages", "--berth-device"};
    const struct doc *layers[] = {request->directives, request->flags};
    struct strings values[LENGTH(options)] = {0};

    for (size_t i = 0; i < LENGTH(layers); i++) {
        doc_foreach (flag, layers[i]) {
            int key = word_index(flag->key, keys);

            if (key == NONE)
                return doc_fail(
                    flag, error,
                    "a job for Slurm with unlike shares of its hosts takes only berth's --policy, "
                    "--hugepages and --device");
            doc_foreach (item, flag)
                strings_add(&conversion->arena, &values[key], item->text);
        }
    }
    for (size_t i = 0; i < LENGTH(options); i++)
        sbatch_add_joined(conversion, options[i], &values[i], ",");
    return BERTH_OK;
}

static berth_status add_rules(berth_submission *submission, const berth_request *request,
                              struct strings *for_each, berth_answer **refusal, berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    struct written_job *written = arena_new(&conversion->arena, struct written_job);

    if (!written)
        return fail_memory(error);
    TRY(read_options(request, conversion->machine, &conversion->arena, written, error));
    if (conversion->spec.task_count == 1) {
        submission->written = written;
        return sbatch_add_component(submission, conversion->spec, refusal, error);
    }
    TRY(add_rules_per_host(conversion, request, error));
    *for_each = conversion->options;
    submission->components = written->options.count;
    return BERTH_OK;
}

/* The file itself, so that the job has the name and the Command that sbatch would give it. */
static bool can_name_file(const struct batch *batch)
{
    struct stat file;

    return *batch->path != '-' && strncmp(batch->script, "#!", 2) == 0 && stat(batch->path, &file) == 0 &&
           S_ISREG(file.st_mode) && strncmp(batch->path, "/dev/", strlen("/dev/")) != 0 &&
           (size_t)file.st_size == strlen(batch->script);
}

static void add_script(berth_submission *submission)
{
    const struct batch *batch = &submission->batch;

    if (can_name_file(batch))
        add_word(submission, batch->path);
    else if (batch->command.count)
        add_word(submission, "/dev/stdin");
    for (int i = 0; i < batch->command.count; i++)
        add_word(submission, batch->command.item[i]);
}

static void add_all(berth_submission *submission, const struct strings *words)
{
    for (int i = 0; i < words->count; i++)
        add_word(submission, words->item[i]);
}

/* Where the script does not run, its directives come too. The command line belongs to the first component. */
static void add_options(berth_submission *submission, const struct strings *for_each)
{
    const struct words *words = &submission->batch.options;
    bool with_directives = !submission->batch.script;
    int at = 0;

    for (; with_directives && at < words->count && words->item[at].line &&
           !sbatch_is_separator(words->item[at].text);
         at++)
        add_word(submission, words->item[at].text);
    for (int i = 0; i < words->count; i++)
        if (!words->item[i].line)
            add_word(submission, words->item[i].text);
    add_all(submission, &submission->conversion.options);
    for (; at < words->count && words->item[at].line; at++) {
        bool separates = sbatch_is_separator(words->item[at].text);

        if (separates && (with_directives || for_each->count)) {
            add_word(submission, ":");
            add_all(submission, for_each);
        } else if (with_directives) {
            add_word(submission, words->item[at].text);
        }
    }
}

berth_status submit_as_written(berth_submission *submission, const berth_request *request,
                               berth_answer **refusal, berth_error *error)
{
    struct conversion *conversion = &submission->conversion;
    const struct batch *batch = &submission->batch;
    struct strings for_each = {0};

    if (request_has_rules(request)) {
        TRY(submission_check_fit(submission, request, refusal, error));
        if (!*refusal)
            TRY(add_rules(submission, request, &for_each, refusal, error));
    } else if (conversion->machine &&
               submission_check_fit(submission, request, refusal, error) == BERTH_NO_MEMORY) {
        return fail_memory(error);
    }
    TRY(add_time_and_partition(conversion, request, error));
    add_word(submission, "sbatch");
    add_word(submission, "--parsable");
    if (batch->has_pbs_lines)
        add_word(submission, "--ignore-pbs");
    if (!request->batch->name && (!batch->script || (!can_name_file(batch) && strcmp(batch->path, "-") != 0)))
        add_word(submission, arena_printf(&conversion->arena, "--job-name=%s",
                                          batch->script ? basename(batch->path) : batch->name));
    add_options(submission, &for_each);
    if (batch->script)
        add_script(submission);
    for (int i = 0; i < conversion->losses.count; i++)
        submission_warn(submission, "Slurm cannot express %s", conversion->losses.item[i]);
    return BERTH_OK;
}
