/* The back end that works on the SQLite file: directly, or inside berthd in a caller's name. */
#pragma once

#include "ledger/ledger.h"
#include "solver/move/resident.h"
#include "solver/queue/quota.h"

/* Makes the database now, rather than at the first change, so that it can be listened to. */
berth_status local_create(berth_ledger *ledger, berth_error *error);

/* ---- The operations; see struct ledger_ops ---- */

berth_status local_snapshot(berth_ledger *ledger, berth_snapshot **snapshot, berth_error *error);
berth_status local_audit(berth_ledger *ledger, bool repair, struct findings *findings, berth_error *error);
berth_status local_plan(berth_ledger *ledger, const berth_job *job, unsigned flags, berth_answer **answer,
                        berth_error *error);
berth_status local_allocate(struct alloc_op *op, berth_error *error);
berth_status local_release(berth_ledger *ledger, struct release release, bool *released, berth_error *error);
berth_status local_resize(berth_ledger *ledger, const char *name, const berth_request *changes,
                          berth_answer **answer, berth_error *error);
berth_status local_rebalance(berth_ledger *ledger, bool dry_run, json_t **moves, berth_error *error);
berth_status local_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                        berth_error *error);
berth_status local_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                           berth_error *error);
berth_status local_check_adoptable(berth_ledger *ledger, pid_t pid, berth_error *error);
berth_status local_adopt(berth_ledger *ledger, const struct grant *job, pid_t pid, berth_error *error);
berth_status local_finish(berth_ledger *ledger, const struct job_end *end, berth_error *error);
berth_status local_pass_on(berth_ledger *ledger, const struct succession *succession, berth_error *error);
berth_status local_cancel(berth_ledger *ledger, const char *name, const char *token, bool *cancelled,
                          berth_error *error);
berth_status local_leave(berth_ledger *ledger, bool *left, struct idset *cpus, berth_error *error);

/* Moves the jobs that are gone to the history, if the caller may write to the ledger. */
berth_status local_catch_up(berth_ledger *ledger, berth_error *error);

/* As berth_ledger_find(), for a grant that the caller may command. */
berth_status local_find_own(berth_ledger *ledger, const char *name, berth_answer **answer,
                            berth_error *error);

/* Wakes the waiters. So does the end of any job or berth process, since each closes the file of leases. */
void local_announce(const berth_ledger *ledger);

/* ---- For berthd itself ---- */

/* At its start: checks every page, and excuses the waiters that could not try while it was away. */
berth_status local_take_over(berth_ledger *ledger, berth_error *error);

/* Deletes what has ended, and gives what is left. `ever` counts all grants that there have been. */
berth_status local_reclaim(berth_ledger *ledger, berth_snapshot **snapshot, int64_t *ever,
                           berth_error *error);

/* ---- Inside a transaction ---- */

/* With `reclaim`, also deletes the jobs and waiters that are gone. */
berth_status local_load(berth_ledger *ledger, bool reclaim, berth_snapshot **snapshot, berth_error *error);

/*
 * As that with `reclaim`, for a caller that looks at no idle named grant `but` one so named. The snapshot may
 * have the others only as sums (store/footprint.h), so that thousands of them cost little.
 */
berth_status local_load_summed(berth_ledger *ledger, const char *but, berth_snapshot **snapshot,
                               berth_error *error);

/* Undoes the grant's enforcement and deletes it. A job moves to the history. `end` is NULL if nobody saw it
 * end. */
berth_status local_retire(berth_ledger *ledger, const struct grant *grant, const struct job_end *end,
                          berth_error *error);

/* Deletes a waiter that will never start. A job moves to the history. */
berth_status local_retire_waiter(berth_ledger *ledger, const struct waiter *waiter, enum outcome outcome,
                                 berth_error *error);

/* Stores why berth ends a job and its steps, unless they have a reason already. */
berth_status local_set_outcome(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                               enum outcome outcome, berth_error *error);

/* `name` has to live as long as the grant. */
berth_status local_rename(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                          const char *name, berth_error *error);

/* Renames a named grant that only leftovers hold, so that its name can be used again. */
berth_status local_free_name(berth_ledger *ledger, const berth_snapshot *snapshot, struct grant *grant,
                             berth_error *error);

/* What shows that the caller lives: its lease, or else for berthd's caller a `holder` in `arena`. */
berth_status local_hold(struct alloc_op *op, struct arena *arena, const char **holder, berth_error *error);

/* Places the operation's job behind earlier waiters, and joins, updates or leaves the queue to match. */
berth_status local_place_in_queue(struct alloc_op *op, berth_snapshot *snapshot, bool *reservation_moved,
                                  berth_error *error);

/* Fails if the operation has queued and was cancelled since, or if another waiter has its name. */
berth_status local_check_waiter(struct alloc_op *op, berth_snapshot *snapshot, berth_error *error);

/* A queue, and the memory behind it. */
struct loaded_queue {
    struct queue queue;
    struct queued_job *ahead;
    const struct grant *parent; /* whose steps these are; NULL for the host's queue */
    struct host_usage of_parent;
    const berth_job *job; /* the caller's, with its anchors */
    struct arena arena;
};

void loaded_queue_free(struct loaded_queue *loaded);

/* A place that cannot be read is passed over. The caller frees the reservation either way. */
berth_status local_read_reservation(const berth_machine *machine, const struct waiter *waiter,
                                    struct reservation *reservation, berth_error *error);

/* The queue as the operation's request sees it, with its job. */
berth_status load_own_queue(const struct alloc_op *op, const berth_snapshot *snapshot,
                            struct loaded_queue *loaded, berth_error *error);

struct quota local_quota(const berth_ledger *ledger, const struct loaded_queue *loaded);

/* Under the lock. If it sets `op->search.is_due`, the verdict is void, and local_search_unlocked() is next.
 */
berth_status local_find_verdict(struct alloc_op *op, const berth_snapshot *snapshot, const struct waiter *own,
                                struct loaded_queue *loaded, struct queue_verdict *verdict,
                                berth_error *error);
berth_status local_search_unlocked(struct alloc_op *op, berth_error *error);

/* The queue as `own` sees it, or a newcomer if that is NULL. Each waiter that matters is compiled once. */
berth_status load_queue(const berth_snapshot *snapshot, const struct waiter *own, struct loaded_queue *loaded,
                        berth_error *error);

/* As job_relate(). Unless the request `was_accepted` earlier, a name that nothing has is an error in it. */
const berth_job *local_relate(const berth_snapshot *snapshot, const berth_job *job, bool was_accepted,
                              struct arena *arena);

/* ---- Resizes and moves ---- */

/* Whether the kernel may not match the grant yet, so that it cannot be changed now. */
bool grant_is_unsettled(const struct grant *grant);

/* Whether it has been neither resized nor moved since an earlier snapshot. */
bool grant_is_unchanged(const struct grant *grant, const struct grant *earlier);

/* Ties the job of one of the snapshot's grants to that grant, its steps and the grants that name it. */
berth_status local_resident(const berth_snapshot *snapshot, const struct grant *grant, const berth_job *job,
                            const berth_request *changes, struct arena *arena, struct resident *resident,
                            berth_error *error);

/*
 * Stores `changed`, a copy of `grant` with other values, in its place. The snapshot's usage must not count
 * either. If `collided` is set, another ledger has just taken a part of it, and the caller rolls back.
 */
berth_status local_book_move(berth_ledger *ledger, berth_snapshot *snapshot, const struct grant *grant,
                             struct grant *changed, bool *collided, berth_error *error);

/* Once that is committed: brings the kernel to match. */
berth_status local_carry_out(berth_ledger *ledger, const struct grant *changed, berth_error *error);

/* In a transaction: finishes a move whose mover has died or failed. A failure of that is a problem of the
 * grant. */
berth_status local_resume_move(berth_ledger *ledger, struct grant *grant, berth_error *error);

/* ---- Steps ---- */

/* Positive if the caller seems to run in some grant. */
int64_t local_callers_mark(const berth_ledger *ledger);

/* The innermost grant that the caller runs in, or NULL. */
const struct grant *local_enclosing_grant(const berth_ledger *ledger, const berth_snapshot *snapshot);

/* The host as a step of `parent` sees it while there are no other steps. False if memory ran out. */
bool step_usage_init(struct host_usage *usage, const berth_snapshot *snapshot, const struct grant *parent,
                     struct arena *arena);

/* Makes the refusal of a step say what its job has, and makes it `never` if all of that would not do. */
berth_status step_explain(const berth_snapshot *snapshot, const struct grant *parent, const berth_job *job,
                          berth_answer *answer, berth_error *error);

/* Sets what a step takes over from its job. Fails if the flags ask for more enforcement than that has. */
berth_status step_inherit(const berth_snapshot *snapshot, const struct grant *parent, unsigned flags,
                          struct grant *step, berth_error *error);

/* ---- Enforcement ---- */

/* Sets the enforcement of a command in the grant. All share one cgroup, so the first of them decides. */
berth_status local_choose_enforcement(const berth_ledger *ledger, struct grant *grant, unsigned flags,
                                      berth_error *error);

/* For a job that has no processes yet, which the caller may command. `scope_holder` is as in attach_args. */
berth_status local_confine_job(berth_ledger *ledger, const struct grant *job, pid_t scope_holder,
                               struct task_pid *task_pids, size_t count, berth_error *error);
