/* Whether a machine is one that a request selects with `host-has` and `partition`. */
#pragma once

#include "model/machine/machine.h"
#include "model/request/job.h"

/*
 * If the filter does not select the machine, the reason is added to `why`. Both `filter` and `why` may be
 * NULL.
 */
bool host_matches(const berth_machine *machine, const struct host_filter *filter, struct strbuf *why);

/* The same for the whole job on this one host. */
bool job_suits_host(const berth_machine *machine, const struct job_spec *spec, struct strbuf *why);
