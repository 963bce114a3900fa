/* The ledger's folder, and who may use the files in it. */
#pragma once

#include <limits.h>

#include "ledger/store/store.h"

#define DATABASE_FILE "ledger.db"
#define LOG_FILE DATABASE_FILE "-wal"
#define COUNT_FILE DATABASE_FILE "-count"
#define LEASES_FILE "leases"

struct ledger_path {
    char text[PATH_MAX + 64];
};

struct ledger_path ledger_path(const berth_ledger *ledger, const char *file);

/* -1 if the file is not there. */
int64_t files_size(const berth_ledger *ledger, const char *file);

/* Makes the ledger's folder absolute, and opens it. `descriptor` is -1 if there is none, and no `create`. */
berth_status files_open_folder(berth_ledger *ledger, bool create, int *descriptor, berth_error *error);

/* An empty one, unless it exists. */
berth_status files_make(const berth_ledger *ledger, const char *file, berth_error *error);

/* For every opening: the folder's mode may have changed, or SQLite have made its log anew. */
berth_status files_share(const berth_ledger *ledger, berth_error *error);

/* Whether all are there, and the caller may write to them. */
bool files_are_complete(const berth_ledger *ledger);
