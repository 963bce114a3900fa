/* Placing a job on one host gives a placement or an explained refusal. Pure: no I/O, clock or globals. */
#pragma once

#include "solver/compile.h"

/* A flag of place() beside the public ones: searches for a few milliseconds at most. See `cut_short`. */
enum { PLACE_QUICKLY = 1 << 30 };

/*
 * BERTH_OK whenever there is an answer, be it a refusal. A placement has been verified, but not booked, and
 * the answer has no name. `within` may be NULL.
 */
berth_status place(const struct host_usage *usage, const berth_job *job, const berth_mask *within,
                   unsigned flags, berth_answer **answer, berth_error *error);

/* The same for plain tasks. A refusal has no suggestions. */
berth_status place_spec(const struct host_usage *usage, const struct job_spec *spec, berth_answer **answer,
                        berth_error *error);

/* For one of many tries, whose refusal nobody would read: leaves `answer` NULL unless it soon finds a fit. */
berth_status place_if_fits(const struct host_usage *usage, const struct job_spec *spec, berth_answer **answer,
                           berth_error *error);
