/* Turns choices into the parts of a grant. */
#pragma once

#include "solver/search/choice.h"

/*
 * Takes what the choices stand for from the stock, and writes it into `parts`, one for each.
 * Choices made together have to be carried out together. False if memory ran out.
 */
bool realize(struct stock *stock, const struct choice *choices, int count, struct task_alloc **parts,
             struct placement *placement);

/* Once all parts are there: holds the rest of what exclusive tasks touch. */
void realize_exclusive(const struct job_spec *job, struct placement *placement);

/* Adds a sentence for each preference that the part does not meet. */
void note_shortfalls(const struct stock *stock, const struct choice *choice, const struct task_alloc *part,
                     struct placement *placement);
