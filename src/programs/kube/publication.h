/* What a host's agent tells the scheduler, as annotations of its Node. */
#pragma once

#include "ledger/ledger.h"

#define MACHINE_ANNOTATION "berth/machine"
#define GRANTS_ANNOTATION "berth/grants"

/* An object of both annotations. NULL on failure. */
json_t *publication_make(const berth_machine *machine, const berth_snapshot *snapshot);

/* Takes `json`, and gives it as a string of one line. NULL on failure. */
json_t *json_as_string(json_t *json);
