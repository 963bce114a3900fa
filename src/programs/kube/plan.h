/* Where the scheduler means a pod to go, as the annotation that it binds the pod with. */
#pragma once

#include "model/alloc/answer.h"

/* The plan in `text`, if it can be read and was made for the pod of this UID; else NULL. */
berth_answer *plan_read(const berth_machine *machine, const char *text, const char *uid);

/* As berth_state_place(), within what a plan holds. */
berth_status plan_follow(const berth_state *state, const berth_job *job, const berth_answer *plan,
                         bool with_devices, unsigned flags, berth_answer **answer, berth_error *error);

/* What the pod's own request takes within its plan, and no more, whoever wrote that. NULL if it does not fit
 * there. */
berth_answer *plan_check(const berth_machine *machine, json_t *trimmed, const char *text);

/* Only what booking it needs. NULL on failure. */
json_t *plan_to_json(const struct grant *grant);
