/* The grants and drains of a ledger, whether or not berthd keeps it. */
#pragma once

#include "ledger/ledger.h"

/*
 * As snapshot_read(). Through berthd the entries have only their grants, there are no waiters, and the
 * vacancy's machine has berthd's reserves. The caller frees it either way.
 */
berth_status survey_read(berth_ledger *ledger, struct snapshot *snapshot, berth_error *error);

/* The ids that a report has under a key, as "0-3" or as an array. Empty if there are none. */
struct idset ids_in(const json_t *object, const char *key);
