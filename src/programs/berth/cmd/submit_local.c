/* A batch job on this host is a `berth run --wait` that has left its terminal. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "programs/berth/capture.h"
#include "programs/berth/cmd/submit.h"
#include "programs/berth/supervise/supervise.h"

/* One element of an array, or the whole job. */
struct array_element {
    struct invocation *invocation;
    const berth_submission *submission;
    int index;
    int submitter; /* gets a byte once the job is in the queue; -1 after that */
};

static berth_status open_stream(const struct array_element *element, int stream, const char *job_name,
                                int *descriptor)
{
    berth_error *error = &element->invocation->error;
    CLEANUP(freep) char *path = NULL;
    int mode = stream == STDIN_FILENO ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC | O_APPEND;

    TRY(berth_submission_file(element->submission, stream, job_name, element->index, &path, error));
    if (!path && stream == STDERR_FILENO)
        return BERTH_OK;
    const char *file = path ? path : "/dev/null";
    *descriptor = open(file, mode | O_CLOEXEC, 0666);
    return *descriptor < 0 ? berth_error_set(error, BERTH_FAILED, "cannot open %s: %s", file, strerror(errno))
                           : BERTH_OK;
}

/*
 * Opens the job's streams, prints its name, and lets the submitting process return. The files are named after
 * the job, so this has to wait until the ledger has named it. On failure it just exits, and the ledger
 * cleans up as after any crash.
 */
static void detach_from_submitter(const berth_answer *answer, void *context)
{
    struct array_element *element = context;
    int streams[] = {-1, -1, -1};

    if (element->submitter < 0)
        return;
    job_record_set(element->invocation->record, answer);
    for (int stream = 0; stream <= STDERR_FILENO; stream++) {
        berth_status status = open_stream(element, stream, berth_answer_name(answer), &streams[stream]);

        if (status != BERTH_OK)
            _exit(report_failure(element->invocation, status));
    }
    puts(berth_answer_name(answer));
    fflush(stdout);
    for (int stream = 0; stream <= STDERR_FILENO; stream++)
        dup2(streams[stream] >= 0 ? streams[stream] : STDOUT_FILENO, stream);
    if (write(element->submitter, "", 1) != 1)
        _exit(EXIT_FAILURE);
    close(element->submitter);
    element->submitter = -1;
}

static berth_status take_grant(struct invocation *invocation, berth_answer **grant, int *lease)
{
    struct array_element *element = invocation->context;
    const char *dir = berth_submission_folder(element->submission);

    TRY(open_ledger(invocation, BERTH_OPEN_CREATE));
    if (dir && chdir(dir) != 0)
        return berth_error_set(&invocation->error, BERTH_INVALID, "cannot work in %s: %s", dir,
                               strerror(errno));
    if (element->submitter >= 0)
        berth_ledger_on_wait(invocation->ledger, detach_from_submitter, element);
    const berth_allocation allocation =
        BERTH_ALLOCATION(.kind = BERTH_GRANT_JOB, .name = invocation->name, .job = invocation->job,
                         .flags = BERTH_EXPLAIN | BERTH_JOIN_TASKS | invocation->enforcement,
                         .command = berth_submission_command(element->submission));
    TRY(berth_ledger_allocate(invocation->ledger, &allocation, grant, lease, &invocation->error));
    if (berth_answer_status(*grant) == BERTH_OK)
        detach_from_submitter(*grant, element);
    return BERTH_OK;
}

static int run_element(struct array_element *element)
{
    struct invocation *invocation = element->invocation;
    struct descriptor_path script;
    char shell[] = "/bin/sh";
    char *program[] = {shell, script.text, NULL};
    char index[16];

    snprintf(index, sizeof index, "%d", element->index);
    if ((element->submitter >= 0 && setsid() < 0) ||
        memory_file(berth_submission_script(element->submission), &script) < 0 ||
        (element->index >= 0 && setenv("PBS_ARRAYID", index, true) != 0)) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    invocation->program = program;
    invocation->context = element;
    int status = supervise_job(invocation, take_grant);
    invocation->program = NULL;
    return status;
}

/* Forks the job, and waits until it is queued or running. Returns in the child too, with `is_job` set. */
static int queue_element(struct array_element element, bool *is_job)
{
    int ends[2];
    int status = 0;
    char byte;
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

    if (child < 0) {
        perror("berth: cannot start the job");
        return EXIT_FAILURE;
    }
    *is_job = child == 0;
    close(ends[*is_job ? 0 : 1]);
    element.submitter = ends[1];
    if (*is_job)
        return run_element(&element);
    bool queued = read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    if (queued)
        return EXIT_SUCCESS;
    return waitpid(child, &status, 0) == child ? exit_status_of_wait(status) : EXIT_FAILURE;
}

int submit_local(struct invocation *invocation, const berth_submission *submission)
{
    struct array_element element = {invocation, submission, berth_submission_next_index(submission, -1), -1};
    bool is_job = false;
    int exit_status;

    if (invocation->dry_run)
        return show_submission(invocation, submission, (const char *const[]){"/bin/sh", NULL});
    if (invocation->name && element.index >= 0)
        return report_failure(invocation, reject(invocation, "the jobs of an array cannot share a --name"));
    if (!berth_request_has(invocation->request, "wait"))
        TRY_OR_REPORT(invocation,
                      berth_request_set(invocation->request, "wait", "forever", &invocation->error));
    TRY_OR_REPORT(invocation, compile_request(invocation));
    if (berth_submission_is_interactive(submission))
        return run_element(&element);
    do
        exit_status = queue_element(element, &is_job);
    while (!is_job && exit_status == EXIT_SUCCESS &&
           (element.index = berth_submission_next_index(submission, element.index)) >= 0);
    return exit_status;
}
