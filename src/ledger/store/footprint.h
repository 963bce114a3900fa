/*
 * A named grant with no time limit, in which nothing runs, matters to other requests only by what it holds.
 * Its row has that in a short form, its footprint, which is many times quicker to read than its answer.
 */
#pragma once

#include "ledger/snapshot.h"
#include "util/lookup.h"

/* Adds nothing if more than CPUs and memory has to be known of the grant. */
void strbuf_add_footprint(struct strbuf *text, const struct grant *grant);

/* One sum for each home, so that a CPU which has moved to another node still shows. */
struct footprint_sums {
    struct arena arena;
    struct lookup by_home;
    struct grant *sums;
    int count;
};

void footprint_sums_free(struct footprint_sums *sums);

/* False, with nothing added, if the footprint is damaged. A failure shows in the arena of `sums`. */
bool footprint_sums_add(struct footprint_sums *sums, const berth_machine *machine, const char *name,
                        const char *token, const char *footprint);
