/* Queues a batch job on this host, as rows of the spool. An interactive one runs on the caller's terminal. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "compat/batch/submit/submission.h"
#include "programs/berth/cmd/submit.h"
#include "programs/berth/queue/queue.h"
#include "programs/berth/supervise/supervise.h"
#include "util/doc/json.h"
#include "util/duration.h"

static berth_status take_grant(struct invocation *invocation, berth_answer **grant, int *lease)
{
    const berth_submission *submission = invocation->context;
    const char *folder = berth_submission_folder(submission);

    TRY(open_ledger(invocation, BERTH_OPEN_CREATE));
    if (folder && chdir(folder) != 0)
        return reject(invocation, "cannot work in %s: %s", folder, strerror(errno));
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = invocation->name, .job = invocation->job,
                         .flags = BERTH_EXPLAIN | BERTH_JOIN_TASKS | invocation->enforcement,
                         .command = berth_submission_command(submission));
    return berth_ledger_allocate(invocation->ledger, &allocation, grant, lease, &invocation->error);
}

static int run_interactively(struct invocation *invocation, const berth_submission *submission)
{
    if (invocation->after.count || invocation->retries)
        return report_failure(invocation,
                              reject(invocation, "an interactive job takes no --after or --retries"));
    TRY_OR_REPORT(invocation, use_script(invocation, berth_submission_script(submission)));
    invocation->context = (void *)submission;
    return supervise_job(invocation, take_grant, NULL);
}

static berth_status choose_name(struct invocation *invocation, struct arena *arena)
{
    enum { ROOM_FOR_INDEX = 24 };
    CLEANUP(berth_snapshot_freep) berth_snapshot *snapshot = NULL;
    const char *name = invocation->name;
    int64_t number;

    if (!name) {
        TRY(invocation->ledger->ops->take_number(invocation->ledger, &number, &invocation->error));
        invocation->name = arena_printf(arena, "job-%" PRId64, number);
        return invocation->name ? BERTH_OK : fail_memory(&invocation->error);
    }
    if (!word_is_name(name) || strlen(name) > MAX_NAME_LENGTH - ROOM_FOR_INDEX || strchr(name, '['))
        return reject(invocation,
                      "expected a name of 1 to %d bytes of printable text with no [, found \"%s\"",
                      MAX_NAME_LENGTH - ROOM_FOR_INDEX, name);
    TRY(berth_ledger_snapshot(invocation->ledger, &snapshot, &invocation->error));
    if (snapshot_find(snapshot, name) || snapshot_find_waiter(snapshot, name))
        return reject(invocation, "the name \"%s\" is taken", name);
    return BERTH_OK;
}

static berth_status check_logs(struct invocation *invocation, const struct spool_submission *spooled,
                               struct arena *arena)
{
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
        const char *path = work_file(arena, &spooled->work, stream, index_list_next(&spooled->array, -1));
        char *copy = arena_string(arena, path);

        if (copy && access(path, W_OK) != 0 && (errno != ENOENT || access(dirname(copy), W_OK | X_OK) != 0))
            return fail_errno(&invocation->error, BERTH_FAILED, "cannot open %s", path);
    }
    return BERTH_OK;
}

/* Looks where the job's shell will, and leaves errno as execvp() would. */
static bool command_exists(const char *command, const char *folder, struct arena *arena)
{
    CLEANUP(closep) int base = open(folder, O_PATH | O_CLOEXEC);
    char *search = arena_string(arena, getenv("PATH"));

    if (strchr(command, '/'))
        return faccessat(base, command, X_OK, 0) == 0;
    if (!search)
        return true;
    for (const char *place; (place = strsep(&search, ":"));) {
        const char *path = arena_printf(arena, "%s/%s", *place ? place : ".", command);

        if (!path || faccessat(base, path, X_OK, 0) == 0)
            return true;
    }
    errno = ENOENT;
    return false;
}

/* One that starts later may run what another job has yet to build. */
static bool lacks_command(const struct invocation *invocation, const struct spool_submission *spooled,
                          struct arena *arena)
{
    bool starts_later = spooled->dependency_count || spooled->awaited || spooled->held || spooled->not_before;

    return invocation->program_is_command && invocation->dialect != BERTH_DIALECT_PBS && !starts_later &&
           !command_exists(invocation->program[0], work_value(&spooled->work, "folder"), arena);
}

/* When the job's turn comes, a mistyped name could not be told from that of a grant which has ended. */
static berth_status check_anchors(struct invocation *invocation)
{
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;

    if (!invocation->job->spec.relation_count)
        return BERTH_OK;
    return berth_ledger_plan_job(invocation->ledger, invocation->job, 0, &answer, &invocation->error);
}

static berth_status describe(struct invocation *invocation, const berth_submission *submission,
                             struct arena *arena, struct spool_submission *spooled)
{
    int64_t wait = invocation->job->spec.wait;

    if (invocation->config_path && !config_file(invocation))
        return reject(invocation,
                      "a queued job reads its config when it starts, so --config has to be a file");
    TRY(schedule_read(invocation, submission, arena, spooled));
    TRY(open_ledger(invocation, BERTH_OPEN_CREATE));
    TRY(check_anchors(invocation));
    TRY(choose_name(invocation, arena));
    TRY(work_describe(invocation, submission, arena, &spooled->work));
    TRY(check_logs(invocation, spooled, arena));
    spooled->name = invocation->name;
    spooled->label = submission->batch.name;
    spooled->command = command_line(arena, berth_submission_command(submission));
    spooled->give_up_at = wait == FOREVER ? 0 : milliseconds_now() + MAX(wait, 1000);
    export_settings(invocation);
    for (char **variable = environ; *variable; variable++)
        strings_add(arena, &spooled->environment, *variable);
    return arena->failed ? fail_memory(&invocation->error) : BERTH_OK;
}

static void print_name(const struct invocation *invocation, const struct spool_submission *spooled)
{
    CLEANUP(strbuf_free) struct strbuf text = {0};

    if (invocation->format == BERTH_FORMAT_JSON)
        strbuf_add_json(&text, json_pack("{sssssI}", "status", "queued", "name", spooled->name, "jobs",
                                         (json_int_t)MAX(index_list_size(&spooled->array), 1)));
    puts(text.length ? text.data : spooled->name);
    fflush(stdout);
}

static int queue(struct invocation *invocation, const berth_submission *submission)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(spool_close) struct spool spool = {0};
    struct spool_submission spooled = {0};
    struct spool_target target;
    berth_error *error = &invocation->error;
    int exit_status = EXIT_SUCCESS;

    TRY_OR_REPORT(invocation, describe(invocation, submission, &arena, &spooled));
    if (lacks_command(invocation, &spooled, &arena))
        return report_exec_failure(invocation->program[0]);
    TRY_OR_REPORT(invocation, spool_open(invocation->ledger, true, &spool, error));
    /* If this process is killed after the commit, the next command sees that there is work. */
    mkfifo(wake_path(&spool).text, 0600);
    TRY_OR_REPORT(invocation, spool_submit(&spool, &spooled, error));
    berth_status status = wake_for_submission(invocation, &spool, error);
    print_name(invocation, &spooled);
    TRY_OR_REPORT(invocation, status);
    if (submission->batch.blocks) {
        TRY_OR_REPORT(invocation, queue_require(&spool, spooled.name, &target, error));
        TRY_OR_REPORT(invocation, wait_for_spooled(invocation, &spool, target, &exit_status));
    }
    return exit_status;
}

int submit_local(struct invocation *invocation, const berth_submission *submission)
{
    if (invocation->launcher && !submission_is_bare_command(submission))
        return report_failure(invocation, reject(invocation,
                                                 "--launch takes a command after --; in a script, "
                                                 "start the ranks with berth run --launch"));
    if (invocation->dry_run)
        return show_submission(invocation, submission, (const char *const[]){"/bin/sh", NULL});
    if (!berth_request_has(invocation->request, "wait"))
        TRY_OR_REPORT(invocation,
                      berth_request_set(invocation->request, "wait", "forever", &invocation->error));
    TRY_OR_REPORT(invocation, compile_request(invocation));
    if (berth_submission_is_interactive(submission))
        return run_interactively(invocation, submission);
    int exit_status = queue(invocation, submission);
    invocation->name = NULL;
    return exit_status;
}
