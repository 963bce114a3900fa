/*
 * What a stricter policy allows, a looser one allows too. But a search that proves nothing may do better
 * under the stricter policy, which leaves it less to try. So then the stricter policies are tried as well.
 */
#pragma once

#include "solver/decide.h"

/* After decide(): replaces an unproven result if a stricter policy gives a better one. */
berth_status decide_stricter(const struct host_usage *usage, const struct job_spec *spec, int64_t steps,
                             struct placement *placement, struct search_result *result, berth_error *error);
