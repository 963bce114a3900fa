/*
 * Runs a job's tasks as the ranks of one program: --launch, --fail-fast and --label.
 *
 * Under torch, each rank is a task as usual, with further variables. Under MPI, the supervisor starts only
 * mpirun, which starts `berth rank` (cmd/rank.c) for each rank. That reaches the supervisor's descriptors
 * through /proc, since mpirun passes none on. Ranks share memory and GPUs with each other, so a launched job
 * has one cgroup for all its tasks.
 */
#pragma once

#include "host/watch/tree.h"
#include "programs/berth/cli.h"

/* ---- share.c ---- */

/*
 * Sizes launched tasks that ask for no CPUs and no GPUs: each gets an even share of what is free in the open
 * ledger. It replaces the request, and compiles that.
 */
berth_status share_free_machine(struct invocation *invocation);

/* ---- gpus.c ---- */

/*
 * Whether the rank sees other GPUs than its task's, which are then the devices of `shown`. Under torch it
 * sees all of the job's. Under MPI, one that has none and was placed near a GPU shares one of the job's.
 */
bool rank_sees_other_gpus(const struct placement *placement, int rank, enum launcher launcher,
                          struct arena *arena, struct task_alloc *shown);

/* ---- variables.c ---- */

/* Binds the calling process to a task and sets its variables. A `rank` of NONE stands for the whole job. */
berth_status enter_task(const struct grant *grant, int rank, enum launcher launcher, berth_error *error);

berth_status set_torch_variables(const struct grant *grant, int rank, int port, berth_error *error);

/* ---- label.c: the relay is one process that copies all ranks' output, so that no two lines mix ---- */

/* `link` is the caller's. Once that is shut down, the relay copies what is left and closes its own end. */
berth_status relay_start(int ranks, pid_t *relay, int *link, berth_error *error);

/* Makes the calling process write to the relay. */
berth_status relay_connect(pid_t relay, int rank, berth_error *error);

/* ---- ranks.c: the supervisor's side ---- */

/* Where an mpirun tells a process its rank. NULL ends them. */
extern const char *const mpi_rank_variables[];

struct rank_failure {
    int rank, wait_status;
};

struct launch {
    struct arena arena;
    char **program; /* what each of the supervisor's tasks executes */
    int grant_file, failures[2], port_holder, relay_link;
    int port;
    pid_t relay; /* 0 without --label */

    struct rank_failure failure; /* the first; its rank is NONE until then */
    int next_signal;             /* for the ranks that are left after it */
    int64_t next_signal_at;      /* on the steady clock */
};

/* The caller frees the launch either way. */
berth_status launch_prepare(struct launch *launch, struct invocation *invocation, const struct grant *grant);
void launch_free(struct launch *launch);

/* In a process that has just been forked for one of the supervisor's tasks. */
berth_status launch_enter(const struct launch *launch, const struct invocation *invocation,
                          const struct grant *grant, int task, berth_error *error);

/* The first failure is told of on `error_stream`, and ends the other ranks. */
void launch_note_failure(struct launch *launch, struct rank_failure failure, const char *job,
                         int error_stream);

/* Takes in the failures that `berth rank` has reported, and sends the signals that are due. Returns the
 * milliseconds until more is, or -1. */
int launch_run(struct launch *launch, struct tree_roots roots, const char *job, int error_stream);
