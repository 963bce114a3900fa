/* Routes lines between the boxes of a host. */
#pragma once

#include "report/picture/box.h"

/* What each step costs, on a grid over the boxes. */
struct cost_grid {
    struct arena *arena;
    struct rect area;
    int step, columns, rows;
    uint8_t *costs;
};

struct route {
    struct point *corners;
    int count;
};

/* False on failure. */
bool grid_init(struct cost_grid *grid, struct arena *arena, const struct box *root);

/* Later routes keep off `rect` where they can. */
void grid_occupy(struct cost_grid *grid, struct rect rect);
bool grid_is_open(const struct cost_grid *grid, struct rect rect);

/* A way that leaves `from` downward and reaches `to` upward. It has no corners on failure. */
struct route route_find(struct cost_grid *grid, struct point from, struct point to);
