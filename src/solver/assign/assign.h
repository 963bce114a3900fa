/* Turns the search's choices into individual cores, pages and devices. */
#pragma once

#include "solver/search/choice.h"

/*
 * Takes the resources of the choices from the inventory, and writes them into `allocs`, one for each choice.
 * Choices that were made together have to be assigned together. False if memory ran out.
 */
bool assign(struct inventory *inventory, const struct choice *choices, int count, struct task_alloc **allocs,
            struct placement *placement);

/* Once all tasks are assigned: holds the rest of each node, socket or host that an exclusive task uses. */
void assign_exclusive(const struct job_spec *spec, struct placement *placement);

/* Adds a note to the placement for each preference that the allocation does not meet. */
void note_unmet_preferences(const struct inventory *inventory, const struct choice *choice,
                            const struct task_alloc *alloc, struct placement *placement);
