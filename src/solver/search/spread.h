/*
 * The key `spread-tasks`. A domain is an L3, a node or a socket, and its load is the number of the job's
 * tasks that have CPUs there. The score counts the pairs of tasks that share a domain. That is least when the
 * tasks are dealt evenly over as many domains as possible.
 */
#pragma once

#include "solver/search/multi_task.h"

/* The length of the inventory's `loads`. */
int spread_domain_count(const berth_machine *machine, enum domain_level level);

/*
 * Adds a choice to the loads if `sign` is 1, and takes it out if it is -1. Returns the pairs that adding it
 * makes.
 */
int64_t spread_count(struct inventory *inventory, const struct choice *choice, int sign);

/* A lower bound on the pairs that the instances from `first` up to `end` add. */
int64_t spread_bound(const struct multi_task *multi, int first, int end);

/* As single_task_search() and then single_task_choose(), in the least loaded domains that hold the task. */
bool spread_choose(struct inventory *inventory, struct single_task_query query,
                   struct single_task_result *best, struct arena *arena, struct choice *choice);
