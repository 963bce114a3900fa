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

json_t *publication_make(const berth_machine *machine, const berth_snapshot *snapshot,
                         struct agent_health health)
{
    json_t *grants = json_array();

    for (int i = 0; i < snapshot->count; i++)
        json_push(&grants, plan_to_json(&snapshot->grants[i]));
    json_t *hardware = json_pack("{soso}", "site", config_rules_to_json(machine->config), "machine",
                                 machine_to_description(machine, false));
    json_t *state =
        json_pack("{sososs*ss*}", "grants", grants, "drains", drains_to_json(snapshot->usage->drains),
                  "agent", health.pod, "unready", health.unready);
    return json_pack("{soso}", MACHINE_ANNOTATION, json_as_string(hardware), GRANTS_ANNOTATION,
                     json_as_string(state));
}
