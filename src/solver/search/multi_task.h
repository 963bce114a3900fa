/* Places the tasks of a job together, by backtracking with lower bounds. */
#pragma once

#include "solver/search/single_task.h"

/* One copy of a task. Instances are placed in order, and the copies of a task are consecutive. */
struct task_instance {
    int task_index;
    int rank;        /* its index among the placement's tasks */
    int copies_left; /* the copies of its task from this one on */
};

struct multi_task {
    struct inventory *inventory;
    struct task_instance *instances;
    int count;
    enum search_mode mode;

    bool found;
    struct score best;
    struct choice *choices; /* by instance; NULL if `best` is the greedy placement */
    struct arena arena;     /* holds the choices */
};

/* Lower bounds on the total score of the instances from some point on. */
struct lower_bound {
    struct score all;   /* for all of them */
    struct score later; /* for all but the first */
};

/*
 * Bounds the instances from `first` on. Copies of the first one's task use no node before `first_node`. False
 * if the instances cannot all be placed, or if the budget ran out.
 */
bool multi_task_bound(const struct multi_task *multi, int first, int first_node, struct lower_bound *bounds);

/* An upper bound on the copies that fit on `node` alone, or on all nodes if that is NONE. */
int64_t copies_in(const struct node_limits *limits, int node);

/* Whether the task has exactly one size, which then goes to `sized`. Copies can be counted only if so. */
bool task_has_one_size(const struct inventory *inventory, int task_index, struct sized_task *sized);

/* A lower bound on step 7 for any home of this width. */
int64_t min_distance_sum(const berth_machine *machine, int64_t width);

/* The most copies of a task that could fit, going by capacity alone. */
int copies_that_could_fit(struct inventory *inventory, int task_index);

/* Such tasks are placed last, so no later task needs to know which cores they break up. */
static inline bool takes_loose_threads(const struct task *task)
{
    return task->smt == SMT_SHARE && !task->cpu_list;
}

/*
 * Takes a choice's cores and aligned memory from the inventory if `sign` is 1, and returns them if it is -1.
 * The result is what taking them adds to the score for spread-tasks.
 */
int64_t choice_reserve(struct inventory *inventory, const struct choice *choice, int sign);

/* Keeps the choices, which are reserved, if devices and memory can be found for them and they beat `best`. */
void multi_task_offer(struct multi_task *multi, const struct choice *choices, int64_t spread);

/*
 * Backtracks for a placement that beats `best`, or for any if none is `found`. Stops at one that meets
 * `lower_bound`.
 */
void multi_task_search(struct multi_task *multi, const struct score *lower_bound);

/*
 * Whether an earlier node, from `first_node` on, is identical to `node` in all that the job could notice
 * after the `count` choices so far. A home of that one node then need not be tried.
 */
bool is_symmetric_to_earlier_node(const struct inventory *inventory, const struct choice *choices, int count,
                                  int first_node, int node);

/* The CPUs that each unit of the task's count holds. With cores of different sizes this is an estimate. */
int cpus_per_count(const berth_machine *machine, const struct task *task);

/* The same as a lower bound. */
static inline int least_cpus_per_count(const berth_machine *machine, const struct task *task)
{
    return machine->uneven ? 1 : cpus_per_count(machine, task);
}
