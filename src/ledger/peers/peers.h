/*
 * Keeps users apart who each have a ledger of their own. Each such ledger publishes a file in /var/tmp for
 * every grant, and for every waiter with a reservation, and counts the other ledgers' files as taken. That
 * folder is root's and sticky, so no user can remove another's file, and it outlasts a reboot as named grants
 * do.
 *
 * There is no lock, since any user could hold one for ever. A ledger publishes a grant first and then reads
 * the folder again. Of two that take the same CPU at once, at least one sees the other's file, and gives way.
 *
 * The files are untrusted input, and one that cannot be read is passed over. A ledger's own files are only a
 * copy, which it brings up to date whenever it is used. All of this does nothing for any other kind of
 * ledger.
 */
#pragma once

#include "ledger/snapshot.h"

#define PEERS_FOLDER "/var/tmp"

enum published { PUBLISHED_GRANT = 'g', PUBLISHED_WAITER = 'w' };

struct peers {
    int folder; /* or -1 */
    int newest; /* the grant published last, kept open so that even a killed keeper wakes other users' waiters
                 */
    char id[17]; /* of this ledger */

    /* Names of files, as of the last reading. */
    struct arena arena;
    struct strings own;
    struct lookup read; /* of other ledgers' files that were whole */
};

#define PEERS_INIT ((struct peers){.folder = -1, .newest = -1})

void peers_free(struct peers *peers);

/* Adds the other ledgers' grants and waiters to a snapshot that has this ledger's. */
berth_status peers_read(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error);

/* Whether the ledger's files, as they were read, are those of its grants. */
bool peers_are_informed(const struct peers *peers, const berth_snapshot *snapshot);

/* Makes `listener` readable when a file is published or withdrawn. False on failure. */
bool peers_listen(const struct peers *peers, int listener);

/* ---- After peers_read(), while the ledger is locked for writing ---- */

/* Makes its files those of its grants. */
berth_status peers_inform(berth_ledger *ledger, berth_snapshot *snapshot, berth_error *error);

/* Publishes a grant that is not in the snapshot yet. If `collided` is set, the caller has to withdraw it. */
berth_status peers_claim(berth_ledger *ledger, berth_snapshot *snapshot, const struct grant *grant,
                         bool *collided, berth_error *error);

/* After each of its tries. `changed` tells whether it had another reservation before. */
berth_status peers_publish_waiter(berth_ledger *ledger, const struct waiter *waiter, bool changed,
                                  berth_error *error);

void peers_withdraw(struct peers *peers, const char *token, enum published what);
