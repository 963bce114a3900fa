/* A second opinion on every grant. It shares no code with the search, and reads only the finished grant. */
#pragma once

#include "model/alloc/vacancy.h"

/* BERTH_FAILED, naming the rule, if `placement` is not free in `vacancy` or breaks a hard rule of `job`. */
berth_status placement_verify(const struct placement *placement, const struct job *job,
                              const struct vacancy *vacancy, berth_error *error);
