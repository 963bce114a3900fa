/*
 * A plan is where the extender means a pod to go. It is the berth/plan annotation that the pod is bound with.
 */
#pragma once

#include "model/alloc/answer.h"

/* The plan in `text`, if it can be read and was made for the pod of this UID; else NULL. */
berth_answer *plan_read(const berth_machine *machine, const char *text, const char *uid);

/* As berth_state_place(), within what a plan holds. */
berth_status plan_follow(const berth_state *state, const berth_job *job, const berth_answer *plan,
                         bool with_devices, unsigned flags, berth_answer **answer, berth_error *error);

/*
 * Places the pod's own request within its plan on the idle machine, so that a forged plan holds no more than
 * the pod asks for. NULL if the pod does not fit there.
 */
berth_answer *plan_check(const berth_machine *machine, json_t *trimmed, const char *text);

/* The grant as JSON, with only the keys that are needed to book it. NULL on failure. */
json_t *plan_to_json(const struct grant *grant);
