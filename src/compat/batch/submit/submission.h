/* A batch job on its way to Slurm, or to this host's own queue. */
#pragma once

#include "compat/batch/convert.h"
#include "model/alloc/state.h"
#include "util/index_list.h"

struct berth_submission {
    struct conversion conversion; /* its options are those of the current component */
    struct batch batch;           /* the request's, with what to run and its defaults */
    unsigned flags;
    berth_state *idle;

    struct strings command; /* NULL ends it */
    struct strings warnings;
    struct strbuf script;
    int components;                  /* of a heterogeneous job; else 1 */
    int hosts, ranks, cpus_per_rank; /* where Slurm has to be asked for more tasks; else 0 */
    bool books_first; /* whether other hosts than the script's have to place the job before it starts */

    /* Of a job in Slurm's terms, which goes to sbatch as it was written. */
    bool as_written;
    const struct written_job *written; /* NULL unless berth shapes it */

    struct index_list indexes; /* of an array that is queued here */
};

void submission_warn(berth_submission *submission, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Compiles the request for the submission's machine, and leaves a refusal if it can never fit. */
berth_status submission_check_fit(berth_submission *submission, const berth_request *request,
                                  berth_answer **refusal, berth_error *error);

/* Whether the request is in Slurm's terms, and means just what it would mean to sbatch. */
bool request_goes_as_written(const berth_request *request);

/* Each completes the submission for its target. A refusal is left in `refusal`. */
berth_status submit_to_slurm(berth_submission *submission, berth_answer **refusal, berth_error *error);
berth_status submit_as_written(berth_submission *submission, const berth_request *request,
                               berth_answer **refusal, berth_error *error);
berth_status submit_to_local_queue(berth_submission *submission, berth_error *error);

/* Adds the options for what a job holds, and where. Its tasks are alike, or on one host. */
berth_status sbatch_add_component(berth_submission *submission, struct job_spec spec, berth_answer **refusal,
                                  berth_error *error);

/* The value of an option of sbatch that asks for no resource; "" if it has none, and NULL if it is not given.
 */
const char *submission_option(const berth_submission *submission, const char *name);

/* As berth_submission_file(), but the index is left as %a, and a percent sign is %%. */
const char *submission_file_pattern(const berth_submission *submission, int stream, const char *job_name,
                                    struct arena *arena);

/* Completes such a pattern. NULL stays NULL. */
const char *file_pattern_fill(const char *pattern, int64_t index, struct arena *arena);

/* Turns qsub's -a into an option of sbatch. */
berth_status translate_start_time(struct arena *arena, struct batch *batch, berth_error *error);

/* The same, and -W depend too. */
berth_status translate_start(struct arena *arena, struct batch *batch, berth_error *error);

/* Turns the command of a job for sbatch into one that gives the user a shell within the job. */
void submission_make_interactive(berth_submission *submission);

void submission_write_script(berth_submission *submission);

/* Whether the script of a local job does nothing but execute its command. */
bool submission_is_bare_command(const berth_submission *submission);
