/* SPDX-License-Identifier: Apache-2.0 */

/*
 * libberth: gives a job its own cores, NUMA memory, huge pages and devices.
 *
 * Load a config and a machine, open a ledger on them, and put requests to it:
 *
 *     berth_config_load(NULL, &config, &error);
 *     berth_machine_load(NULL, NULL, config, &machine, &error);
 *     berth_ledger_open(NULL, machine, BERTH_OPEN_CREATE, &ledger, &error);
 *     berth_request_set(request, "cores", "4", &error);
 *     berth_ledger_alloc(ledger, "db", request, 0, &answer, &error);
 *
 * These rules hold throughout:
 *  - The library never prints or exits, and keeps no mutable globals.
 *  - A call that can fail returns a status and, unless `error` is NULL, says why in it.
 *  - An object handed out through a pointer argument is the caller's, and is NULL after a failure.
 *    Each destructor accepts NULL. A `char *` is freed with free(); a `const char *` is borrowed.
 *  - An object must outlive those made from it: a config its machines, and a machine its
 *    ledgers, replays and answers.
 *  - Threads may share a config or a machine. Any other object serves one thread at a time.
 */
#ifndef BERTH_BERTH_H
#define BERTH_BERTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum berth_status {
    BERTH_OK = 0,
    BERTH_BUSY = 1,      /* would fit if jobs ended or drains were lifted */
    BERTH_NEVER = 2,     /* would not fit on the empty machine */
    BERTH_UNDECIDED = 3, /* the search ran out of steps before it found a placement */
    BERTH_INVALID = 4,   /* bad input; nothing was changed */
    BERTH_FAILED = 5,    /* the system or the ledger failed */
    BERTH_NO_MEMORY = 6,
} berth_status;

/* One line of valid UTF-8 with no control characters. */
typedef struct berth_error {
    char message[1024];
} berth_error;

typedef enum berth_format {
    BERTH_FORMAT_TEXT = 0,
    BERTH_FORMAT_COLOR = 1, /* text with terminal colours */
    BERTH_FORMAT_JSON = 2,
    /* These describe a grant to another tool. */
    BERTH_FORMAT_ENV = 3,
    BERTH_FORMAT_NUMACTL = 4,
    BERTH_FORMAT_DOCKER = 5,
    BERTH_FORMAT_DPDK = 6,
    BERTH_FORMAT_RANKFILE = 7,
    /* These describe a topology: to Slurm, or as a file for berth_machine_load(). */
    BERTH_FORMAT_SLURM_CONF = 8,
    BERTH_FORMAT_GRES_CONF = 9,
    BERTH_FORMAT_MACHINE = 10,
    /* These are pictures, each one file that loads nothing. A simulation has only the first. */
    BERTH_FORMAT_HTML = 11,
    BERTH_FORMAT_SVG = 12,
} berth_format;

typedef struct berth_config berth_config;
typedef struct berth_machine berth_machine;
typedef struct berth_request berth_request;
typedef struct berth_answer berth_answer;
typedef struct berth_ledger berth_ledger;
typedef struct berth_replay berth_replay;
typedef struct berth_submission berth_submission;
typedef struct berth_simulation berth_simulation;

const char *berth_version(void);

/* The one of the NULL-terminated `words` that `typed` is a near miss for, or NULL. */
const char *berth_suggest(const char *typed, const char *const *words);

/* Fills `error` as the library does, with control characters escaped. Returns `status`. */
berth_status berth_error_set(berth_error *error, berth_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* ---- Site config ---- */

/* With no `path`: $BERTH_CONFIG, else /etc/berth/config.yaml if it exists, else the defaults. */
berth_status berth_config_load(const char *path, berth_config **config, berth_error *error);
void berth_config_free(berth_config *config);

/* Where batch jobs go: to this host's own queue, or else to Slurm, whose cluster a file may describe. */
bool berth_config_submits_locally(const berth_config *config);
const char *berth_config_cluster(const berth_config *config);

/* ---- Machines ---- */

/*
 * Reads hwloc XML or a description from `path`, or the live host if that is NULL.
 * The file may describe a cluster, which serves for plans, the topology and replays, and has no ledger.
 * `sysfs` is where huge pages and VF parents are read: by default /sys for the live host, and
 * nowhere for XML.
 */
berth_status berth_machine_load(const char *path, const char *sysfs, const berth_config *config,
                                berth_machine **machine, berth_error *error);
void berth_machine_free(berth_machine *machine);

/*
 * Describes a cluster from slurm.conf, sinfo's output or Torque's nodes file. Each of `layouts`, which may be
 * NULL and which NULL ends, is HOSTS=FILE for a mom.layout. `warnings` has a line for each. The caller frees
 * both.
 */
berth_status berth_import(const char *path, const char *const *layouts, char **text, char **warnings,
                          berth_error *error);
const char *berth_machine_name(const berth_machine *machine);

/* BERTH_INVALID, with the reason, unless jobs can be bound to this machine's CPUs here. */
berth_status berth_machine_check_live(const berth_machine *machine, berth_error *error);

/* ---- Requests ---- */

/* An empty request, which asks for one core. NULL if memory ran out. */
berth_request *berth_request_new(void);
void berth_request_free(berth_request *request);

/*
 * Takes keys from a file ("-" is standard input): YAML or JSON, a Pod's manifest, JSDL, or a script with
 * directives, told apart by content. Keys that are set override them.
 */
berth_status berth_request_read(berth_request *request, const char *path, berth_error *error);

typedef enum berth_dialect {
    BERTH_DIALECT_NONE = 0,
    BERTH_DIALECT_PBS = 1, /* Torque or OpenPBS */
    BERTH_DIALECT_SLURM = 2,
    BERTH_DIALECT_JSDL = 3,
} berth_dialect;

/*
 * The same with `options` of qsub or sbatch, which NULL ends and which override the script's directives.
 * With a dialect any file but XML is a script. `path` may be NULL.
 */
berth_status berth_request_translate(berth_request *request, berth_dialect dialect,
                                     const char *const *options, const char *path, berth_error *error);

/* How many words the option of sbatch takes up that starts with this one; 0 if it is none. */
int berth_sbatch_option_words(const char *word);

/*
 * Writes a request as YAML (BERTH_DIALECT_NONE) or as a script for sbatch (BERTH_DIALECT_SLURM), as the
 * machine's site reads it. `losses` has a line for each thing that the target cannot express. The caller
 * frees both.
 */
berth_status berth_request_convert(const berth_request *request, const berth_machine *machine,
                                   berth_dialect target, char **text, char **losses, berth_error *error);

/* What reading passed over or had to assume, one sentence each; NULL past the last. */
const char *berth_request_warning(const berth_request *request, size_t index);

/*
 * Sets a key as its flag would: ("cores", "4-8"), ("device", "gpu=2"). Keys that hold several
 * entries add to them; any other is replaced. Values are checked when the request is used.
 */
berth_status berth_request_set(berth_request *request, const char *key, const char *value,
                               berth_error *error);

/* Whether a key is set, by a flag or in the file. */
bool berth_request_has(const berth_request *request, const char *key);

/* Inside a Torque or OpenPBS job: gives a request with no CPU count the job's slots and GPUs on this host. */
berth_status berth_request_size_from_pbs(berth_request *request, const berth_machine *machine, bool *sized,
                                         berth_error *error);

/* Finds the faults that placing would find, without needing a ledger. */
berth_status berth_request_check(const berth_request *request, const berth_machine *machine,
                                 berth_error *error);

/* ---- Answers ---- */

void berth_answer_free(berth_answer *answer);

/* BERTH_OK for a grant; BERTH_BUSY, BERTH_NEVER or BERTH_UNDECIDED for a refusal. */
berth_status berth_answer_status(const berth_answer *answer);

/* NULL for a plan. */
const char *berth_answer_name(const berth_answer *answer);

/* NULL for a grant. */
const char *berth_answer_reason(const berth_answer *answer);

/* The preferences that a grant does not meet, one sentence each; NULL past the last. */
const char *berth_answer_note(const berth_answer *answer, size_t index);

/* What is not enforced though the caller might expect it, one sentence each; NULL past the last. */
const char *berth_answer_caveat(const berth_answer *answer, size_t index);

/* The milliseconds that a job just started may run, or -1. The caller ends it then, by cancelling it. */
int64_t berth_answer_time_limit(const berth_answer *answer);

/* 0 for a refusal. The `task` of the calls below counts from 0 and must be less than this. */
size_t berth_answer_tasks(const berth_answer *answer);

/* In a cluster, tasks may be on different hosts. */
const char *berth_answer_host(const berth_answer *answer, size_t task);

/* Each stores up to `room` kernel ids, in ascending order, and returns how many there are. */
size_t berth_answer_cpus(const berth_answer *answer, size_t task, int *cpus, size_t room);
size_t berth_answer_home(const berth_answer *answer, size_t task, int *nodes, size_t room);

/* Bytes from one node: of huge pages of `page_size`, or of ordinary memory if that is 0. */
uint64_t berth_answer_memory(const berth_answer *answer, size_t task, int node, uint64_t page_size);

/* The name of a granted device; NULL past the last. */
const char *berth_answer_device(const berth_answer *answer, size_t task, size_t index);

/* The answer as lines of text. A refusal has no form for other tools, and comes as plain text. */
berth_status berth_answer_format(const berth_answer *answer, berth_format format, char **text,
                                 berth_error *error);

/* The variables that tell a task its grant, as NAME=VALUE. NULL ends the array; one free() frees all. */
berth_status berth_answer_environment(const berth_answer *answer, size_t task, char ***variables,
                                      berth_error *error);

/*
 * Binds the calling thread to a task's CPUs and memory nodes, and reads the binding back.
 * Threads and processes that it starts afterwards inherit it.
 */
berth_status berth_answer_bind(const berth_answer *answer, size_t task, berth_error *error);

/* ---- The ledger ---- */

enum berth_open_flags {
    /* Makes a missing ledger at the first change. Without it, one reads as empty and takes no changes. */
    BERTH_OPEN_CREATE = 1,
};

enum berth_place_flags {
    BERTH_EXPLAIN = 1, /* try smaller requests after a refusal, and list those that fit */
    /* These three hold, or the call fails. Without them the site's settings apply, as far as they can be had.
     */
    BERTH_ENFORCE_AFFINITY = 2,
    BERTH_ENFORCE_CGROUP = 4,
    BERTH_ISOLATE = 8,     /* a cgroup, with other processes and interrupts kept off its cores */
    BERTH_JOIN_TASKS = 16, /* once placed, a job's tasks become one, for a script that starts its own */
};

/*
 * Opens the ledger in `folder`; with none, the first of $BERTH_STATE, the host's and the user's own.
 * The host's is reached through berthd if its socket exists, and berthd then applies its own config.
 * A ledger kept for another machine is BERTH_INVALID. A child of fork() must not use its parent's.
 */
berth_status berth_ledger_open(const char *folder, const berth_machine *machine, unsigned flags,
                               berth_ledger **ledger, berth_error *error);
void berth_ledger_close(berth_ledger *ledger);

/*
 * The three ways to place. Each returns BERTH_OK whenever there is an answer, be it a refusal.
 *
 * plan takes nothing. alloc holds a grant until it is released, across reboots; repeating it
 * returns the same grant, and the same name with another request is BERTH_INVALID.
 *
 * start holds a grant for a job, until berth_ledger_finish() or until the job is gone. The job is
 * whatever keeps the descriptor `lease` open (children inherit it), the processes passed to
 * berth_ledger_confine(), and those in its cgroup or with its environment. `name` may be NULL, and
 * `command` is for the record. `lease` is the caller's to close. It is -1 without a grant, and through
 * berthd, where the calling process takes its place.
 */
berth_status berth_ledger_plan(berth_ledger *ledger, const berth_request *request, unsigned flags,
                               berth_answer **answer, berth_error *error);
berth_status berth_ledger_alloc(berth_ledger *ledger, const char *name, const berth_request *request,
                                unsigned flags, berth_answer **answer, berth_error *error);
berth_status berth_ledger_start(berth_ledger *ledger, const char *name, const berth_request *request,
                                const char *const *command, unsigned flags, berth_answer **answer, int *lease,
                                berth_error *error);

/* As start, for a command that runs in a grant which exists already and stays afterwards. */
berth_status berth_ledger_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                               berth_error *error);

/*
 * After start or join: puts a process for each task, in order, under the grant's enforcement. Each then calls
 * berth_answer_bind(). Without berthd, the calling process may be moved to a cgroup beside theirs.
 */
berth_status berth_ledger_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                                  size_t count, berth_error *error);

/*
 * After start or join, once the processes have ended. `exit_status` and `peak_memory` (bytes) are for the
 * history, and -1 if unknown. A cgroup's own peak overrides the caller's.
 */
berth_status berth_ledger_finish(berth_ledger *ledger, const berth_answer *grant, int exit_status,
                                 int64_t peak_memory, berth_error *error);

/* Starts a job whose processes are `pid` and its descendants, and moves their threads and pages there. */
berth_status berth_ledger_adopt(berth_ledger *ledger, const char *name, const berth_request *request,
                                pid_t pid, unsigned flags, berth_answer **answer, berth_error *error);

/*
 * alloc and start block while a request with `wait` or `prefer-for` waits. `tell` is called once when
 * it starts to, with the answer that was not good enough.
 */
void berth_ledger_on_wait(berth_ledger *ledger, void (*tell)(const berth_answer *answer, void *context),
                          void *context);

/*
 * Ends a waiter, or a grant's processes: by SIGTERM, and after some seconds by SIGKILL. If the caller of
 * berth_ledger_confine() was a subreaper, all its descendants count. An unknown name is no error.
 */
berth_status berth_ledger_cancel(berth_ledger *ledger, const char *name, bool *cancelled, berth_error *error);

/* The grant of this name; BERTH_INVALID if there is none. */
berth_status berth_ledger_find(berth_ledger *ledger, const char *name, berth_answer **answer,
                               berth_error *error);

/* Gives up a named grant. An unknown name is no error: `released`, unless NULL, tells. */
berth_status berth_ledger_release(berth_ledger *ledger, const char *name, bool *released, berth_error *error);

/* `target` is host, socket:N, numa:N, cpu:LIST or device:NAME. Running jobs stay. */
berth_status berth_ledger_drain(berth_ledger *ledger, const char *target, berth_error *error);
berth_status berth_ledger_resume(berth_ledger *ledger, const char *target, berth_error *error);

/* The grants, and the machine with who holds what: as text, coloured text or JSON. */
berth_status berth_ledger_list(berth_ledger *ledger, berth_format format, char **text, berth_error *error);
berth_status berth_ledger_topology(berth_ledger *ledger, berth_format format, char **text,
                                   berth_error *error);

/*
 * The machine with who holds what, as SVG or HTML. `plan` is NULL, or an answer of berth_ledger_plan() to
 * draw over it, be it a refusal.
 */
berth_status berth_ledger_draw(berth_ledger *ledger, const berth_answer *plan, berth_format format,
                               char **text, berth_error *error);

/* Past jobs, as text or JSON; and the present state as Prometheus text. */
berth_status berth_ledger_history(berth_ledger *ledger, berth_format format, char **text, berth_error *error);
berth_status berth_ledger_metrics(berth_ledger *ledger, berth_format format, char **text, berth_error *error);

/*
 * Holds the kernel's view against the ledger, as text, JSON, SVG or HTML. `broken` tells whether a guarantee
 * is left that does not hold.
 */
berth_status berth_ledger_audit(berth_ledger *ledger, bool repair, berth_format format, char **text,
                                bool *broken, berth_error *error);

/*
 * What the host can and cannot enforce, with the commands that would fix that, as text or JSON. It changes
 * nothing. `root` is NULL for the live host, and otherwise a folder with a copy of the files of the machine's
 * host. `conflict` tells whether something else hands out the same cores or memory.
 */
berth_status berth_ledger_doctor(berth_ledger *ledger, const char *root, berth_format format, char **text,
                                 bool *conflict, berth_error *error);

/* What the last call found no longer true of a grant, such as a CPU that has gone; NULL past the last. */
const char *berth_ledger_warning(const berth_ledger *ledger, size_t index);

/* One line that says which ledger this is, and whom it keeps apart. */
const char *berth_ledger_describe(const berth_ledger *ledger);

/* ---- Batch jobs ---- */

enum berth_submit_flags {
    BERTH_SUBMIT_LOCAL = 1,     /* for this host's own queue, not for Slurm */
    BERTH_SUBMIT_COMMAND = 2,   /* `words` are a command, not arguments for the request's script */
    BERTH_SUBMIT_SKETCH = 4,    /* the machine has only what sinfo tells */
    BERTH_SUBMIT_NO_PLUGIN = 8, /* Slurm runs without berth's plugin */
};

/*
 * Prepares a job for the machine, which for Slurm is its cluster. NULL ends `words`. BERTH_OK gives either
 * the submission, which must not outlive the request, or the refusal of a job that can never fit.
 */
berth_status berth_submission_new(const berth_request *request, const berth_machine *machine,
                                  const char *const *words, unsigned flags, berth_submission **submission,
                                  berth_answer **refusal, berth_error *error);
void berth_submission_free(berth_submission *submission);

/* sbatch and its arguments, or for a local job the words to record. NULL ends them. */
const char *const *berth_submission_command(const berth_submission *submission);

/* For sbatch's standard input, or for /bin/sh. */
const char *berth_submission_script(const berth_submission *submission);

/* What will not be as asked, one sentence each; NULL past the last. */
const char *berth_submission_warning(const berth_submission *submission, size_t index);

/* Text for a shell, which gives the script to `command`. */
berth_status berth_submission_show(const berth_submission *submission, const char *const *command,
                                   char **text, berth_error *error);

/* The rest are for a local job. The next index of its array after this one, which starts as -1; or else -1.
 */
int berth_submission_next_index(const berth_submission *submission, int after);

/* Where it starts, and where its files are; NULL for the caller's folder. */
const char *berth_submission_folder(const berth_submission *submission);

/* The file for a standard stream of the job so named. NULL means no input, or errors that join the output. */
berth_status berth_submission_file(const berth_submission *submission, int stream, const char *job, int index,
                                   char **path, berth_error *error);

/* ---- Replay: the same decisions, with no ledger ---- */

/* `flags` are those of placing. NULL if memory ran out. */
berth_replay *berth_replay_new(const berth_machine *machine, unsigned flags);
void berth_replay_free(berth_replay *replay);

/*
 * Applies one line of JSON. `answer` is a line of JSON, valid until the next call; after
 * BERTH_INVALID it describes the fault, and after other failures it is NULL. A blank line has none.
 */
berth_status berth_replay_event(berth_replay *replay, const char *line, size_t length, const char **answer,
                                berth_error *error);

/* ---- Simulation ---- */

/* NULL if memory ran out. */
berth_simulation *berth_simulation_new(void);
void berth_simulation_free(berth_simulation *simulation);

/* Sets a key as the flag of berth simulate would. "label" is what to call the trace. */
berth_status berth_simulation_set(berth_simulation *simulation, const char *key, const char *value,
                                  berth_error *error);

/* `tell` is called every few hundred events. */
void berth_simulation_on_progress(berth_simulation *simulation,
                                  void (*tell)(const char *contender, size_t done, size_t total,
                                               void *context),
                                  void *context);

/* Gives the report as text, JSON or HTML. The keys that are set in `request` apply to every job. */
berth_status berth_simulation_run(berth_simulation *simulation, const berth_machine *machine,
                                  const berth_request *request, berth_format format, char **text,
                                  berth_error *error);

#ifdef __cplusplus
}
#endif

#endif
