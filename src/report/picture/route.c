/*
 * Dijkstra's search over places on the grid and the axis of travel. Nothing is barred, so there is
 * always a way.
 */
#include "report/picture/route.h"

#include <limits.h>

#include "util/numbers.h"

enum { FINEST_STEP = 4, MAX_PLACES = 200000, MARGIN = 12, ROOM_BELOW = 120, STUB = 4 };

enum cost { OPEN = 2, INSIDE = 3, ON_ROUTE = 5, IN_NODE = 8, ON_EDGE = 14, TURN = 24, OCCUPIED = 60 };

enum axis { ACROSS, DOWN, AXES };

static int place_of(const struct cost_grid *grid, struct point point)
{
    int column = (point.x - grid->area.x + grid->step / 2) / grid->step;
    int row = (point.y - grid->area.y + grid->step / 2) / grid->step;

    return MIN(MAX(row, 0), grid->rows - 1) * grid->columns + MIN(MAX(column, 0), grid->columns - 1);
}

static struct point point_of(const struct cost_grid *grid, int place)
{
    return (struct point){grid->area.x + place % grid->columns * grid->step,
                          grid->area.y + place / grid->columns * grid->step};
}

/* Raises the cost within `rect` to at least `cost`, and returns the highest that was there. */
static int raise_cost(const struct cost_grid *grid, struct rect rect, uint8_t cost)
{
    int first = place_of(grid, (struct point){rect.x, rect.y});
    int last = place_of(grid, (struct point){rect.x + rect.width, rect.y + rect.height});
    int highest = 0;

    for (int row = first / grid->columns; row <= last / grid->columns; row++) {
        for (int column = first % grid->columns; column <= last % grid->columns; column++) {
            uint8_t *there = &grid->costs[row * grid->columns + column];

            highest = MAX(highest, *there);
            *there = MAX(*there, cost);
        }
    }
    return highest;
}

void grid_occupy(struct cost_grid *grid, struct rect rect)
{
    raise_cost(grid, rect, OCCUPIED);
}

bool grid_is_open(const struct cost_grid *grid, struct rect rect)
{
    return raise_cost(grid, rect, 0) < OCCUPIED;
}

static void add_box(struct cost_grid *grid, const struct box *box)
{
    const struct rect rect = box->rect;
    const struct rect edges[] = {{rect.x, rect.y, rect.width, 0},
                                 {rect.x, rect.y, 0, rect.height},
                                 {rect.x, rect.y + rect.height, rect.width, 0},
                                 {rect.x + rect.width, rect.y, 0, rect.height}};

    if (box->kind >= BOX_POOL) {
        grid_occupy(grid, rect);
        return;
    }
    struct rect title = box_title_rect(box);
    if (!box->detail)
        title.width = svg_width(box->title, FONT_PLAIN);
    grid_occupy(grid, title);
    raise_cost(grid, rect, box->kind == BOX_NODE ? IN_NODE : INSIDE);
    for (size_t i = 0; i < LENGTH(edges); i++)
        raise_cost(grid, rect_grown(edges[i], 2), ON_EDGE);
}

bool grid_init(struct cost_grid *grid, struct arena *arena, const struct box *root)
{
    *grid = (struct cost_grid){.arena = arena, .area = rect_grown(root->rect, MARGIN), .step = FINEST_STEP};
    grid->area.height += ROOM_BELOW;
    while ((int64_t)(grid->area.width / grid->step) * (grid->area.height / grid->step) > MAX_PLACES)
        grid->step++;
    grid->columns = grid->area.width / grid->step + 1;
    grid->rows = grid->area.height / grid->step + 1;
    grid->costs = arena_array(arena, uint8_t, grid->columns * grid->rows);
    if (!grid->costs)
        return false;
    raise_cost(grid, grid->area, OPEN);
    for (const struct box *box = root; box; box = box_after(box))
        if (box->kind != BOX_FLOW)
            add_box(grid, box);
    return true;
}

/*
 * A state is a place times AXES, plus an axis. No step costs more than OCCUPIED, so a ring with one list for
 * each cost serves as the priority queue.
 */
struct search {
    const struct cost_grid *grid;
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
    const struct cost_grid *grid = search->grid;
    int place = state / AXES;
    bool down = state % AXES == DOWN;
    int along = down ? place / grid->columns : place % grid->columns;

    reach(search, state ^ 1, state, search->cost[state] + TURN);
    for (int way = -1; way <= 1; way += 2) {
        int next = place + way * (down ? grid->columns : 1);

        if (along + way >= 0 && along + way < (down ? grid->rows : grid->columns))
            reach(search, next * AXES + state % AXES, state, search->cost[state] + grid->costs[next]);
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
struct route route_find(struct cost_grid *grid, struct point from, struct point to)
{
    int states = grid->columns * grid->rows * AXES;
    int start = place_of(grid, (struct point){from.x, from.y + STUB}) * AXES + DOWN;
    int end = place_of(grid, (struct point){to.x, to.y + 4 * STUB}) * AXES + DOWN;
    CLEANUP(arena_free) struct arena scratch = {0};
    struct route route = {0};
    struct search search = {.grid = grid,
                            .cost = arena_array(&scratch, int, states),
                            .before = arena_array(&scratch, int, states),
                            .entries = arena_array(&scratch, struct queued, 3 * states + 2)};

    if (search.cost && search.before && search.entries) {
        int corners = 2;

        explore(&search, end, start);
        for (int state = start; state != end; state = search.before[state])
            corners += search.before[state] == (state ^ 1);
        route.corners = arena_array(grid->arena, struct point, corners);
    }
    if (route.corners) {
        route.corners[route.count++] = (struct point){point_of(grid, start / AXES).x, from.y};
        for (int state = start; state != end; state = search.before[state]) {
            struct point point = point_of(grid, state / AXES);

            if (search.before[state] == (state ^ 1))
                route.corners[route.count++] = point;
            raise_cost(grid, rect_grown((struct rect){point.x, point.y, 0, 0}, 3), ON_ROUTE);
        }
        route.corners[route.count++] = (struct point){point_of(grid, end / AXES).x, to.y};
    }
    grid->arena->failed |= scratch.failed;
    return route;
}
