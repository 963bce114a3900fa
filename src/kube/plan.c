#include "kube/plan.h"

#include <string.h>

#include "kube/pod_object.h"
#include "place/pod.h"

berth_answer *plan_read(const berth_machine *machine, const char *text, const char *uid)
{
    json_t *json = json_loads(text, 0, NULL);
    berth_answer *plan = NULL;

    if (*uid && strcmp(object_string(json, "pod", NULL), uid) == 0 &&
        answer_from_json(machine, json, &plan, NULL) == BERTH_OK && plan->status != BERTH_OK) {
        berth_answer_free(plan);
        plan = NULL;
    }
    json_decref(json);
    return plan;
}

berth_answer *plan_check(const berth_machine *machine, json_t *trimmed, const char *text)
{
    berth_answer *plan = plan_read(machine, text, object_string(trimmed, "metadata", "uid", NULL));
    berth_answer *grant = NULL;
    berth_request request = {0};
    struct vacancy idle;

    if (plan && vacancy_init(&idle, machine, NULL, &request.arena) &&
        pod_object_request(trimmed, &request, NULL, NULL) == BERTH_OK)
        place_pod(&idle, &request, plan, NULL, POD_KEEPS_DEVICES, &grant, NULL);
    berth_answer_free(plan);
    arena_free(&request.arena);
    if (grant && grant->status == BERTH_OK)
        return grant;
    berth_answer_free(grant);
    return NULL;
}

json_t *plan_to_json(const berth_answer *grant)
{
    static const char *const needless[] = {"host",    "optimal",     "containers", "notes",
                                           "caveats", "enforcement", "cgroup"};
    json_t *json = answer_to_json(grant);
    json_t *task;
    size_t index;

    for (size_t i = 0; i < LENGTH(needless); i++)
        json_object_del(json, needless[i]);
    json_array_foreach (json_object_get(json, "tasks"), index, task)
        json_object_del(task, "host");
    return json;
}
