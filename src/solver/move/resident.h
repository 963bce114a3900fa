/* A job that has a placement already and is to get another, by a resize or a move. */
#pragma once

#include "solver/compile.h"

struct resident {
    const struct placement *placement;
    struct job_spec spec;         /* with a task for each copy, in the placement's order */
    bool is_related;              /* by `with` or `apart`, be it its own or another grant's */
    const struct job_spec *asked; /* which still says what tasks are copies */
};

/*
 * For a job that job_relate() has just made: a relation that `changes` leaves alone asks for nothing once its
 * anchor has gone. Neither does one that names the job itself.
 */
void relations_excuse(const berth_job *job, const struct placement *own, const berth_request *changes);

/*
 * Ties the job to what `changes`, which may be NULL, leaves alone: its count, its memory and its devices. The
 * job has its anchors already. Each of these calls fails only for lack of memory, which shows in the arena.
 */
void resident_init(struct resident *resident, const struct placement *placement, const berth_job *job,
                   const berth_request *changes, struct arena *arena);

/* Has a range, or a count that follows from the GPUs, stay at what it came to in `alloc`. */
void task_fix_count(const berth_machine *machine, struct task *task, const struct task_alloc *alloc);

/* Has it keep those of these CPUs that it has. */
void resident_keep(struct resident *resident, const struct idset *cpus, struct arena *arena);

/* Has it respect the relations in which another grant, called `other`, names it. */
void resident_respect(struct resident *resident, const char *name, const char *other,
                      const struct placement *placement, const struct job_spec *spec, struct arena *arena);

/* Whether it asks for other devices than it has. */
bool resident_changes_devices(const struct resident *resident);

/* Lets it take any devices. */
void resident_unpin_devices(struct resident *resident);

/*
 * The host as a resident sees it. `others` does not count the resident, which may also use all that it has
 * now, though that be drained or reserved for a waiter. False if memory ran out.
 */
bool resident_usage(const struct resident *resident, const struct host_usage *others,
                    struct host_usage *usage, struct arena *arena);

/* Checks a placement that was found earlier against the rules and against `others`, which is as above. */
berth_status resident_may_take(const struct resident *resident, const struct host_usage *others,
                               const struct placement *placement, bool *may, berth_error *error);

/* The bytes that have to change nodes between two placements of one job. */
int64_t bytes_moved(const struct placement *from, const struct placement *to);
