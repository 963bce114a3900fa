/* Slurm's sizes, times and constraints. */
#pragma once

#include "compat/batch/reader.h"

/* A bare number is MiB. A NULL `setting` keeps the default. */
berth_status slurm_read_size(const struct batch_reader *reader, const struct setting *setting,
                             int64_t *bytes);

/* Gives 0 for no limit. */
berth_status slurm_read_time(const struct batch_reader *reader, const struct setting *setting,
                             int64_t *seconds);

/*
 * A constraint is read from left to right, as Slurm does: & and | bind alike. All hosts of a job have to
 * agree on one of the choices within brackets, as in [rack1|rack2]. Gives the number of those, 1 without
 * brackets, and 0 for a constraint that berth cannot follow.
 */
int constraint_choices(const char *constraint);
bool constraint_holds(const char *constraint, int choice, const struct strings *properties);
