/* The request of a grant that is resized: the one that the ledger has, with some keys changed. */
#pragma once

#include "solver/compile.h"

/* `stored` is a canonical request, and `changes` may be NULL. The job lives in `arena`. */
berth_status changed_request_compile(const char *stored, const berth_request *changes,
                                     const berth_machine *machine, struct arena *arena, const berth_job **job,
                                     berth_error *error);

/* Whether `changes`, which may be NULL, has any of the NULL-terminated `keys`. */
bool changes_any(const berth_request *changes, const char *const *keys);

/* Whether it has a key that bears on the placement. */
bool changes_placement(const berth_request *changes);
