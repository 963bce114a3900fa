/*
 * The back end that calls berthd, and berthd's side of each call. The socket carries data, never text for
 * people: the client renders it.
 *
 * A connection carries one call: a line of JSON, then a blank from berthd before it acts, then a line of JSON
 * back. So a connection that closes in silence has changed nothing, and may be made again.
 */
#pragma once

#include <sys/un.h>

#include "ledger/ledger.h"

#define USUAL_SOCKET "/run/berth/berthd.sock"

/* Beside the socket. berthd writes to it whenever a waiter should look again. */
#define NOTIFY_SUFFIX ".bell"

/* Jobs and waiters outlive an upgrade of berthd, so the calls that they make keep their form within a
 * version.
 */
enum { PROTOCOL_VERSION = 1, MAX_CALL = 1 << 20 };

struct sockaddr_un rpc_address(const berth_config *config);

/*
 * Sends a call, and gives the reply of one that succeeded. Takes `arguments`, an object; NULL stands for a
 * failure to make it. `unanswered`, unless NULL, is set if berthd is away or went during the call.
 */
berth_status rpc_call(berth_ledger *ledger, const char *call, json_t *arguments, json_t **reply,
                      bool *unanswered, berth_error *error);

/* In berthd: carries out one call on the local ledger, and adds its results to `*reply`. */
berth_status rpc_serve(berth_ledger *ledger, json_t *arguments, json_t **reply, berth_error *error);
