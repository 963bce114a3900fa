#include "programs/kube/publication.h"

#include <stdlib.h>

#include "programs/kube/plan.h"
#include "util/doc/json.h"

json_t *json_as_string(json_t *json)
{
    CLEANUP(freep) char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;

    json_decref(json);
    return text ? json_string(text) : NULL;
}

json_t *publication_state(const berth_snapshot *snapshot, struct agent_health health)
{
    json_t *grants = json_array();

    for (int i = 0; i < snapshot->count; i++)
        json_push(&grants, plan_to_json(&snapshot->grants[i]));
    return json_pack("{sososs*ss*}", "grants", grants, "drains", drains_to_json(snapshot->usage->drains),
                     "agent", health.pod, "unready", health.unready);
}

json_t *publication_make(const berth_machine *machine, json_t *state)
{
    json_t *hardware = json_pack("{soso}", "site", config_rules_to_json(machine->config), "machine",
                                 machine_to_description(machine, false));
    json_auto_t *steered = json_array();

    for (int i = 0; i < machine->resource_count; i++)
        if (machine->resources[i].is_steered)
            json_push(&steered, json_string(machine->resources[i].name));
    if (json_array_size(steered))
        json_put(&hardware, "steered", TAKE(steered));
    return json_pack("{soso}", MACHINE_ANNOTATION, json_as_string(hardware), GRANTS_ANNOTATION,
                     json_as_string(state));
}
