/* Counts what each part of the machine has against what a task needs, in words. */
#pragma once

#include "solver/search/scope.h"

struct inquiry {
    struct stock *stock;
    struct goal goal;
    bool now; /* whether the numbers are of what is free, rather than of what there is */
    struct strbuf *text;
    const char *resource; /* that was found short */
};

/* Each adds a reason and returns true, if its rule fails. */
bool explain_totals(struct inquiry *inquiry);
bool explain_shape(struct inquiry *inquiry);
bool explain_levels(struct inquiry *inquiry);

/* "cpu=restricted, vf=restricted": those with this policy, or all hard ones if it is NONE. */
void add_hard_policies(const struct inquiry *inquiry, int policy);

/* "node 0 has 4 cores and 2Gi of memory; nodes 1-3 have ..." */
void add_node_inventory(const struct inquiry *inquiry);
