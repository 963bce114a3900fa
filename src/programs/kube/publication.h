/* What a host's agent tells the scheduler, as annotations of its Node. */
#pragma once

#include "ledger/ledger.h"

#define MACHINE_ANNOTATION "berth/machine"
#define GRANTS_ANNOTATION "berth/grants"

/* Both may be NULL. */
struct agent_health {
    const char *pod;     /* the UID of the agent's own pod, whose readiness shows that the agent lives */
    const char *unready; /* why the host takes no pod that needs a grant */
};

/* The content of berth/grants. NULL on failure. */
json_t *publication_state(const berth_snapshot *snapshot, struct agent_health health);

/* Takes that, and gives an object of both annotations. NULL on failure. */
json_t *publication_make(const berth_machine *machine, json_t *state);

/* Takes `json`, and gives it as a string of one line. NULL on failure. */
json_t *json_as_string(json_t *json);
