/*
 * berthd keeps nothing in memory that a job or a waiter needs. It is three kinds of process:
 *
 *   the server    accepts connections and reads calls, and never blocks on a client;
 *   a worker      serves one call, with the library, in the caller's name;
 *   the reaper    reclaims jobs that end without telling berthd, enforces time limits, and wakes the waiters.
 */
#pragma once

#include "ledger/ledger.h"

/* Until SIGTERM or SIGINT. */
berth_status server_run(const berth_config *config, int listener, berth_error *error);

/* Answers `line` on the socket `client`. */
void worker_run(const berth_config *config, int client, const struct strbuf *line);

/* Until it is killed. It outlasts a ledger that cannot be used. */
_Noreturn void reaper_run(const berth_config *config);

/* berthd acting for itself. */
struct caller peer_self(void);

/* From the socket's credentials, and nothing that the client says. */
berth_status peer_identify(const berth_config *config, int client, struct caller *caller, berth_error *error);

/* Fails if the config names an admin group that does not exist. */
berth_status peer_admin_group(const berth_config *config, gid_t *group, berth_error *error);

/* Reads /etc/subuid. A user has thousands of those ids, each of which would have caps and connections of its
 * own. */
void subordinate_ids_load(void);
bool is_subordinate_id(uid_t uid);

/*
 * Starts a process that only keeps the systemd scope of this job's cgroup from being removed before berthd
 * has read it. A caller's own process will not do, since it would escape its limits there. Returns 0 on
 * failure.
 */
pid_t scope_holder_start(const char *cgroup);
