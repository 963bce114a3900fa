/* Torque's commands, for the jobs that qsub has handed to Slurm. */
#pragma once

#include "programs/berth/cli.h"

/* Whether qsub would hand a job to Slurm, and the operands are all numbers of jobs. Needs the config. */
bool names_slurm_jobs(const struct invocation *invocation);

/* Turns Torque's 12[3].server into Slurm's 12_3. */
const char *slurm_job_id(struct arena *arena, const char *job_id);

/* Becomes the command, with the operands added. NULL ends it. */
int slurm_act_on_jobs(struct invocation *invocation, const char *const *command);
