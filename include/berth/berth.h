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
 *  - An object must outlive those made from it: a config its machines, a machine all that is made for it,
 *    a request its jobs, a job its waits, and a ledger its waits, its snapshots and all copies from those.
 *  - Threads may share a config, a machine or a job. Any other object serves one thread at a time.
 *  - CPUs, nodes and sockets are known by their kernel ids. Hosts, cores, devices and tasks are known by an
 *    index from 0. Past the last, a call gives NULL, false, 0 or, where 0 is a valid result, -1.
 *  - A call with `room` stores up to that many items, in ascending order, and returns how many there are.
 *  - A `page_size` of 0 means ordinary memory.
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
    BERTH_FORMAT_SYSTEMD = 13, /* a grant, as a drop-in for a service */
} berth_format;

typedef struct berth_config berth_config;
typedef struct berth_machine berth_machine;
typedef struct berth_request berth_request;
typedef struct berth_job berth_job;
typedef struct berth_answer berth_answer;
typedef struct berth_mask berth_mask;
typedef struct berth_binding berth_binding;
typedef struct berth_state berth_state;
typedef struct berth_ledger berth_ledger;
typedef struct berth_snapshot berth_snapshot;
typedef struct berth_wait berth_wait;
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

/* The hosts of a cluster, each a machine. Any other machine is its own one host. The calls below take a host.
 */
size_t berth_machine_hosts(const berth_machine *machine);
const berth_machine *berth_machine_host(const berth_machine *machine, size_t host);

/* All online CPUs; those that the caller's cpuset allows; and those that the site keeps from jobs. */
size_t berth_machine_cpus(const berth_machine *machine, int *cpus, size_t room);
size_t berth_machine_allowed_cpus(const berth_machine *machine, int *cpus, size_t room);
size_t berth_machine_reserved_cpus(const berth_machine *machine, int *cpus, size_t room);

/* The NUMA nodes, and the sizes of huge page in bytes. */
size_t berth_machine_nodes(const berth_machine *machine, int *nodes, size_t room);
size_t berth_machine_page_sizes(const berth_machine *machine, uint64_t *sizes, size_t room);

size_t berth_machine_node_cpus(const berth_machine *machine, int node, int *cpus, size_t room);

/* The kind of the node's memory, as the key mem-kind names it. */
const char *berth_machine_node_kind(const berth_machine *machine, int node);

/* In bytes: what is installed, and what jobs can get of that. */
uint64_t berth_machine_node_memory(const berth_machine *machine, int node, uint64_t page_size);
uint64_t berth_machine_node_capacity(const berth_machine *machine, int node, uint64_t page_size);

/* As the kernel gives it: 10 from a node to itself. */
int berth_machine_distance(const berth_machine *machine, int from_node, int to_node);

/* Cores come in order of node, socket and L3 cache. The caches are numbered from 0, and -1 is none. */
size_t berth_machine_cores(const berth_machine *machine);
size_t berth_machine_core_cpus(const berth_machine *machine, size_t core, int *cpus, size_t room);
int berth_machine_core_node(const berth_machine *machine, size_t core);
int berth_machine_core_socket(const berth_machine *machine, size_t core);
int berth_machine_core_l3(const berth_machine *machine, size_t core);

/* As the key core-kind names it. */
const char *berth_machine_core_kind(const berth_machine *machine, size_t core);

/* The PCI address, the UUID and a VF's parent are NULL where there is none. */
size_t berth_machine_devices(const berth_machine *machine);
const char *berth_machine_device_name(const berth_machine *machine, size_t device);
const char *berth_machine_device_kind(const berth_machine *machine, size_t device);
const char *berth_machine_device_pci(const berth_machine *machine, size_t device);
const char *berth_machine_device_uuid(const berth_machine *machine, size_t device);
const char *berth_machine_device_parent(const berth_machine *machine, size_t device);

/* A GPU's model, and its memory in bytes; NULL and 0 where they are not known. */
const char *berth_machine_device_model(const berth_machine *machine, size_t device);
uint64_t berth_machine_device_memory(const berth_machine *machine, size_t device);

/* The nodes that the device is local to; none if that is not known. */
size_t berth_machine_device_nodes(const berth_machine *machine, size_t device, int *nodes, size_t room);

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

/*
 * Checks the request, and settles what it means on this machine. The job can then be placed any number of
 * times. The request must not change while the job lives.
 */
berth_status berth_job_compile(const berth_request *request, const berth_machine *machine, berth_job **job,
                               berth_error *error);
void berth_job_free(berth_job *job);

/* What a batch request says that the job cannot follow on this machine, one sentence each; NULL past the
 * last. */
const char *berth_job_warning(const berth_job *job, size_t index);

/* ---- Answers ---- */

/* Who took a grant, and so what ends it. */
typedef enum berth_grant_kind {
    BERTH_GRANT_NONE = 0,  /* a refusal, or a placement that no ledger has booked */
    BERTH_GRANT_NAMED = 1, /* held until it is released, across reboots */
    BERTH_GRANT_JOB = 2,   /* held until its processes have ended */
    BERTH_GRANT_POD = 3,   /* the Kubernetes agent's */
    BERTH_GRANT_SLURM = 4, /* the Slurm plugin's; it ends with the boot at the latest */
} berth_grant_kind;

void berth_answer_free(berth_answer *answer);

/* BERTH_OK for a grant; BERTH_BUSY, BERTH_NEVER or BERTH_UNDECIDED for a refusal. */
berth_status berth_answer_status(const berth_answer *answer);

/* NULL for a plan. */
const char *berth_answer_name(const berth_answer *answer);

/* NULL for a grant. */
const char *berth_answer_reason(const berth_answer *answer);

/* Of a refusal: the resource that is short, or NULL; and with BERTH_EXPLAIN, flags with which it would fit.
 */
const char *berth_answer_resource(const berth_answer *answer);
const char *berth_answer_suggestion(const berth_answer *answer, size_t index);

/* Whether the search proved that there is no better placement. */
bool berth_answer_is_optimal(const berth_answer *answer);

/* Whether it keeps all other jobs off its hosts. */
bool berth_answer_holds_host(const berth_answer *answer);

/* The preferences that a grant does not meet, one sentence each; NULL past the last. */
const char *berth_answer_note(const berth_answer *answer, size_t index);

/* What is not enforced though the caller might expect it, one sentence each; NULL past the last. */
const char *berth_answer_caveat(const berth_answer *answer, size_t index);

/* The milliseconds that a job just started may run, or -1. The caller ends it then, by cancelling it. */
int64_t berth_answer_time_limit(const berth_answer *answer);

/* 0 for a refusal. */
size_t berth_answer_tasks(const berth_answer *answer);

/* In a cluster, tasks may be on different hosts. */
const char *berth_answer_host(const berth_answer *answer, size_t task);

/* The CPUs that a task runs on, and their nodes. */
size_t berth_answer_cpus(const berth_answer *answer, size_t task, int *cpus, size_t room);
size_t berth_answer_home(const berth_answer *answer, size_t task, int *nodes, size_t room);

/* All that is kept from other jobs for it: its CPUs with those kept idle, and nodes with all their memory. */
size_t berth_answer_held_cpus(const berth_answer *answer, size_t task, int *cpus, size_t room);
size_t berth_answer_held_nodes(const berth_answer *answer, size_t task, int *nodes, size_t room);

/* The nodes that its memory is bound to, and how, as the key mem-mode names it; NULL if it is not bound. */
size_t berth_answer_memory_nodes(const berth_answer *answer, size_t task, int *nodes, size_t room);
const char *berth_answer_memory_mode(const berth_answer *answer, size_t task);

/* The sizes of its huge pages, and the bytes of one size that one node gives it. */
size_t berth_answer_page_sizes(const berth_answer *answer, size_t task, uint64_t *sizes, size_t room);
uint64_t berth_answer_memory(const berth_answer *answer, size_t task, int node, uint64_t page_size);

/* The name of a granted device; NULL past the last. */
const char *berth_answer_device(const berth_answer *answer, size_t task, size_t index);

const char *berth_answer_device_kind(const berth_answer *answer, size_t task, size_t index);
const char *berth_answer_device_pci(const berth_answer *answer, size_t task, size_t index);

/* The nodes that the device is local to, which are none if that is not known; and how far it is from the
 * task.
 */
size_t berth_answer_device_nodes(const berth_answer *answer, size_t task, size_t index, int *nodes,
                                 size_t room);
int berth_answer_device_distance(const berth_answer *answer, size_t task, size_t index);
bool berth_answer_device_is_local(const berth_answer *answer, size_t task, size_t index);

/* Of a pod: its UID or NULL, and the bytes of further huge pages that it holds because it could reach them.
 */
const char *berth_answer_pod(const berth_answer *answer);
uint64_t berth_answer_held_memory(const berth_answer *answer, int node, uint64_t page_size);

/* A pod's containers. The task is -1, and there are no CPUs or nodes, where one has none of its own. */
const char *berth_answer_container(const berth_answer *answer, size_t container);
int berth_answer_container_task(const berth_answer *answer, size_t container);
size_t berth_answer_container_cpus(const berth_answer *answer, size_t container, int *cpus, size_t room);
size_t berth_answer_container_nodes(const berth_answer *answer, size_t container, int *nodes, size_t room);

/* Of a grant in a ledger. Moments are in seconds since 1970, and an expiry of 0 is never. */
berth_grant_kind berth_answer_kind(const berth_answer *answer);
uid_t berth_answer_owner(const berth_answer *answer);
int64_t berth_answer_since(const berth_answer *answer);
int64_t berth_answer_expires(const berth_answer *answer);
const char *berth_answer_command(const berth_answer *answer);

/* What the ledger records of its request, as JSON; NULL through berthd. */
const char *berth_answer_request(const berth_answer *answer);

/* What no longer holds, such as a CPU that has gone, one sentence each. */
const char *berth_answer_problem(const berth_answer *answer, size_t index);

/* How it is enforced: "none", "affinity", "cgroup", "nri" or "slurm"; NULL outside the live host's ledger. */
const char *berth_answer_enforcement(const berth_answer *answer);
const char *berth_answer_cgroup(const berth_answer *answer);
bool berth_answer_is_isolated(const berth_answer *answer);
bool berth_answer_is_load_balanced(const berth_answer *answer);
const char *berth_answer_housekeeping(const berth_answer *answer); /* a list of CPUs, or NULL */
int berth_answer_latency(const berth_answer *answer);              /* in microseconds; -1 without a limit */
const char *berth_answer_governor(const berth_answer *answer);     /* or NULL */
bool berth_answer_filters_devices(const berth_answer *answer);

/* Before a placement on one host is booked: makes it hold further CPUs idle, or adds a note to it. */
berth_status berth_answer_hold_cpus(berth_answer *answer, const int *cpus, size_t count, berth_error *error);
berth_status berth_answer_add_note(berth_answer *answer, const char *note, berth_error *error);

/* The answer as lines of text. A refusal has no form for other tools, and comes as plain text. */
berth_status berth_answer_format(const berth_answer *answer, berth_format format, char **text,
                                 berth_error *error);

/*
 * The variables that tell a task its grant, as NAME=VALUE. NULL ends the array; one free() frees all. Where
 * the caller's environment has its own setting for OpenMP or MPI, that value is given.
 */
berth_status berth_answer_environment(const berth_answer *answer, size_t task, char ***variables,
                                      berth_error *error);

/*
 * Binds the calling thread to a task's CPUs and memory nodes, and reads the binding back.
 * Threads and processes that it starts afterwards inherit it.
 */
berth_status berth_answer_bind(const berth_answer *answer, size_t task, berth_error *error);

/* The calling thread's CPUs and memory policy, so that it can go back to them. */
berth_status berth_binding_save(berth_binding **binding, berth_error *error);
berth_status berth_binding_restore(const berth_binding *binding, berth_error *error);
void berth_binding_free(berth_binding *binding);

/* ---- Masks: placing only within a part of a host ---- */

/* A mask that allows all of one host. NULL if memory ran out. The calls below only ever narrow it. */
berth_mask *berth_mask_new(const berth_machine *host);
void berth_mask_free(berth_mask *mask);

void berth_mask_limit_cpus(berth_mask *mask, const int *cpus, size_t count);
void berth_mask_limit_memory(berth_mask *mask, int node, uint64_t page_size, uint64_t bytes);
void berth_mask_exclude_device(berth_mask *mask, size_t device);

/* To the CPUs and memory that an answer holds, and `with_devices` to its devices too. */
void berth_mask_limit_to(berth_mask *mask, const berth_answer *answer, bool with_devices);

/* ---- States: the allocator in memory. None of these calls reads a file or a clock. ---- */

/* What is in use on a host or a cluster: at first nothing. Each gives NULL if memory ran out. */
berth_state *berth_state_new(const berth_machine *machine);
berth_state *berth_state_copy(const berth_state *state);
void berth_state_free(berth_state *state);

/*
 * Finds the best placement in what is free, and takes nothing. It returns BERTH_OK whenever there is an
 * answer, be it a refusal. `within` may be NULL, and `flags` are those of placing.
 */
berth_status berth_state_place(const berth_state *state, const berth_job *job, const berth_mask *within,
                               unsigned flags, berth_answer **answer, berth_error *error);

/* Counts what an answer holds as in use, or as free again. The caller keeps the answer in between, and books
 * only answers that do not overlap, as those of berth_state_place() do not. */
berth_status berth_state_book(berth_state *state, const berth_answer *answer, berth_error *error);
berth_status berth_state_release(berth_state *state, const berth_answer *answer, berth_error *error);

/* As berth_ledger_drain(). In a cluster, `target` is HOSTS or HOSTS/TARGET. */
berth_status berth_state_drain(berth_state *state, const char *target, berth_error *error);
berth_status berth_state_resume(berth_state *state, const char *target, berth_error *error);

/* A resource may be both held and drained. One that is reserved for the site is never free. */
typedef enum berth_use {
    BERTH_USE_FREE = 0,
    BERTH_USE_HELD = 1,
    BERTH_USE_DRAINED = 2,
} berth_use;

/* Of one host: the CPUs in that use, a node's bytes in that use, and whether a device is in that use. */
size_t berth_state_cpus(const berth_state *state, size_t host, berth_use use, int *cpus, size_t room);
uint64_t berth_state_memory(const berth_state *state, size_t host, berth_use use, int node,
                            uint64_t page_size);
bool berth_state_device(const berth_state *state, size_t host, berth_use use, size_t device);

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
    BERTH_ISOLATE = 8,     /* a cgroup, with other processes, interrupts and load balancing kept off */
    BERTH_JOIN_TASKS = 16, /* once placed, a job's tasks become one, for a script that starts its own */
    /* For a pod: as on a cluster, berth has no say in which device of a pool a container gets. */
    BERTH_KUBELET_PICKS_DEVICES = 32,
    BERTH_LAUNCHED =
        64, /* a job's tasks are the ranks of one program, and share a cgroup and their devices */
    /* The request was accepted earlier, so a grant that `with` or `apart` names may have ended since. */
    BERTH_WAS_QUEUED = 128,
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
 * berthd, where the calling process takes its place. For a caller that runs in a job, plan and start
 * place a step, within that job's grant.
 */
berth_status berth_ledger_plan(berth_ledger *ledger, const berth_request *request, unsigned flags,
                               berth_answer **answer, berth_error *error);
berth_status berth_ledger_alloc(berth_ledger *ledger, const char *name, const berth_request *request,
                                unsigned flags, berth_answer **answer, berth_error *error);
berth_status berth_ledger_start(berth_ledger *ledger, const char *name, const berth_request *request,
                                const char *const *command, unsigned flags, berth_answer **answer, int *lease,
                                berth_error *error);

/*
 * Chooses a placement while the ledger is locked, for a program that decides by rules of its own. It sets
 * `answer` to one of berth_state_place() on the snapshot's state, to one of berth_snapshot_grant(), or to
 * NULL. The ledger takes the answer over, and books it if it is a new placement. A failure changes nothing.
 * A chooser must not call the ledger.
 */
typedef berth_status (*berth_chooser)(berth_snapshot *snapshot, void *context, berth_answer **answer,
                                      berth_error *error);

/* What to allocate. BERTH_ALLOCATION(.kind = ..., .job = ...) makes one, with 0 in the other fields. */
typedef struct berth_allocation {
    size_t size; /* of this struct, which may grow */
    berth_grant_kind kind;
    const char *name; /* may be NULL for a job, which is then numbered */

    /* For a named grant or a job, which is placed behind earlier waiters. */
    const berth_job *job;
    unsigned flags;
    const char *const *command; /* a job's, for the record */

    /* For a pod or a job of Slurm's, in a ledger that is not reached through berthd. */
    berth_chooser choose;
    void *context;
    const char *record; /* JSON, which is kept as the grant's request; may be NULL */
    uid_t owner;        /* of a job of Slurm's */
} berth_allocation;

#define BERTH_ALLOCATION(...) ((berth_allocation){.size = sizeof(berth_allocation), __VA_ARGS__})

/*
 * The general form of alloc and start. `lease` may be NULL unless it is a job. `answer` is NULL if a chooser
 * left it so.
 */
berth_status berth_ledger_allocate(berth_ledger *ledger, const berth_allocation *allocation,
                                   berth_answer **answer, int *lease, berth_error *error);

/*
 * The same without blocking: submit tries once, and queues a request that has to wait. Then call
 * berth_wait_step() at once, and again whenever the descriptor is readable or the timeout has passed. When it
 * sets `done`, it has given what berth_ledger_allocate() would have, and the wait is over. Freeing a wait
 * that has given no answer withdraws the request, unless a child of fork() does so.
 */
berth_status berth_ledger_submit(berth_ledger *ledger, const berth_allocation *allocation, berth_wait **wait,
                                 berth_error *error);
berth_status berth_wait_step(berth_wait *wait, bool *done, berth_answer **answer, int *lease,
                             berth_error *error);
void berth_wait_free(berth_wait *wait);

/* For poll(), which passes over a descriptor of -1. The timeout is in milliseconds. */
int berth_wait_descriptor(const berth_wait *wait);
int berth_wait_timeout(const berth_wait *wait);

/* The answer that was not good enough at the last try, until the next step. */
const berth_answer *berth_wait_last_answer(const berth_wait *wait);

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

/* As plan and adopt, for a request that is compiled already. */
berth_status berth_ledger_plan_job(berth_ledger *ledger, const berth_job *job, unsigned flags,
                                   berth_answer **answer, berth_error *error);
berth_status berth_ledger_adopt_job(berth_ledger *ledger, const char *name, const berth_job *job, pid_t pid,
                                    unsigned flags, berth_answer **answer, berth_error *error);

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

/*
 * Gives up a named grant. Commands that have joined it keep its resources until they end. An unknown name is
 * no error: `released`, unless NULL, tells.
 */
berth_status berth_ledger_release(berth_ledger *ledger, const char *name, bool *released, berth_error *error);

/* Gives up this very grant, and no later one of its name: a named grant, a pod's or Slurm's. Through berthd,
 * the answer has to be the one that allocating it gave. */
berth_status berth_ledger_release_grant(berth_ledger *ledger, const berth_answer *grant, berth_error *error);

/*
 * Changes the keys that `changes` sets, keeps all that it can of the grant, and moves the threads and pages
 * that run in it. As with placing, a refusal is an answer, and it changes nothing.
 */
berth_status berth_ledger_resize(berth_ledger *ledger, const char *name, const berth_request *changes,
                                 berth_answer **answer, berth_error *error);

/*
 * Moves the caller's movable grants, or for root all of them: to make room for waiters, and to better places.
 * Lists the moves as text or JSON. With `dry_run` it makes none.
 */
berth_status berth_ledger_rebalance(berth_ledger *ledger, bool dry_run, berth_format format, char **text,
                                    berth_error *error);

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

/* ---- Snapshots: a ledger at one moment ---- */

berth_status berth_ledger_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error);
void berth_snapshot_free(berth_snapshot *snapshot);

/*
 * The grants and drains as a state, and its machine, for which jobs are compiled that are placed there.
 * Through berthd that machine is under berthd's config, and so may not be the one that the ledger was opened
 * on.
 */
const berth_state *berth_snapshot_state(const berth_snapshot *snapshot);
const berth_machine *berth_snapshot_machine(const berth_snapshot *snapshot);

/* The grants, oldest first. Each is handed out as a copy. */
size_t berth_snapshot_grants(const berth_snapshot *snapshot);
berth_status berth_snapshot_grant(const berth_snapshot *snapshot, size_t index, berth_answer **grant,
                                  berth_error *error);

/* Takes a grant out, and later ones move up. In a chooser, the ledger ends it if it books a new placement. */
berth_status berth_snapshot_replace(berth_snapshot *snapshot, size_t index, berth_error *error);

/* The requests that wait, oldest first. The command is NULL for a named grant. */
size_t berth_snapshot_waiters(const berth_snapshot *snapshot);
const char *berth_snapshot_waiter_name(const berth_snapshot *snapshot, size_t waiter);
const char *berth_snapshot_waiter_reason(const berth_snapshot *snapshot, size_t waiter);
const char *berth_snapshot_waiter_command(const berth_snapshot *snapshot, size_t waiter);
uid_t berth_snapshot_waiter_owner(const berth_snapshot *snapshot, size_t waiter);
int64_t berth_snapshot_waiter_since(const berth_snapshot *snapshot, size_t waiter);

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
 *
 * With a NULL machine, a job in Slurm's terms with no rule of berth's is left for Slurm to judge, and any
 * other is BERTH_INVALID.
 */
berth_status berth_submission_new(const berth_request *request, const berth_machine *machine,
                                  const char *const *words, unsigned flags, berth_submission **submission,
                                  berth_answer **refusal, berth_error *error);
void berth_submission_free(berth_submission *submission);

/* sbatch and its arguments, or for a local job the words to record. NULL ends them. */
const char *const *berth_submission_command(const berth_submission *submission);

/* For sbatch's standard input, or for /bin/sh. */
const char *berth_submission_script(const berth_submission *submission);

/* Whether it is to run on the caller's terminal. For Slurm, its command then holds the script. */
bool berth_submission_is_interactive(const berth_submission *submission);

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
                                  void (*tell)(const char *strategy, size_t done, size_t total,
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
