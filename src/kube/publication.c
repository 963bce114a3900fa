#include "kube/publication.h"

#include <stdlib.h>

#include "base/json.h"
#include "kube/plan.h"

json_t *json_as_string(json_t *json)
{
    char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
    json_t *string = text ? json_string(text) : NULL;

    free(text);
    json_decref(json);
    return string;
}

json_t *publication_make(const berth_machine *machine, const struct snapshot *snapshot)
{
    const struct drains *drains = &snapshot->drains;
    json_t *grants = json_array();

    for (int i = 0; i < snapshot->count; i++)
        json_push(&grants, plan_to_json(snapshot->entries[i].grant));
    json_t *hardware = json_pack("{soso}", "site", config_rules_to_json(machine->config), "machine",
                                 machine_to_description(machine, false));
    json_t *state =
        json_pack("{sos{sososo}}", "grants", grants, "drains", "cpus", json_id_list(&drains->cpus), "nodes",
                  json_id_list(&drains->nodes), "devices", json_strings(&drains->devices));
    return json_pack("{soso}", MACHINE_ANNOTATION, json_as_string(hardware), GRANTS_ANNOTATION,
                     json_as_string(state));
}
