/* The ledger: grants and drains in SQLite, shared by any number of processes. */
#pragma once

#include <sqlite3.h>

#include "grant/vacancy.h"
#include "ledger/caller.h"

enum ledger_scope { LEDGER_CHOSEN, LEDGER_HOST, LEDGER_USER };

struct berth_ledger {
    struct arena arena;
    const berth_machine *machine;
    enum ledger_scope scope;
    const char *folder;
    const char *description;
    const char *claimed; /* a folder above it that anyone could have made first; may be NULL */
    bool may_create;
    sqlite3 *db; /* NULL while the ledger does not exist */
    int leases;  /* a descriptor for testing leases, or -1 */
    const char *boot;
    int64_t commit; /* the number of the durable transaction that is open; else 0 */

    struct caller caller;
    const char *socket; /* berthd's, if all calls go there; else NULL */
    int turns;          /* in berthd, a descriptor for queueing at the write lock; else -1 */

    void (*on_wait)(const berth_answer *answer, void *context);
    void *on_wait_context;

    struct arena warning_arena;
    struct strings warnings;
};

/* The host's ledger, as berthd opens it for a caller. */
berth_status ledger_open_for(const struct caller *caller, const berth_machine *machine, berth_ledger **ledger,
                             berth_error *error);

/* As berth_ledger_find(), for a grant that the caller may command. */
berth_status ledger_find_own(berth_ledger *ledger, const char *name, berth_answer **answer,
                             berth_error *error);

const char *ledger_host_folder(const berth_config *config);

/* Sets `scope`, `folder`, `socket`, `claimed` and `description`. Creates nothing. */
berth_status ledger_locate(berth_ledger *ledger, const char *chosen, berth_error *error);

/*
 * Opens the database, unless it is open. One that does not exist is made only with `create`, which waits
 * for the first change that is known to be valid, so that bad input leaves nothing behind.
 */
berth_status ledger_connect(berth_ledger *ledger, bool create, berth_error *error);
void ledger_disconnect(berth_ledger *ledger);

/* Opens the file at which berthd's processes queue for the write lock. */
berth_status ledger_open_turns(berth_ledger *ledger, berth_error *error);

/* A new read-only descriptor of the file that leases are locks on; -1 with errno on failure. */
int ledger_open_leases(const berth_ledger *ledger);

/* Inside a transaction: fails if the ledger is another machine's. With `claim`, records this one. */
berth_status ledger_check_machine(berth_ledger *ledger, bool claim, berth_error *error);

/* Whether `boot`, which may be NULL, is surely not this one. */
bool ledger_has_rebooted(const berth_ledger *ledger, const char *boot);

/* One grant, with what the ledger knows about it. */
struct entry {
    berth_answer *grant;
    uid_t uid;
    int64_t created; /* seconds since 1970 */
    const char *request;
    const char *command; /* NULL for a named grant */
    /* Rolls, each of which may be NULL. */
    const char *processes; /* its first */
    const char *keeper;    /* the subreaper that started them */
    const char *holder;    /* the caller that berthd gave it to */
    struct strings problems;
};

/* A request that waits. Moments are in milliseconds since 1970. */
struct waiter {
    const char *name, *request, *token;
    const char *command, *reason, *holder; /* may be NULL */
    const char *claim;                     /* NULL while nothing is kept for it */
    int64_t created;                       /* seconds */
    int64_t prefer_until, give_up_at, free_by;
    uid_t uid;
    bool same_cpuset; /* as the caller's */
    bool passive;     /* held back by its owner's caps, or no longer looking; it holds up no one */
};

/* The ledger at one moment, less the jobs that are gone. */
struct snapshot {
    struct arena arena;
    struct entry *entries;
    int count;
    struct waiter *waiters; /* oldest first */
    int waiter_count;
    struct drains drains;
    struct vacancy vacancy;
    const char *slurm_host; /* why nothing is granted, where Slurm hands out the cores; else NULL */
};

/* Inside a transaction. With `reclaim`, deletes the jobs that are gone. The caller frees it either way. */
berth_status snapshot_load(berth_ledger *ledger, bool reclaim, struct snapshot *snapshot, berth_error *error);

/* The same in a transaction of its own, which changes nothing. */
berth_status snapshot_read(berth_ledger *ledger, struct snapshot *snapshot, berth_error *error);
struct entry *snapshot_find(const struct snapshot *snapshot, const char *name);
void snapshot_free(struct snapshot *snapshot);
