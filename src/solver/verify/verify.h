/* A second opinion on every grant. It shares no code with the search, and reads only the finished grant. */
#pragma once

#include "model/alloc/usage.h"

/* BERTH_FAILED, naming the rule, if `placement` is not free in `usage` or breaks a hard rule of `spec`. */
berth_status placement_verify(const struct placement *placement, const struct job_spec *spec,
                              const struct host_usage *usage, berth_error *error);
