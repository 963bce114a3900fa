/* A line from each remote device or memory to the nearest node with CPUs of its job. */
#include <stdlib.h>

#include "report/picture/canvas.h"
#include "report/picture/route.h"

/* More lines would hide the machine. A remote resource still has its dashed outline and its note. */
enum { MAX_LINKS = 12 };

struct link {
    const struct drawn_grant *holder;
    const struct box *from, *to;
    int distance;
    struct route route;
};

struct links {
    const struct host_view *view;
    const struct box *root;
    struct link item[MAX_LINKS];
    int count;
};

static const struct box *find_box(const struct box *box, enum box_kind kind, int index)
{
    while (box && (box->kind != kind || box->index != index))
        box = box_after(box);
    return box;
}

/*
 * `distances` are from each node, `stride` apart. One line serves for the VFs or devices that lie
 * together.
 */
static void add_link(struct links *links, struct link link, const struct task_alloc *alloc,
                     const int *distances, int stride)
{
    const berth_machine *machine = links->view->machine;
    int nearest = NONE;

    for (int node = 0; node < machine->node_count; node++) {
        int distance = distances[(ptrdiff_t)node * stride];

        if (idset_has(&alloc->home, machine->nodes[node].id) &&
            (nearest == NONE || distance < link.distance)) {
            nearest = node;
            link.distance = distance;
        }
    }
    link.to = find_box(links->root, BOX_NODE, nearest);
    if (!link.from || !link.to || links->count == MAX_LINKS)
        return;
    for (const struct link *known = links->item; known < links->item + links->count; known++)
        if (known->holder == link.holder && known->to == link.to &&
            (known->from == link.from ||
             (link.from->kind == BOX_UNIT && known->from->parent == link.from->parent)))
            return;
    links->item[links->count++] = link;
}

static void add_task(struct links *links, const struct drawn_grant *holder, const struct task_alloc *alloc)
{
    const berth_machine *machine = links->view->machine;

    for (int i = 0; i < alloc->device_count; i++) {
        int device = granted_device_find(machine, &alloc->devices[i]);

        if (device != NONE && links->view->devices[device].remote)
            add_link(links, (struct link){.holder = holder, .from = find_box(links->root, BOX_UNIT, device)},
                     alloc, machine_locality(machine, device)->distance, 1);
    }
    for (int i = 0; i < alloc->mem_count; i++) {
        int node = machine_find_node(machine, alloc->mem[i].node_id);

        if (node != NONE && memory_is_remote(machine, alloc, node))
            add_link(links, (struct link){.holder = holder, .from = find_box(links->root, BOX_NODE, node)},
                     alloc, &machine->distances[node], machine->node_count);
    }
}

/* Where the link meets the lower edge of a box. Links that meet the same edge are spaced evenly. */
static struct point link_end(const struct links *links, const struct link *link, const struct box *box)
{
    int before = 0;
    int all = 0;

    for (const struct link *other = links->item; other < links->item + links->count; other++) {
        all += other->from == box || other->to == box;
        before += other < link && (other->from == box || other->to == box);
    }
    return (struct point){box->rect.x + box->rect.width * (before + 1) / (all + 1),
                          box->rect.y + box->rect.height};
}

static void paint_line(struct canvas *canvas, const struct route *route)
{
    struct point start = route->corners[0];
    struct point end = route->corners[route->count - 1];

    canvas->shown[SIGN_REMOTE] = true;
    strbuf_add(&canvas->svg, "<polyline class='link' points='");
    for (int i = 0; i < route->count; i++)
        strbuf_printf(&canvas->svg, "%s%d,%d", i ? " " : "", route->corners[i].x, route->corners[i].y);
    strbuf_printf(
        &canvas->svg,
        "'/>\n<circle class='tip' cx='%d' cy='%d' r='3'/>\n<path class='tip' d='M%d %dl-5 8h10z'/>\n",
        start.x, start.y, end.x, end.y - 1);
}

/* A label must not hide the dot or the arrowhead of any link. */
static void keep_ends_clear(struct cost_grid *grid, const struct route *route)
{
    const struct point ends[] = {route->corners[0], route->corners[route->count - 1]};

    for (size_t i = 0; i < LENGTH(ends); i++)
        grid_occupy(grid, (struct rect){ends[i].x - 4, ends[i].y, 8, 6});
}

/* Looks along the route for open ground, the nearer to the middle of a long stretch the better. */
static bool find_room(const struct cost_grid *grid, const struct route *route, int width, struct rect *room)
{
    enum { PARTS = 8, CLEARANCE = 12 };
    int best = 0;

    for (const struct point *from = route->corners; from + 1 < route->corners + route->count; from++) {
        struct point along = {from[1].x - from->x, from[1].y - from->y};
        int length = abs(along.x) + abs(along.y);

        for (int part = 1; part < PARTS; part++) {
            struct rect rect = {from->x + along.x * part / PARTS - width / 2,
                                from->y + along.y * part / PARTS - CELL_HEIGHT / 2, width, CELL_HEIGHT};
            int clear = length * MIN(part, PARTS - part) / PARTS - (along.x ? width : CELL_HEIGHT) / 2;

            if (clear > MAX(best, CLEARANCE / 2) && rect.x > 0 && grid_is_open(grid, rect_grown(rect, -2))) {
                best = clear;
                *room = rect;
            }
        }
    }
    return best > 0;
}

/* With no room for even the short label, the legend still gives the distance. */
static void paint_label(struct canvas *canvas, struct cost_grid *grid, const struct link *link)
{
    const char *const labels[] = {
        scene_printf(canvas->scene, "%s: remote, distance %d", link->holder->letters, link->distance),
        scene_printf(canvas->scene, "%s: %d", link->holder->letters, link->distance),
    };
    struct rect room;

    for (size_t i = 0; i < LENGTH(labels); i++) {
        if (!find_room(grid, &link->route, svg_width(labels[i], FONT_SMALL) + 8, &room))
            continue;
        grid_occupy(grid, rect_grown(room, 2));
        paint_colour(canvas, room, CELL_HEIGHT / 2, link->holder, false);
        svg_label_within(&canvas->svg, room, "on-colour", labels[i]);
        return;
    }
}

/* A plan is what the reader has asked about, so then only its links are drawn. */
static void find_links(const struct scene *scene, struct links *links)
{
    bool has_plan = scene->holder_count && scene->holders[scene->holder_count - 1].planned;

    for (int i = has_plan ? scene->holder_count - 1 : 0; i < scene->holder_count; i++)
        for (int task = 0; task < scene->holders[i].placement->task_count && links->count < MAX_LINKS; task++)
            if (view_has_task(links->view, &scene->holders[i], task))
                add_task(links, &scene->holders[i], &scene->holders[i].placement->tasks[task]);
}

int paint_links(struct canvas *canvas, const struct host_view *view, const struct box *root)
{
    struct links links = {.view = view, .root = root};
    struct cost_grid grid;
    int lowest = 0;

    if (!view->folded)
        find_links(canvas->scene, &links);
    if (!links.count || !grid_init(&grid, &canvas->scene->arena, root))
        return 0;
    for (struct link *link = links.item; link < links.item + links.count; link++) {
        link->route = route_find(&grid, link_end(&links, link, link->from), link_end(&links, link, link->to));
        if (!link->route.count)
            return 0;
        paint_line(canvas, &link->route);
        for (int i = 0; i < link->route.count; i++)
            lowest = MAX(lowest, link->route.corners[i].y + CELL_HEIGHT / 2);
    }
    for (int i = 0; i < links.count; i++)
        keep_ends_clear(&grid, &links.item[i].route);
    for (int i = 0; i < links.count; i++)
        paint_label(canvas, &grid, &links.item[i]);
    return lowest;
}
