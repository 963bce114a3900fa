/* Which cores a task gets, once it is known how many each bin gives. */
#pragma once

#include "solver/search/choice.h"

/*
 * Takes the cores from the stock and adds them to the part. With `alone`, no other task is counting
 * on particular bins, so a home of one node may draw on whichever suit it best.
 */
void cores_take(struct inventory *inventory, const struct choice *choice, bool alone,
                struct task_alloc *alloc);
