/* Writes reasons that compare what a task needs with what each node, socket or other domain has. */
#pragma once

#include "solver/search/scope.h"

struct reason_ctx {
    struct inventory *inventory;
    struct sized_task sized;
    bool now; /* whether the numbers are of what is free, rather than of what there is */
    struct strbuf *text;
    const char *resource; /* the resource that was found short */
};

/* Each of these checks one kind of rule. If the rule fails, it adds the reason and returns true. */
bool explain_totals(struct reason_ctx *ctx);
bool explain_shape(struct reason_ctx *ctx);
bool explain_levels(struct reason_ctx *ctx);

/* Adds "cpu=restricted, vf=restricted": the keys with this policy, or with any hard one if that is NONE. */
void add_hard_policies(const struct reason_ctx *ctx, int policy);

/* Adds "node 0 has 4 cores and 2Gi of memory; nodes 1-3 have ...". */
void add_node_amounts(const struct reason_ctx *ctx);
