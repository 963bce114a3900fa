/* What the SPANK plugin asks of slurmctld. Each call needs root. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the job is running or suspended on this host. True too if the controller does not answer. */
bool controller_has_job(uint32_t job, const char *host);

/* False if the controller does not tell. */
bool controller_count_restarts(uint32_t job, uint32_t *restarts);

/* Sets the job's AdminComment, unless the site has. Its Comment is the user's. "" takes berth's away again.
 */
void controller_set_reason(uint32_t job, const char *reason);

/* Also requeues a job with --no-requeue if `has_not_begun`, which keeps that option. False, with errno, on
 * failure. */
bool controller_requeue(uint32_t job, bool has_not_begun);
