/* What the subcommands share: the parsed command line, the loading of their input, and their output. */
#pragma once

#include "model/alloc/answer.h"

enum exit_status { EXIT_USAGE = 2, EXIT_NEVER = 69, EXIT_BUSY = 75 };

/* What a command accepts, beyond --json, --machine, --sysfs and --config unless it is without them. */
enum takes {
    TAKES_STATE = 1 << 0,
    TAKES_REQUEST = 1 << 1,
    TAKES_NAME = 1 << 2,
    TAKES_ROOT = 1 << 3,
    TAKES_PROGRAM = 1 << 4,
    TAKES_EXPLAIN = 1 << 5,
    TAKES_NO_OPERAND_TOO = 1 << 6,
    TAKES_ENFORCEMENT = 1 << 7,
    TAKES_REPAIR = 1 << 8,
    TAKES_TARGET = 1 << 9,
    TAKES_LAYOUTS = 1 << 10,
    WITHOUT_JSON = 1 << 11,
    WITHOUT_MACHINE = 1 << 12,
    TAKES_SCRIPT = 1 << 13, /* in place of a program, unless that follows -- */
    TAKES_SIMULATION = 1 << 14,
    TAKES_OPERANDS = 1 << 15, /* several */
    TAKES_FILTERS = 1 << 16,
    TAKES_FOLLOW = 1 << 17,
    TAKES_ALL = 1 << 18,
    TAKES_EXPANSION = 1 << 19,
    TAKES_DETACH = 1 << 20,
    TAKES_LAUNCHER = 1 << 21,
    TAKES_DRY_RUN = 1 << 22,
    TAKES_REPLACE = 1 << 23,
};

enum launcher { LAUNCH_NONE, LAUNCH_MPI, LAUNCH_TORCH };

/* What --format may name, beyond text and json. A command with none of these has no --format. */
enum formats { FORMATS_FOR_TOOLS = 1 << 0, FORMAT_SVG = 1 << 1, FORMAT_HTML = 1 << 2 };

struct invocation;

struct command {
    const char *name;
    const char *summary;
    const char *usage;
    const char *operand; /* what its one operand is called; NULL if it has none */
    const char *description;
    const char *examples;
    unsigned takes, formats;
    berth_dialect dialect; /* of its options, unless they tell */
    int (*run)(struct invocation *invocation);
};

extern const struct command topo_command, plan_command, run_command, alloc_command, exec_command,
    adopt_command, release_command, cancel_command, list_command, history_command, audit_command,
    doctor_command, metrics_command, drain_command, resume_command, replay_command, simulate_command,
    submit_command, qsub_command, convert_command, import_command, export_command, wait_command, logs_command,
    qstat_command, qdel_command, qhold_command, qrls_command, dispatch_command, rank_command, resize_command,
    rebalance_command, top_command;

/* What one of a job's berth processes needs in order to carry on for another. It lies in shared memory. */
struct job_record {
    char name[MAX_NAME_LENGTH + 1], token[17];
    int64_t since;
    bool joined;
    _Atomic bool queued;  /* whether the request has had to wait for room */
    _Atomic bool granted; /* from the grant until its end has been reported */
};

void job_record_set(struct job_record *record, const berth_answer *answer);

struct invocation {
    const struct command *command;
    char **arguments; /* all of them, as main() got them */

    const char *machine_path, *sysfs, *config_path, *state, *name, *operand, *target, *trace, *root;
    const char **layouts; /* NULL ends them */
    size_t layout_count;
    char **program; /* or a script's arguments */
    bool program_is_command;
    berth_format format;
    unsigned enforcement; /* as flags for placing */
    enum launcher launcher;
    bool fail_fast, label;
    bool help, explain, quiet, verbose, repair, local, dry_run, follow, all, expand_arrays, detach, replace;
    const char *array, *retries, *user, *since, *until;
    struct strings operands, after; /* `operand` is the first of the operands */
    struct arena arena;

    const char *request_path;
    berth_dialect dialect;      /* of the options below */
    const char **batch_options; /* NULL ends them */
    size_t batch_option_count;
    bool interactive; /* whether they include qsub's -I */

    berth_request *request;
    berth_job *job; /* the request, once it is compiled */
    berth_simulation *simulation;
    berth_config *config;
    berth_machine *machine;
    berth_ledger *ledger;
    struct job_record *record; /* unless NULL, it is filled in when the request starts to wait */
    void *context;             /* the command's own */
    bool has_resumed_queue;
    berth_error error;
};

#define reject(invocation, ...)                                                                              \
    (berth_error_set(&(invocation)->error, BERTH_INVALID, __VA_ARGS__), (berth_status)BERTH_INVALID)

/* `words` follow the command's name. */
berth_status parse_options(struct invocation *invocation, char **words);

/* Sets the format by its name, if the command has it. */
berth_status set_format(struct invocation *invocation, const char *name);
bool wants_picture(const struct invocation *invocation);

/* "text, json or html" */
struct format_list {
    char text[128];
} list_formats(const struct command *command);

/* Sets the dialect from the whole command line, since some flags mean other things in Slurm's terms. */
berth_status choose_dialect(struct invocation *invocation, char **words,
                            bool (*is_own)(const char *word, bool *has_value));

/* Takes the option at `*words` if it is a batch system's, and moves past it. */
bool take_batch_option(struct invocation *invocation, char ***words);

/*
 * Reads the request's file and the batch options, and prints the warnings. berth submit prints them later,
 * once it knows that the job is accepted.
 */
berth_status read_request(struct invocation *invocation);
void report_request_warnings(const struct invocation *invocation);
void print_options(const struct command *command);

/* Sets `machine`, and `config` unless that is set. */
berth_status load_machine(struct invocation *invocation);

/* Sets `job`, from the request as it stands. */
berth_status compile_request(struct invocation *invocation);

/* Both of those, or only the first for a command that takes no request. */
berth_status load_and_compile(struct invocation *invocation);

/* The file of --config; NULL if there is none, or if it is a pipe, which cannot be read again. */
const char *config_file(const struct invocation *invocation);

/* Puts --state and --config into the environment, so that berth inside a job uses the same ledger. */
void export_settings(const struct invocation *invocation);

/* Calls load_and_compile() first, unless the machine is loaded. It also resumes the caller's queued jobs. */
berth_status open_ledger(struct invocation *invocation, unsigned flags);

/*
 * Opens the ledger without creating one. With --machine, a BERTH_STATE that does not suit that machine is
 * passed over with a warning.
 */
berth_status open_ledger_to_read(struct invocation *invocation);
void close_ledger(struct invocation *invocation);

/*
 * If the caller runs in a job of the open ledger, makes it independent of that job: of its CPUs, its cgroup,
 * its limits and its lifetime. `left` tells whether it did.
 */
berth_status leave_job(struct invocation *invocation, bool *left);

/* The same before anything is loaded, for a command whose request is for the whole host. It leaves only the
 * config loaded. */
berth_status leave_job_first(struct invocation *invocation);

/* Gives other jobs a few seconds to move their pages, if they fill a node on which the grant has memory. */
void await_room(struct invocation *invocation, const berth_answer *grant);
void invocation_free(struct invocation *invocation);

/* As TRY(), in a function that returns an exit status: prints `invocation->error` if the call fails. */
#define TRY_OR_REPORT(invocation, call)                                                                      \
    do {                                                                                                     \
        berth_status tried = (call);                                                                         \
        if (tried != BERTH_OK)                                                                               \
            return report_failure(invocation, tried);                                                        \
    } while (0)

void report_warnings(const struct invocation *invocation);

/* Each of these prints, and returns the exit status. */
int report_failure(const struct invocation *invocation, berth_status status);
int report_answer(struct invocation *invocation, const berth_answer *answer);
int report_done(const struct invocation *invocation, const char *what, const char *subject);
int report_text(const char *text);

/* Prints the text of a check. The command fails if the check has found a `fault`. */
int report_check(const char *text, bool fault);

/* Draws the open ledger, with `plan` unless that is NULL. */
int report_picture(struct invocation *invocation, const berth_answer *plan);

/* Prints `text`, and each line of `warnings` after `prefix` on standard error. Changes `warnings`. */
int report_document(const char *text, const char *prefix, char *warnings);

/* Prints what `describe` says of the open ledger. */
int report_ledger(struct invocation *invocation,
                  berth_status (*describe)(berth_ledger *, berth_format, char **, berth_error *));
