/* Why a job was refused, and what would fit instead. */
#pragma once

#include "solver/place.h"

/*
 * Sets the reason and the resource that is short. `usage` is the present usage if `now`, and else the empty
 * one.
 */
berth_status explain_refusal(const struct host_usage *usage, const struct job_spec *spec, bool now,
                             struct refusal *refusal, berth_error *error);

/*
 * Tries small changes to the job's request, and lists those that fit now. The changes derive from `refused`.
 */
berth_status explain_alternatives(const struct host_usage *usage, const berth_job *job,
                                  const struct job_spec *refused, struct refusal *refusal,
                                  berth_error *error);
