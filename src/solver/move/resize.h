/* Places a resident anew, keeping all that it can of its placement. */
#pragma once

#include "solver/move/resident.h"

/*
 * As place_spec(). `others` is as for resident_usage(). Nothing is refused for the sake of what could be
 * kept: the job may get other CPUs and nodes altogether. It changes the resident, whose parts live in
 * `arena`.
 */
berth_status resize_place(struct resident *resident, const struct host_usage *others, struct arena *arena,
                          berth_answer **answer, berth_error *error);

/* The usage in which only a placement's own CPUs are free, and `with_memory` only its own memory. */
bool usage_within(const struct host_usage *usage, const struct placement *placement, bool with_memory,
                  struct host_usage *within, struct arena *arena);
