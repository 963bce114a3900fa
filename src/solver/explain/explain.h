/* Why a job was refused, and what would fit instead. */
#pragma once

#include "solver/place.h"

/* Sets the reason and the resource, from the usage that the job does not fit: `now`, or the empty one. */
berth_status explain_refusal(const struct host_usage *usage, const struct job_spec *spec, bool now,
                             struct refusal *refusal, berth_error *error);

/* Tries small changes to the job's request, and lists those that fit now. `refused` says what to try. */
berth_status explain_alternatives(const struct host_usage *usage, const berth_job *job,
                                  const struct job_spec *refused, struct refusal *refusal,
                                  berth_error *error);
