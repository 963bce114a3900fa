/* A ledger at one moment, less the jobs that are gone. */
#pragma once

#include "model/alloc/answer.h"
#include "model/alloc/state.h"
#include "solver/queue/backfill.h"

enum ledger_scope { LEDGER_CHOSEN, LEDGER_HOST, LEDGER_USER };

/* Which ledger it is, for reports. */
struct ledger_place {
    enum ledger_scope scope;
    const char *folder, *description;
};

/* A request that waits, as its row has it. Through berthd it has only what `berth list` shows. */
struct waiter {
    const char *name;
    uid_t uid;
    int64_t created;              /* seconds since 1970 */
    const char *command, *reason; /* may be NULL */

    const char *token, *request;
    const char *boot, *holder; /* as a grant's; may be NULL */
    const char *cpus;          /* that its process may use */
    struct deadlines deadlines;
    const char *reserved; /* its reservation's places, as JSON; NULL while nothing is kept for it */
    int64_t reserved_from;
    bool capped;
    int64_t looked_at;  /* its last try, in milliseconds since 1970 */
    const char *parent; /* of a step, as a grant's */

    /* These are derived, not stored. */
    bool passive;               /* capped, or not trying any more */
    const char *foreign_ledger; /* the id of the ledger that has published it; NULL for this one's */
};

struct berth_snapshot {
    struct arena arena;
    const berth_machine *machine;
    struct ledger_place place;
    struct strings warnings;

    berth_state *state;
    struct host_usage *usage; /* the state's one host */
    struct grant *grants;     /* oldest first; each is booked in the state */
    int count;
    struct grant *steps; /* oldest first; they lie within the grants, and are not booked */
    int step_count;
    struct grant *replaced; /* those that a chooser has taken out */
    int replaced_count;
    struct waiter *waiters; /* oldest first */
    int waiter_count;
    const char *slurm_host; /* why nothing is granted, where Slurm hands out the cores; else NULL */

    /* Of the grants that `grants` has only as sums, which have no name or token; see local_load_summed(). */
    struct strings summed_names, summed_tokens;
};

DEFINE_CLEANUP(berth_snapshot *, berth_snapshot_free)

/* Of an idle host. NULL on failure. */
berth_snapshot *snapshot_new(const berth_machine *machine);

/* Takes the grant over, leaves it empty, and books it unless it is a step. False if memory ran out. */
bool snapshot_add_grant(berth_snapshot *snapshot, struct grant *grant);

/* Leaves it with no grants and no held CPUs. It does not look at the machine. */
void snapshot_forget_grants(berth_snapshot *snapshot);

/* The waiter's strings have to live in the snapshot's arena. False if memory ran out. */
bool snapshot_add_waiter(berth_snapshot *snapshot, const struct waiter *waiter);

/* The grants, and then the steps. NULL past the last. */
struct grant *snapshot_at(const berth_snapshot *snapshot, int index);

/* Each is NULL if this ledger has none so named, or with that token. The argument may be NULL. */
struct grant *snapshot_find(const berth_snapshot *snapshot, const char *name);
struct grant *snapshot_find_token(const berth_snapshot *snapshot, const char *token);
struct waiter *snapshot_find_waiter(const berth_snapshot *snapshot, const char *name);

/* Whether one of this ledger's grants or waiters has the name, which may be NULL. */
bool snapshot_has_name(const berth_snapshot *snapshot, const char *name);

/* Whether `step` is a step of `grant`, or of one of its steps. */
bool snapshot_is_within(const berth_snapshot *snapshot, const struct grant *step, const struct grant *grant);
bool snapshot_has_steps(const berth_snapshot *snapshot, const struct grant *grant);
