/* What each node can do for one item, by all the rules that the search for one task knows. */
#pragma once

#include "solver/count/model.h"

/* What holds for any wide home of a task. */
struct wide_limits {
    int min_width, max_width; /* 0 if it has none */
    struct score cost;        /* without the steps that depend on the width */
};

/* Whether the task is better off with these devices local, but can do without. */
bool prefers_local(const struct task *task, const struct device_req *req);

/* For a narrow task, or for loose units, which also set `wide`. `offers` is by node, and starts out zeroed.
 */
void offers_collect(struct inventory *inventory, struct sized_task *sized, const struct item *item,
                    struct offer *offers, struct wide_limits *wide);
