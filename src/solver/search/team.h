/* The tasks of a job, placed together. */
#pragma once

#include "solver/search/lone.h"

/* One copy of a task. Members are placed in order, and copies of a task lie side by side. */
struct member {
    int task_index;
    int part;        /* its place in the grant */
    int copies_left; /* itself included */
};

struct team {
    struct stock *stock;
    struct member *members;
    int count;
    enum ambition ambition;

    bool found;
    struct score best;
    struct choice *choices; /* of the best, if the search together found it; else NULL */
    struct arena kept;      /* holds those */
};

/* What is known of the members from some point on. */
struct outlook {
    struct score all;   /* no placement of them scores lower */
    struct score later; /* nor one of all but the first */
};

/* False if the members from `first` on cannot all be placed. Copies of the first take no node before
 * `first_node`. */
bool team_outlook(const struct team *team, int first, int first_node, struct outlook *outlook);

/* The most copies of a task that could fit, going by capacity alone. */
int copies_that_could_fit(struct stock *stock, int task_index);

/* Backtracks over all members for a placement that beats `best`, if there is one. `floor` bounds them all. */
void team_search(struct team *team, const struct score *floor);

/* Whether, after the `count` choices so far, a node from `first_node` on that comes before `node` would do
 * just as well. */
bool mirrors_earlier_node(const struct stock *stock, const struct choice *choices, int count, int first_node,
                          int node);

/* The CPUs that one count of the task holds at least; heuristically so on uneven cores. */
int cpus_per_count(const berth_machine *machine, const struct task *task);
