/*
 * Checks each finished placement against the hard rules and against what is free. It shares no logic with the
 * search, so a bug there shows as an error and not as a bad grant.
 */
#pragma once

#include "model/alloc/usage.h"

/* BERTH_FAILED, naming the rule, if `placement` is not free in `usage` or breaks a hard rule of `spec`. */
berth_status placement_verify(const struct placement *placement, const struct job_spec *spec,
                              const struct host_usage *usage, berth_error *error);
