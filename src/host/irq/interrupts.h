/* Keeping the host's interrupts off some CPUs, and giving those back. */
#pragma once

#include "util/arena.h"
#include "util/idset.h"

/*
 * Makes movable interrupts, and the default for new ones, avoid exactly `cpus`. What earlier calls took
 * beyond that is given back, so the empty set undoes everything. An affinity that someone else has set in
 * between becomes the one to go back to. If `cpus` leaves no online CPU, nothing is moved.
 *
 * An interrupt that fails is an error, but the others are still done. Needs root, unless there is nothing
 * to take or give back.
 */
berth_status interrupts_keep_off(const struct idset *cpus, berth_error *error);

/*
 * The same for callers that may race: `find` adds to an empty set while the lock is held. It may also be
 * called once before that, to see whether there is anything to do.
 */
berth_status interrupts_keep_off_found(void (*find)(struct idset *cpus), berth_error *error);

/*
 * Adds the numbers of the movable interrupts that may run on any of `cpus`; they can be too large for an
 * idset. Needs no root. A failure shows in the arena.
 */
void interrupts_find_on(const struct idset *cpus, struct arena *arena, struct strings *numbers);
