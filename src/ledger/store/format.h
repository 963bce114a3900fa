/* The schema and its version, and the count of commits by which a ledger knows that it has lost some. */
#pragma once

#include "ledger/store/store.h"

/* Before SQLite sees the files: it would take an emptied database for a new one, and delete the log. */
berth_status format_check_files(const berth_ledger *ledger, berth_error *error);

/* Of a database that was just opened. Leaves `has_schema` false for one that is still to be set up. */
berth_status format_check(berth_ledger *ledger, bool *has_schema, berth_error *error);

/*
 * Inside a transaction, since another berth may have migrated the ledger: sets `ledger->format`. A reader
 * takes an earlier format as it is, because it may have no right to write.
 */
berth_status format_check_version(berth_ledger *ledger, bool migrate, berth_error *error);

/* SQLite has no checksums, so the rows that say what is taken have their own, by an SQL function. */
berth_status format_define_checksum(berth_ledger *ledger, berth_error *error);
#define GRANT_CHECKSUM "checksum(name, answer, uid, created, request, token, command, boot, parent)"
#define DRAINS_CHECKSUM "checksum(cpus, nodes, devices)"

berth_status format_write_schema(berth_ledger *ledger, berth_error *error);

/* Inside a durable transaction, and after its commit. */
berth_status format_count_commit(berth_ledger *ledger, berth_error *error);
void format_note_commit(const berth_ledger *ledger);
