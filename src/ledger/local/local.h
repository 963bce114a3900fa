/* The back end that works on the SQLite file: directly, or inside berthd in a caller's name. */
#pragma once

#include "ledger/ledger.h"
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
berth_status local_join(berth_ledger *ledger, const char *name, unsigned flags, berth_answer **answer,
                        berth_error *error);
berth_status local_confine(berth_ledger *ledger, const berth_answer *grant, const pid_t *pids,
                           berth_error *error);
berth_status local_check_adoptable(berth_ledger *ledger, pid_t pid, berth_error *error);
berth_status local_adopt(berth_ledger *ledger, const struct grant *job, pid_t pid, berth_error *error);
berth_status local_finish(berth_ledger *ledger, const struct job_end *end, berth_error *error);
berth_status local_cancel(berth_ledger *ledger, const char *name, bool *cancelled, berth_error *error);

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

/* Undoes the grant's enforcement and deletes it. A job moves to the history. */
berth_status local_retire(berth_ledger *ledger, const struct grant *grant, berth_error *error);

/* What shows that the caller lives: its lease, or else for berthd's caller a `holder` in `arena`. */
berth_status local_hold(struct alloc_op *op, struct arena *arena, const char **holder, berth_error *error);

/* Places the operation's job behind earlier waiters, and joins, updates or leaves the queue to match. */
berth_status local_place_in_queue(struct alloc_op *op, berth_snapshot *snapshot, bool *reservation_moved,
                                  berth_error *error);

/* Fails if the operation has queued and was cancelled since, or if another waiter has its name. */
berth_status local_check_waiter(struct alloc_op *op, berth_snapshot *snapshot, berth_error *error);

/* ---- Enforcement ---- */

/* Sets the enforcement of a command in the grant. All share one cgroup, so the first of them decides. */
berth_status local_choose_enforcement(const berth_ledger *ledger, struct grant *grant, unsigned flags,
                                      berth_error *error);

/* For a job that has no processes yet, which the caller may command. `scope_holder` is as in attach_args. */
berth_status local_confine_job(berth_ledger *ledger, const struct grant *job, pid_t scope_holder,
                               struct task_pid *task_pids, size_t count, berth_error *error);
