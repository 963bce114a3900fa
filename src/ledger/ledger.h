/*
 * The ledger: the grants, drains and waiters of one host, shared by any number of processes.
 *
 * Each public call checks its arguments and then calls one operation of the table below. The table has two
 * back ends: local/ works on the SQLite file, and rpc/ sends the operation to berthd, which runs local/.
 */
#pragma once

#include "ledger/allocate.h"
#include "ledger/caller.h"
#include "ledger/findings.h"
#include "ledger/past_job.h"
#include "ledger/peers/peers.h"
#include "ledger/snapshot.h"

/* What ledger_ops.release is to give up. */
struct release {
    const char *name;
    /* NULL, or else proof that the caller took the grant or queued the request. Another of that name stays.
     */
    const char *token;
    bool durable; /* whether it has to survive a loss of power */
};

/* Each does what the public call of its name does. */
struct ledger_ops {
    /* May be NULL. */
    berth_status (*open)(berth_ledger *ledger, berth_error *error);

    berth_status (*snapshot)(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error);
    berth_status (*find)(berth_ledger *ledger, const char *name, berth_answer **answer, berth_error *error);
    /* With a `name`, only the latest job of that name. */
    berth_status (*history)(berth_ledger *ledger, const char *name, history_visitor *visit, void *context,
                            berth_error *error);
    berth_status (*audit)(berth_ledger *ledger, bool repair, struct findings *findings, berth_error *error);
    berth_status (*plan)(berth_ledger *ledger, const berth_job *job, unsigned flags, berth_answer **answer,
                         berth_error *error);

    /* One try. It sets the operation's `answer` and `wait`. */
    berth_status (*allocate)(struct alloc_op *op, berth_error *error);
    berth_status (*release)(berth_ledger *ledger, struct release release, bool *released, berth_error *error);
    berth_status (*resize)(berth_ledger *ledger, const char *name, const berth_request *changes,
                           berth_answer **answer, berth_error *error);
    /* Gives an array with an object for each move, as berth rebalance --json prints it. */
    berth_status (*rebalance)(berth_ledger *ledger, bool dry_run, json_t **moves, berth_error *error);
    berth_status (*drain)(berth_ledger *ledger, enum drain_action action, const char *target,
                          berth_error *error);
    /* A number that the ledger will give to no job, for the name of one that is spooled. */
    berth_status (*take_number)(berth_ledger *ledger, int64_t *number, berth_error *error);

    berth_status (*join)(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                         berth_error *error);
    berth_status (*confine)(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                            berth_error *error);
    /* Fails for a thread, and for a process that already runs in a grant. */
    berth_status (*check_adoptable)(berth_ledger *ledger, pid_t pid, berth_error *error);
    /* Moves the process and its descendants into a job that has just been granted. */
    berth_status (*adopt)(berth_ledger *ledger, const struct grant *job, pid_t pid, berth_error *error);
    berth_status (*finish)(berth_ledger *ledger, const struct job_end *end, berth_error *error);
    /* Adds the earlier jobs to the history, and renames the grant, also if that has ended. It may be
     * repeated. */
    berth_status (*pass_on)(berth_ledger *ledger, const struct succession *succession, berth_error *error);
    /* With a `token`, that grant whatever its name is now. */
    berth_status (*cancel)(berth_ledger *ledger, const char *name, const char *token, bool *cancelled,
                           berth_error *error);
    /*
     * Gives the caller the cgroup and the CPUs from which the job that it runs in was started. `left` is
     * false if it runs in no grant of this ledger.
     */
    berth_status (*leave)(berth_ledger *ledger, bool *left, struct idset *cpus, berth_error *error);

    /* A descriptor for notify_drain(), readable when waiters should try again; -1 if there can be none. */
    int (*listen)(const berth_ledger *ledger);
    /* How long after that a change may take to show. */
    int settle_ms;
};

extern const struct ledger_ops local_ops, rpc_ops;

/* The live host under a config of berthd's that is not the caller's. */
struct served_machine {
    json_t *site;
    berth_config *config;
    berth_machine *machine;
    struct served_machine *earlier;
};

struct berth_ledger {
    const struct ledger_ops *ops;
    struct arena arena;
    const berth_machine *machine;
    struct caller caller;
    struct ledger_place place;
    const char *boot;

    /* For rpc/. */
    const char *socket;            /* berthd's; NULL for a local ledger */
    struct served_machine *served; /* the latest; earlier ones stay, since answers may point to them */

    /* For local/ and store/. */
    const char *claimed; /* a folder above it that anyone could have made first; may be NULL */
    bool may_create;
    struct sqlite3 *db; /* NULL while the ledger does not exist */
    int leases;         /* a descriptor for testing leases, or -1 */
    int writer_lock;    /* in berthd, for queueing at the write lock; else -1 */
    int command_lease;  /* held while a command that this caller has started runs in a grant; else -1 */
    int64_t format;     /* of the database, as of the last transaction */
    struct peers peers;
    int64_t commit; /* the number of the durable transaction that is open; else 0 */

    void (*on_wait)(const berth_answer *answer, void *context);
    void *on_wait_context;

    struct arena warning_arena;
    struct strings warnings; /* of the last call */
};

DEFINE_CLEANUP(berth_ledger *, berth_ledger_close)

/* The host's ledger, as berthd opens it for a caller. */
berth_status ledger_open_for(const struct caller *caller, const berth_machine *machine, berth_ledger **ledger,
                             berth_error *error);

/* The words as one line that is safe to show. NULL ends them. */
const char *command_line(struct arena *arena, const char *const *command);

const char *ledger_host_folder(const berth_config *config);

/* The folder of the user's own ledger. Sets `claimed` if anyone could have made a folder above it. NULL on
 * failure. */
const char *ledger_own_folder(const berth_ledger *ledger, struct arena *arena, const char **claimed);

/* Sets `ops`, `place`, `socket` and `claimed`. Creates nothing. */
berth_status ledger_locate(berth_ledger *ledger, const char *chosen, berth_error *error);

/* As berth_ledger_release_grant(). */
berth_status ledger_release_grant(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* The checks of berth_ledger_confine()'s arguments. */
berth_status ledger_check_confinable(const berth_answer *grant, size_t count, berth_error *error);

/* As berth_ledger_finish(), for a caller that knows more of the end. It need not say whose end it is. */
berth_status ledger_finish(berth_ledger *ledger, const berth_answer *grant, struct job_end end,
                           berth_error *error);

/* Replaces the warnings of the last call with a copy of these. */
berth_status ledger_set_warnings(berth_ledger *ledger, const struct strings *warnings, berth_error *error);

/* Fails for unknown flags, and for a job that was compiled for another machine. `job` may be NULL. */
berth_status ledger_check_job(const berth_ledger *ledger, const berth_job *job, unsigned flags,
                              berth_error *error);

/* Whether `boot`, which may be NULL, is surely not this one. */
bool ledger_has_rebooted(const berth_ledger *ledger, const char *boot);
