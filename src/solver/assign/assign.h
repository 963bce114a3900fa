/* Turns choices into the parts of a grant. */
#pragma once

#include "solver/search/choice.h"

/*
 * Takes what the choices stand for from the stock, and writes it into `allocs`, one for each.
 * Choices made together have to be carried out together. False if memory ran out.
 */
bool assign(struct inventory *inventory, const struct choice *choices, int count, struct task_alloc **allocs,
            struct placement *placement);

/* Once all parts are there: holds the rest of what exclusive tasks touch. */
void assign_exclusive(const struct job_spec *spec, struct placement *placement);

/* Adds a sentence for each preference that the part does not meet. */
void note_unmet_preferences(const struct inventory *inventory, const struct choice *choice,
                            const struct task_alloc *alloc, struct placement *placement);
