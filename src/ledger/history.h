/* Jobs that have ended. */
#pragma once

#include "ledger/ledger.h"

/* Inside a transaction: deletes a grant, and keeps a record of it if it was a job's. `token` may be NULL for
 * any. */
berth_status history_retire(berth_ledger *ledger, const char *name, const char *token, berth_error *error);
