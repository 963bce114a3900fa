/* Picks a task's cores, once it is known how many each core class gives. */
#pragma once

#include "solver/search/choice.h"

/*
 * Takes the cores from the inventory and adds them to `alloc`. With `alone`, no other task counts on
 * particular core classes, so a home of one node may use whichever classes suit it best.
 */
void cores_take(struct inventory *inventory, const struct choice *choice, bool alone,
                struct task_alloc *alloc);
