/* What a job's hard rules demand of a scheduler that chooses its cores. */
#pragma once

#include "model/alloc/mask.h"
#include "model/request/request.h"

/* Whether Slurm could choose cores on which the job cannot be placed. */
bool job_needs_shaping(const struct job_spec *spec);

/* Whether its rules say on which sockets its cores lie. */
bool job_needs_sockets(const struct job_spec *spec);

/* Whether it needs no more than aligned memory, and so may lie on any hosts and cores. */
bool job_may_scatter(const struct job_spec *spec);

/* Whether it names the very cores or their kind, or shares its host with no one. */
bool job_needs_whole_host(const struct job_spec *spec);

bool job_has_hard_memory(const struct job_spec *spec);

/* `or_near` also counts a device that the task is only to be near, and does not take. */
bool task_needs_local_devices(const struct task *task, bool or_near);

/* Leaves the mask only the pages that its cores stand for: an equal share of their node's, from this pool on.
 */
void mask_limit_to_share(berth_mask *mask, int first_pool);
