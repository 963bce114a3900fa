/* The schema and its version, and the count of commits by which a ledger knows that it has lost some. */
#pragma once

#include "ledger/store/store.h"

/* Before SQLite sees the files: it would take an emptied database for a new one, and delete the log. */
berth_status format_check_files(const berth_ledger *ledger, berth_error *error);

/* Of a database that was just opened. Leaves `has_schema` false for one that is still to be set up. */
berth_status format_check(berth_ledger *ledger, bool *has_schema, berth_error *error);

/* Inside a transaction: a newer berth may have converted the ledger since it was opened. */
berth_status format_check_version(berth_ledger *ledger, berth_error *error);

berth_status format_write_schema(berth_ledger *ledger, berth_error *error);

/* Inside a durable transaction, and after its commit. */
berth_status format_count_commit(berth_ledger *ledger, berth_error *error);
void format_note_commit(const berth_ledger *ledger);
