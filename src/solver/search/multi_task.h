/* The tasks of a job, placed together. */
#pragma once

#include "solver/search/single_task.h"

/* One copy of a task. Members are placed in order, and copies of a task lie side by side. */
struct task_instance {
    int task_index;
    int rank;        /* its place in the grant */
    int copies_left; /* itself included */
};

struct multi_task {
    struct inventory *inventory;
    struct task_instance *instances;
    int count;
    enum search_mode mode;

    bool found;
    struct score best;
    struct choice *choices; /* of the best, if the search together found it; else NULL */
    struct arena arena;     /* holds those */
};

/* What is known of the members from some point on. */
struct lower_bound {
    struct score all;   /* no placement of them scores lower */
    struct score later; /* nor one of all but the first */
};

/* False if the members from `first` on cannot all be placed. Copies of the first take no node before
 * `first_node`. */
bool multi_task_bound(const struct multi_task *multi, int first, int first_node, struct lower_bound *bounds);

/* The most copies of a task that could fit, going by capacity alone. */
int copies_that_could_fit(struct inventory *inventory, int task_index);

/* Backtracks over all members for a placement that beats `best`, if there is one. `lower_bound` bounds them
 * all. */
void multi_task_search(struct multi_task *multi, const struct score *lower_bound);

/* Whether, after the `count` choices so far, a node from `first_node` on that comes before `node` would do
 * just as well. */
bool is_symmetric_to_earlier_node(const struct inventory *inventory, const struct choice *choices, int count,
                                  int first_node, int node);

/* The CPUs that one count of the task holds at least; heuristically so on uneven cores. */
int cpus_per_count(const berth_machine *machine, const struct task *task);
