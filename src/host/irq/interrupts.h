/* Keeping the host's interrupts off some CPUs, and giving those back. */
#pragma once

#include "util/arena.h"
#include "util/idset.h"

/* New interrupts appear, and an irqbalance that restarts forgets its ban, so steering is repeated this often.
 */
enum { STEER_INTERVAL_MS = 5000 };

/*
 * Makes movable interrupts, the default for new ones, and irqbalance avoid exactly the CPUs of the jobs and
 * pods that are isolated now. What earlier calls took beyond that is given back. An affinity that someone
 * else has set in between becomes the one to go back to. If no online CPU would be left, nothing is moved.
 *
 * An interrupt that fails is an error, but the others are still done. Needs root, unless there is nothing
 * to take or give back.
 */
berth_status interrupts_steer(berth_error *error);

/* The same, after recording that `cpus` are those of all isolated pods. */
berth_status interrupts_steer_for_pods(const struct idset *cpus, berth_error *error);

/*
 * Adds the numbers of the movable interrupts that may run on any of `cpus`; they can be too large for an
 * idset. Needs no root. A failure shows in the arena.
 */
void interrupts_find_on(const struct idset *cpus, struct arena *arena, struct strings *numbers);
