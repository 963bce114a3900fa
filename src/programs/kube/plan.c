#include "programs/kube/plan.h"

#include <string.h>

#include "model/alloc/state.h"
#include "programs/kube/dra/dra.h"
#include "programs/kube/pod_object.h"
#include "solver/compile.h"

berth_answer *plan_read(const berth_machine *machine, const char *text, const char *uid)
{
    json_auto_t *json = json_loads(text, 0, NULL);
    CLEANUP(berth_answer_freep) berth_answer *plan = NULL;

    if (!*uid || strcmp(object_string(json, "pod", NULL), uid) != 0 ||
        answer_from_json(machine, json, &plan, NULL) != BERTH_OK || plan->status != BERTH_OK)
        return NULL;
    return TAKE(plan);
}

berth_status plan_follow(const berth_state *state, const berth_job *job, const berth_answer *plan,
                         bool with_devices, unsigned flags, berth_answer **answer, berth_error *error)
{
    CLEANUP(berth_mask_freep) berth_mask *mask = berth_mask_new(job->machine);

    *answer = NULL;
    if (!mask)
        return fail_memory(error);
    berth_mask_limit_to(mask, plan, with_devices);
    return berth_state_place(state, job, mask, flags, answer, error);
}

berth_answer *plan_check(const berth_machine *machine, json_t *trimmed, const char *text)
{
    CLEANUP(berth_answer_freep)
    berth_answer *plan = plan_read(machine, text, object_string(trimmed, "metadata", "uid", NULL));
    CLEANUP(berth_state_freep) berth_state *idle = plan ? berth_state_new(machine) : NULL;
    CLEANUP(request_clear) berth_request request = {0};
    CLEANUP(berth_job_freep) berth_job *job = NULL;
    CLEANUP(berth_answer_freep) berth_answer *answer = NULL;
    struct pod *pod;

    if (!idle || pod_object_request(trimmed, &request, &pod, NULL) != BERTH_OK)
        return NULL;
    /* A plan has no devices that DRA gives. */
    claims_drop_resources(json_object_get(trimmed, "claims"), pod);
    bool fits = berth_job_compile(&request, machine, &job, NULL) == BERTH_OK &&
                plan_follow(idle, job, plan, true, 0, &answer, NULL) == BERTH_OK &&
                berth_answer_status(answer) == BERTH_OK;
    return fits ? TAKE(answer) : NULL;
}

json_t *plan_to_json(const struct grant *grant)
{
    static const char *const omitted[] = {"host",    "optimal",     "containers", "notes",
                                          "caveats", "enforcement", "cgroup"};
    json_t *json = grant_to_json(grant);
    json_t *task;
    size_t index;

    for (size_t i = 0; i < LENGTH(omitted); i++)
        json_object_del(json, omitted[i]);
    json_array_foreach (json_object_get(json, "tasks"), index, task)
        json_object_del(task, "host");
    return json;
}
