/* Counts what each part of the machine has against what a task needs, in words. */
#pragma once

#include "solver/search/scope.h"

struct reason_ctx {
    struct inventory *inventory;
    struct sized_task sized;
    bool now; /* whether the numbers are of what is free, rather than of what there is */
    struct strbuf *text;
    const char *resource; /* that was found short */
};

/* Each adds a reason and returns true, if its rule fails. */
bool explain_totals(struct reason_ctx *ctx);
bool explain_shape(struct reason_ctx *ctx);
bool explain_levels(struct reason_ctx *ctx);

/* "cpu=restricted, vf=restricted": those with this policy, or all hard ones if it is NONE. */
void add_hard_policies(const struct reason_ctx *ctx, int policy);

/* "node 0 has 4 cores and 2Gi of memory; nodes 1-3 have ..." */
void add_node_amounts(const struct reason_ctx *ctx);
