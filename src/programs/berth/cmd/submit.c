/* berth submit and berth qsub: hand a batch job to sbatch, or to this host's queue (submit_local.c). */
#include "programs/berth/cmd/submit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compat/batch/submit/submission.h"
#include "programs/berth/capture.h"
#include "util/doc/json.h"
#include "util/file.h"

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(berth_submission *, berth_submission_free)

static berth_status fail_system(struct invocation *invocation, const char *what)
{
    return berth_error_set(&invocation->error, BERTH_FAILED, "cannot %s: %s", what, strerror(errno));
}

/* Where there is no sbatch to ask, the command is shown as it would be with the plugin. */
static bool sbatch_lacks_plugin(void)
{
    struct descriptor_path path;
    CLEANUP(closep) int output = capture((const char *const[]){"sbatch", "--help", NULL}, true, &path);
    CLEANUP(fclosep) FILE *help = output < 0 ? NULL : fopen(path.text, "re");
    bool lacks = help != NULL;
    char line[256];

    while (help && fgets(line, sizeof line, help))
        lacks &= !strstr(line, "--berth-request");
    return lacks;
}

static berth_status load_cluster_from_sinfo(struct invocation *invocation)
{
    struct descriptor_path path;
    CLEANUP(closep)
    int listing = capture((const char *const[]){"sinfo", "--Node", "--format=%N %P %z %m %w %f %G", NULL},
                          false, &path);
    CLEANUP(freep) char *warnings = NULL;
    CLEANUP(freep) char *cluster = NULL;

    if (listing < 0)
        return berth_error_set(&invocation->error, BERTH_FAILED,
                               "sinfo did not tell of a Slurm cluster; --local queues the job on this host");
    TRY(berth_import(path.text, NULL, &cluster, &warnings, &invocation->error));
    CLEANUP(closep) int description = memory_file(cluster, &path);
    if (description < 0)
        return fail_system(invocation, "keep what sinfo told");
    return berth_machine_load(path.text, NULL, invocation->config, &invocation->machine, &invocation->error);
}

static berth_status load_target(struct invocation *invocation, unsigned *flags)
{
    berth_error *error = &invocation->error;
    const char *path = invocation->machine_path;

    TRY(berth_config_load(invocation->config_path, &invocation->config, error));
    if (invocation->local || berth_config_submits_locally(invocation->config)) {
        *flags |= BERTH_SUBMIT_LOCAL;
        TRY(leave_job_first(invocation));
        TRY(load_machine(invocation));
        return berth_machine_check_live(invocation->machine, error);
    }
    if (invocation->name || invocation->state || invocation->enforcement || invocation->retries ||
        invocation->fail_fast || invocation->label)
        return berth_error_set(
            error, BERTH_INVALID,
            "--name, --retries, --state, --enforce, --isolate, --launch, --fail-fast and --label "
            "are for a job on this host, with --local");
    if (!path)
        path = berth_config_cluster(invocation->config);
    *flags |= (path ? 0 : BERTH_SUBMIT_SKETCH) | (sbatch_lacks_plugin() ? BERTH_SUBMIT_NO_PLUGIN : 0);
    return path ? berth_machine_load(path, invocation->sysfs, invocation->config, &invocation->machine, error)
                : load_cluster_from_sinfo(invocation);
}

int show_submission(struct invocation *invocation, const berth_submission *submission,
                    const char *const *command)
{
    CLEANUP(freep) char *text = NULL;

    TRY_OR_REPORT(invocation, berth_submission_show(submission, command, &text, &invocation->error));
    return report_text(text);
}

static bool feed_script(const berth_submission *submission)
{
    struct descriptor_path path;
    CLEANUP(closep) int script = memory_file(berth_submission_script(submission), &path);

    return script >= 0 && dup2(script, STDIN_FILENO) >= 0;
}

/* sbatch's command, with an option ahead of its others unless that is NULL. NULL on failure. */
static const char *const *with_option(struct arena *arena, const char *const *command, const char *option)
{
    if (!command || !option)
        return command;
    size_t count = (size_t)word_count(command);
    const char **longer = arena_array(arena, const char *, count + 2);
    if (!longer)
        return NULL;
    longer[0] = command[0];
    longer[1] = option;
    memcpy(longer + 2, command + 1, (count - 1) * sizeof *longer);
    return longer;
}

/* Leaves `option` NULL without --after. */
static berth_status dependency_option(struct invocation *invocation, const berth_submission *submission,
                                      const char **option)
{
    *option = invocation->after.count ? "--dependency=afterok" : NULL;
    if (*option && (submission->batch.depend || submission_option(submission, "--dependency")))
        return reject(invocation, "--after would override the job's other dependencies; add it to those");
    for (int i = 0; i < invocation->after.count && *option; i++) {
        const char *job = invocation->after.item[i];

        if (!*job || job[strspn(job, "0123456789_")])
            return reject(invocation, "--after: found \"%s\"; expected the number of a job of Slurm's", job);
        *option = arena_printf(&invocation->arena, "%s:%s", *option, job);
    }
    return BERTH_OK;
}

static int print_job_number(struct invocation *invocation, const char *const *command)
{
    CLEANUP(strbuf_free) struct strbuf json = {0};
    struct descriptor_path path;
    CLEANUP(closep) int output = capture(command, false, &path);
    char line[256];

    if (output < 0 || !file_read_line(line, sizeof line, "%s", path.text))
        return report_failure(invocation,
                              fail(&invocation->error, BERTH_FAILED, "sbatch did not take the job"));
    line[strcspn(line, ";\n")] = '\0';
    strbuf_add_json(&json, json_pack("{ssso}", "status", "queued", "name", json_word(line)));
    strbuf_add(&json, "\n");
    return report_text(strbuf_string(&json));
}

static int exec_sbatch(struct invocation *invocation, const berth_submission *submission)
{
    bool is_interactive = berth_submission_is_interactive(submission);
    bool wants_json = invocation->format == BERTH_FORMAT_JSON && !is_interactive;
    const char *dependency;

    TRY_OR_REPORT(invocation, dependency_option(invocation, submission, &dependency));
    const char *const *command =
        with_option(&invocation->arena, berth_submission_command(submission), dependency);
    command = with_option(&invocation->arena, command, wants_json ? "--parsable" : NULL);
    if (!command || invocation->arena.failed)
        return report_failure(invocation, fail_memory(&invocation->error));
    if (invocation->dry_run)
        return show_submission(invocation, submission, command);
    bool is_ready = is_interactive || feed_script(submission);
    if (is_ready && wants_json)
        return print_job_number(invocation, command);
    if (is_ready)
        execvp(command[0], (char *const *)command);
    return report_failure(invocation,
                          berth_error_set(&invocation->error, BERTH_FAILED,
                                          "cannot run %s: %s; --local queues the job on this host",
                                          command[0], strerror(errno)));
}

/* Slurm knows what berth does not, such as the site's own plugins that move a job to another partition. */
static bool slurm_would_run(const berth_submission *submission)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *const *trial = with_option(&arena, berth_submission_command(submission), "--test-only");
    struct descriptor_path path;

    if (!trial || !feed_script(submission))
        return false;
    CLEANUP(closep) int output = capture(trial, true, &path);
    return output >= 0;
}

static int hand_over(struct invocation *invocation, const berth_submission *submission, unsigned flags)
{
    const char *warning;

    report_request_warnings(invocation);
    for (size_t i = 0; !invocation->quiet && (warning = berth_submission_warning(submission, i)); i++)
        fprintf(stderr, "berth: warning: %s\n", warning);
    return flags & BERTH_SUBMIT_LOCAL ? submit_local(invocation, submission)
                                      : exec_sbatch(invocation, submission);
}

/* It means what qsub's -t means, and overrides a script's. */
static berth_status take_array(struct invocation *invocation)
{
    berth_request *request = invocation->request;
    struct batch *batch = invocation->array ? arena_new(&request->arena, struct batch) : NULL;

    if (!batch)
        return invocation->array ? fail_memory(&invocation->error) : BERTH_OK;
    if (request->batch)
        *batch = *request->batch;
    batch->array = invocation->array;
    request->batch = batch;
    return BERTH_OK;
}

static int submit(struct invocation *invocation)
{
    const char *const *words = (const char *const *)invocation->program;
    unsigned flags = invocation->program_is_command ? BERTH_SUBMIT_COMMAND : 0;
    CLEANUP(berth_submission_freep) berth_submission *submission = NULL;
    CLEANUP(berth_submission_freep) berth_submission *unchecked = NULL;
    CLEANUP(berth_answer_freep) berth_answer *refusal = NULL;

    TRY_OR_REPORT(invocation, take_array(invocation));
    berth_status status = load_target(invocation, &flags);
    /* Only a job that asks nothing of berth can be submitted without a cluster to place it on. */
    berth_submission_new(invocation->request, NULL, words, flags, &unchecked, &refusal, NULL);
    if (status != BERTH_OK && unchecked && flags & BERTH_SUBMIT_SKETCH)
        return hand_over(invocation, unchecked, flags);
    TRY_OR_REPORT(invocation, status);
    TRY_OR_REPORT(invocation, berth_submission_new(invocation->request, invocation->machine, words, flags,
                                                   &submission, &refusal, &invocation->error));
    if (!submission && unchecked && slurm_would_run(unchecked))
        submission = TAKE(unchecked);
    return submission ? hand_over(invocation, submission, flags) : report_answer(invocation, refusal);
}

enum {
    SUBMIT_TAKES = TAKES_STATE | TAKES_REQUEST | TAKES_NAME | TAKES_PROGRAM | TAKES_SCRIPT |
                   TAKES_ENFORCEMENT | TAKES_LAUNCHER
};

const struct command submit_command = {
    .name = "submit",
    .summary = "queue a batch job with Slurm, or on this host",
    .usage = "[REQUEST] [OPTIONS] SCRIPT [ARGUMENT...] | -- COMMAND [ARGUMENT...]",
    .description =
        "Becomes sbatch, shaped so that the job waits until its hard rules can hold, and prints the job's "
        "number.\n"
        "SCRIPT has #PBS, #SBATCH or #BERTH lines, or is JSDL. A job that can never fit is refused at once.",
    .examples =
        "  berth submit job.pbs\n"
        "  berth submit --sockets 2 --cores-per-socket 4 --dry-run -- ./app\n"
        "  berth submit --local --cores 2 --mem 8G -- ./app\n"
        "  berth submit --local --name sweep --array 1-200%8 --retries 1 sweep.sh\n",
    .takes = SUBMIT_TAKES,
    .run = submit,
};

const struct command qsub_command = {
    .name = "qsub",
    .summary = "the same with the options, files and variables of qsub",
    .usage = "[QSUB OPTIONS] [REQUEST] [OPTIONS] [SCRIPT]",
    .description =
        "Takes qsub's -l -L -N -o -e -j -d -w -q -A -P -t -J -v -V -F -S -M -m -h -a -r -n -I -x -X and -W.\n"
        "With no SCRIPT it reads standard input. A link to berth that is called qsub does the same.",
    .examples =
        "  berth qsub -l nodes=1:ppn=12,walltime=2:00:00 -N relax job.sh\n"
        "  echo ./app | berth qsub -l procs=8 --policy memory=restricted\n",
    .takes = SUBMIT_TAKES,
    .dialect = BERTH_DIALECT_PBS,
    .run = submit,
};
