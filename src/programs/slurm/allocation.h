/* What Slurm gave a job on this host, as a grant in the host's ledger. Needs none of Slurm's headers. */
#pragma once

#include "model/alloc/answer.h"

struct allocation {
    const char *name;
    uid_t uid;
    struct idset cores, gpus; /* as Slurm numbers them */
    int64_t mem;              /* bytes */
    berth_request *request;   /* the job's options, with or without a count */
    bool has_options;
    bool (*is_alive)(const char *name); /* whether Slurm still has the job of such a grant on this host */
};

/* What stands in the way of a job that is refused. */
enum obstacle {
    OBSTACLE_CORES,  /* those that Slurm gave do not suit it, or are drained */
    OBSTACLE_GRANTS, /* it would fit on them, once other jobs have ended */
    OBSTACLE_SHARED, /* Slurm has given them to another job too, which it has suspended or oversubscribed */
};

/*
 * Gives the job its grant, or finds the one that an earlier step was given. Slurm's cores are all held,
 * however few the request takes. BERTH_OK whenever there is an answer, be it a refusal.
 */
berth_status allocation_adopt(berth_ledger *ledger, const berth_machine *machine,
                              const struct allocation *allocation, berth_answer **answer,
                              enum obstacle *obstacle, berth_error *error);

/* One process of a step. */
struct step_task {
    struct idset cores; /* of the step, as Slurm numbers them */
    int index, count;   /* on this host; a count of 0 for the batch script */
    struct idset bound; /* the CPUs that Slurm has bound it to */
};

/*
 * Gives the process its CPUs, memory and devices in `alloc`, which borrows from the placement and from
 * `arena`. `rank` gets the number of its task in the grant, or NONE.
 */
berth_status step_task_alloc(const struct placement *placement, const struct step_task *task,
                             struct arena *arena, struct task_alloc *alloc, int *rank, berth_error *error);
