/* Lines that find their way between the boxes of a host. */
#pragma once

#include "report/picture/box.h"

/* What each step costs, on a grid over the boxes. */
struct terrain {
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
bool terrain_init(struct terrain *terrain, struct arena *arena, const struct box *root);

/* Later routes keep off `rect` where they can. */
void terrain_occupy(struct terrain *terrain, struct rect rect);
bool terrain_is_open(const struct terrain *terrain, struct rect rect);

/* A way that leaves `from` downward and reaches `to` upward. It has no corners on failure. */
struct route route_find(struct terrain *terrain, struct point from, struct point to);
