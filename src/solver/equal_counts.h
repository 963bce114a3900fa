/* The copies of a task with a range all get the same count. So the counts are chosen before the placement. */
#pragma once

#include "solver/decide.h"

bool spec_has_copies_of_range(const struct job_spec *spec);

/* As decide(), for such a job. */
berth_status decide_equal_counts(const struct host_usage *usage, const struct job_spec *spec,
                                 enum search_mode mode, int64_t steps, struct placement *placement,
                                 struct search_result *result, berth_error *error);
