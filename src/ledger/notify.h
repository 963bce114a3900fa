/*
 * Waking the waiters. They watch one file with inotify: the ledger's leases, which every job and every berth
 * process closes as it ends, or else the file that berthd touches beside its socket.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The end of a job that has dropped its lease and lost its keeper is not announced, so waiters also poll. */
enum { RECHECK_MS = 30 * 1000, POLLING_RECHECK_MS = 1000 };

/* A waiter that has not tried for this long is stopped, and would keep room from others for nothing. */
enum { STOPPED_MS = 4 * RECHECK_MS };

/* A descriptor that becomes readable at these inotify events; -1 if the user has no inotify instance left. */
int notify_listen(const char *path, uint32_t events);

/* The start of the names of the only files that count, where a folder is watched. */
#define PUBLISHED_PREFIX "berth-grant-"

/* Reads all that is pending, and returns whether there was anything that counts. `listener` may be -1. */
bool notify_drain(int listener);
