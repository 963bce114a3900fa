/* PodDisruptionBudgets. They are read when a preemption needs them, which is seldom. */
#include <string.h>

#include "programs/common/log.h"
#include "programs/kube/extender/preemption.h"

json_t *budgets_fetch(struct scheduler *scheduler)
{
    enum { FETCH_MS = 5000 };
    const struct api_call call = {API_GET, "/apis/policy/v1/poddisruptionbudgets", NULL, FETCH_MS};
    json_auto_t *list = NULL;
    berth_error error;

    if (!api_succeeded(api_send(scheduler->api, call, &list, &error)))
        log_line("cannot read the disruption budgets, and so preempts nothing: %s", error.message);
    return json_incref(json_object_get(list, "items"));
}

static bool meets(const json_t *expression, const json_t *labels)
{
    const char *relation = object_string(expression, "operator", NULL);
    const json_t *label = json_object_get(labels, object_string(expression, "key", NULL));
    bool is_listed = false;
    const json_t *value;
    size_t index;

    json_array_foreach (json_object_get(expression, "values"), index, value)
        is_listed |= json_equal(value, label);
    if (strcmp(relation, "In") == 0 || strcmp(relation, "NotIn") == 0)
        return is_listed == (*relation == 'I');
    return (label != NULL) == (strcmp(relation, "Exists") == 0);
}

/* An empty selector selects all pods, and a missing one selects none. */
static bool selects(const json_t *selector, const json_t *labels)
{
    json_t *wanted = json_object_get(selector, "matchLabels");
    const json_t *value;
    const char *key;
    size_t index;

    json_object_foreach (wanted, key, value)
        if (!json_equal(value, json_object_get(labels, key)))
            return false;
    json_array_foreach (json_object_get(selector, "matchExpressions"), index, value)
        if (!meets(value, labels))
            return false;
    return json_is_object(selector);
}

int budget_of(const json_t *budgets, const struct bound_pod *pod)
{
    json_auto_t *labels = pod->labels ? json_loads(pod->labels, 0, NULL) : NULL;
    int found = NO_BUDGET;
    const json_t *budget;
    size_t index;

    json_array_foreach (budgets, index, budget)
        if (strcmp(object_string(budget, "metadata", "namespace", NULL), pod->space) == 0 &&
            selects(json_object_get(json_object_get(budget, "spec"), "selector"), labels))
            found = found == NO_BUDGET ? (int)index : SEVERAL_BUDGETS;
    return found;
}

int budget_allows(const json_t *budgets, int index)
{
    const json_t *status = json_object_get(json_array_get(budgets, (size_t)index), "status");

    return (int)json_integer_value(json_object_get(status, "disruptionsAllowed"));
}
