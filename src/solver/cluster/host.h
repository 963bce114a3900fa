/* Whether a machine is one that a request selects with `host-has` and `partition`. */
#pragma once

#include "model/machine/machine.h"
#include "model/request/job.h"

/* If it is not, `why` (unless NULL) gets the reason. A NULL `filter` selects all. */
bool host_matches(const berth_machine *machine, const struct host_filter *filter, struct strbuf *why);

/* The same for the whole job on this one host. */
bool job_suits_host(const berth_machine *machine, const struct job_spec *spec, struct strbuf *why);
