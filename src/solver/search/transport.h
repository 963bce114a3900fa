/* The transportation problem: meet each row's demand from the columns' supplies, at the least cost. */
#pragma once

#include "solver/search/inventory.h"

#define FORBIDDEN INT64_MAX

struct transport {
    int rows, columns;
    int64_t *demand, *supply; /* used up by solving */
    int64_t *cost, *flow;     /* by row, then column */
};

/* Zeroed, in the inventory's arena. False on failure. */
bool transport_init(struct transport *transport, const struct inventory *inventory, int rows, int columns);

/* False if the demands cannot be met. Among equal costs, earlier columns give first. */
bool transport_solve(struct transport *transport, const struct inventory *inventory);

static inline int64_t *transport_costs(const struct transport *transport, int row)
{
    return &transport->cost[(ptrdiff_t)row * transport->columns];
}

static inline int64_t *transport_flows(const struct transport *transport, int row)
{
    return &transport->flow[(ptrdiff_t)row * transport->columns];
}
