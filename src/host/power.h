/*
 * The wake-up latency and the cpufreq governor of a grant's cores. Each CPU's earlier value is kept in
 * /run/berth until the grant ends. All of this does nothing on a described machine.
 */
#pragma once

#include "model/alloc/grant.h"

/* Sets them, and reads them back. Repeating it is harmless. After a failure the caller restores. */
berth_status power_apply(const struct grant *grant, berth_error *error);
void power_restore(const struct grant *grant);

/* The grant's CPUs on which a setting is not as granted. */
struct idset power_find_changed(const struct grant *grant);
