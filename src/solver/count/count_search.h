/*
 * The search over counts. It decides how many tasks of each kind go on each node, rather than where each task
 * goes, so its work hardly grows with the number of tasks.
 */
#pragma once

#include "solver/search/multi_task.h"

/* May improve the best placement of `multi`, and raise `bound`. False if it proves that there is none. */
bool count_search(struct multi_task *multi, struct score *bound);
