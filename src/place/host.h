/* Whether a machine is one that a request selects with `host-has` and `partition`. */
#pragma once

#include "machine/machine.h"
#include "request/job.h"

/* A NULL filter selects any. If the machine does not match, `why` (unless NULL) gets the reason. */
bool host_matches(const berth_machine *machine, const struct host_filter *filter, struct text *why);
