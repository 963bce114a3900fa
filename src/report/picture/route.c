/* Dijkstra's search over places on the grid and the axis of travel. Nothing is barred, so there is always a
 * way. */
#include "report/picture/route.h"

#include <limits.h>

#include "util/numbers.h"

enum { FINEST_STEP = 4, MAX_PLACES = 200000, MARGIN = 12, ROOM_BELOW = 120, STUB = 4 };

enum cost { OPEN = 2, INSIDE = 3, ON_ROUTE = 5, IN_NODE = 8, ON_EDGE = 14, TURN = 24, OCCUPIED = 60 };

enum axis { ACROSS, DOWN, AXES };

static int place_of(const struct terrain *terrain, struct point point)
{
    int column = (point.x - terrain->area.x + terrain->step / 2) / terrain->step;
    int row = (point.y - terrain->area.y + terrain->step / 2) / terrain->step;

    return MIN(MAX(row, 0), terrain->rows - 1) * terrain->columns + MIN(MAX(column, 0), terrain->columns - 1);
}

static struct point point_of(const struct terrain *terrain, int place)
{
    return (struct point){terrain->area.x + place % terrain->columns * terrain->step,
                          terrain->area.y + place / terrain->columns * terrain->step};
}

/* Raises the cost within `rect` to at least `cost`, and returns the highest that was there. */
static int raise_cost(const struct terrain *terrain, struct rect rect, uint8_t cost)
{
    int first = place_of(terrain, (struct point){rect.x, rect.y});
    int last = place_of(terrain, (struct point){rect.x + rect.width, rect.y + rect.height});
    int highest = 0;

    for (int row = first / terrain->columns; row <= last / terrain->columns; row++) {
        for (int column = first % terrain->columns; column <= last % terrain->columns; column++) {
            uint8_t *there = &terrain->costs[row * terrain->columns + column];

            highest = MAX(highest, *there);
            *there = MAX(*there, cost);
        }
    }
    return highest;
}

void terrain_occupy(struct terrain *terrain, struct rect rect)
{
    raise_cost(terrain, rect, OCCUPIED);
}

bool terrain_is_open(const struct terrain *terrain, struct rect rect)
{
    return raise_cost(terrain, rect, 0) < OCCUPIED;
}

static void add_box(struct terrain *terrain, const struct box *box)
{
    const struct rect rect = box->rect;
    const struct rect edges[] = {{rect.x, rect.y, rect.width, 0},
                                 {rect.x, rect.y, 0, rect.height},
                                 {rect.x, rect.y + rect.height, rect.width, 0},
                                 {rect.x + rect.width, rect.y, 0, rect.height}};

    if (box->kind >= BOX_POOL) {
        terrain_occupy(terrain, rect);
        return;
    }
    struct rect title = box_title_rect(box);
    title.width = box->detail ? title.width : svg_width(box->title, FONT_PLAIN);
    terrain_occupy(terrain, title);
    raise_cost(terrain, rect, box->kind == BOX_NODE ? IN_NODE : INSIDE);
    for (size_t i = 0; i < LENGTH(edges); i++)
        raise_cost(terrain, rect_grown(edges[i], 2), ON_EDGE);
}

bool terrain_init(struct terrain *terrain, struct arena *arena, const struct box *root)
{
    *terrain = (struct terrain){.arena = arena, .area = rect_grown(root->rect, MARGIN), .step = FINEST_STEP};
    terrain->area.height += ROOM_BELOW;
    while ((int64_t)(terrain->area.width / terrain->step) * (terrain->area.height / terrain->step) >
           MAX_PLACES)
        terrain->step++;
    terrain->columns = terrain->area.width / terrain->step + 1;
    terrain->rows = terrain->area.height / terrain->step + 1;
    terrain->costs = arena_array(arena, uint8_t, terrain->columns * terrain->rows);
    if (!terrain->costs)
        return false;
    raise_cost(terrain, terrain->area, OPEN);
    for (const struct box *box = root; box; box = box_after(box))
        if (box->kind != BOX_FLOW)
            add_box(terrain, box);
    return true;
}

/* A state is a place times AXES, plus an axis. Steps are cheap, so a ring of lists by cost does as a queue.
 */
struct search {
    const struct terrain *terrain;
    int *cost, *before;
    struct queued {
        int state, next;
    } * entries; /* each state is queued at most once from each of its three neighbours */
    int entry_count;
    int ring[OCCUPIED + 1];
};

static void reach(struct search *search, int state, int before, int cost)
{
    int *list = &search->ring[cost % (int)LENGTH(search->ring)];

    if (search->cost[state] && search->cost[state] <= cost)
        return;
    search->cost[state] = cost;
    search->before[state] = before;
    search->entries[++search->entry_count] = (struct queued){state, *list};
    *list = search->entry_count;
}

static void expand(struct search *search, int state)
{
    const struct terrain *terrain = search->terrain;
    int place = state / AXES;
    bool down = state % AXES == DOWN;
    int along = down ? place / terrain->columns : place % terrain->columns;

    reach(search, state ^ 1, state, search->cost[state] + TURN);
    for (int way = -1; way <= 1; way += 2) {
        int next = place + way * (down ? terrain->columns : 1);

        if (along + way >= 0 && along + way < (down ? terrain->rows : terrain->columns))
            reach(search, next * AXES + state % AXES, state, search->cost[state] + terrain->costs[next]);
    }
}

static void explore(struct search *search, int start, int goal)
{
    reach(search, start, NONE, 1);
    for (int cost = 1; !search->cost[goal] || search->cost[goal] > cost; cost++) {
        int *list = &search->ring[cost % (int)LENGTH(search->ring)];

        while (*list) {
            struct queued entry = search->entries[*list];

            *list = entry.next;
            if (search->cost[entry.state] == cost)
                expand(search, entry.state);
        }
    }
}

/* The search runs backward, so that following it gives the corners in order. */
struct route route_find(struct terrain *terrain, struct point from, struct point to)
{
    int states = terrain->columns * terrain->rows * AXES;
    int start = place_of(terrain, (struct point){from.x, from.y + STUB}) * AXES + DOWN;
    int end = place_of(terrain, (struct point){to.x, to.y + 4 * STUB}) * AXES + DOWN;
    CLEANUP(arena_free) struct arena scratch = {0};
    struct route route = {0};
    struct search search = {.terrain = terrain,
                            .cost = arena_array(&scratch, int, states),
                            .before = arena_array(&scratch, int, states),
                            .entries = arena_array(&scratch, struct queued, 3 * states + 2)};

    if (search.cost && search.before && search.entries) {
        int corners = 2;

        explore(&search, end, start);
        for (int state = start; state != end; state = search.before[state])
            corners += search.before[state] == (state ^ 1);
        route.corners = arena_array(terrain->arena, struct point, corners);
    }
    if (route.corners) {
        route.corners[route.count++] = (struct point){point_of(terrain, start / AXES).x, from.y};
        for (int state = start; state != end; state = search.before[state]) {
            struct point point = point_of(terrain, state / AXES);

            if (search.before[state] == (state ^ 1))
                route.corners[route.count++] = point;
            raise_cost(terrain, rect_grown((struct rect){point.x, point.y, 0, 0}, 3), ON_ROUTE);
        }
        route.corners[route.count++] = (struct point){point_of(terrain, end / AXES).x, to.y};
    }
    terrain->arena->failed |= scratch.failed;
    return route;
}
