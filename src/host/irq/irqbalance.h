/*
 * Tells a running irqbalance which CPUs to leave out, through its socket. It forgets that when it restarts,
 * so nothing outlasts a reboot, and the caller has to repeat it.
 */
#pragma once

#include "util/idset.h"

/* Bans `cpus` beside those that it had banned by itself. The empty set undoes everything. */
void irqbalance_ban(const struct idset *cpus);

/* Whether there is a ban to undo. */
bool irqbalance_has_ban(void);
