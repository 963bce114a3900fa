/*
 * The published files. Each is called berth-grant-LEDGER-TOKEN-KRANDOM, where K is an `enum published`. The
 * random end keeps another user from taking the name first.
 */
#pragma once

#include "ledger/ledger.h"
#include "ledger/notify.h"

enum { PUBLISHED_VERSION = 1, MAX_PUBLISHED_GRANT = 4 << 20, MAX_PUBLISHED_WAITER = 256 << 10 };

struct file_name {
    char ledger[17], token[17];
    enum published what;
};

/* False if it is no name of a published file. */
bool peers_parse_name(const char *name, struct file_name *parts);

/* Opens the folder, if this ledger takes part and the folder exists. */
void peers_open(berth_ledger *ledger);

/* The index of such a file in `own`, or NONE. */
int peers_find_own(const struct peers *peers, const char *token, enum published what);
void peers_remove_own(struct peers *peers, int index);

/*
 * Leaves `descriptor` -1 where the caller has no right to the folder, as in a read-only container. Otherwise
 * the caller closes it.
 */
berth_status peers_write(struct peers *peers, const char *token, enum published what,
                         const struct strbuf *content, int *descriptor, berth_error *error);

/* Adds the grants that have been published since peers_read(), and sets `any` if there are some. */
berth_status peers_read_again(berth_ledger *ledger, berth_snapshot *snapshot, bool *any, berth_error *error);
