/* A node's memory, or its huge pages of one size, as a bar. */
#include <inttypes.h>

#include "report/picture/canvas.h"

enum { BAR_HEIGHT = 14, THINNEST = 3 };

struct bar {
    struct canvas *canvas;
    const struct host_view *view;
    int node, pool;
    struct rect rect;
    int used; /* of its width */
};

const char *pool_name(struct scene *scene, const struct host_view *view, int pool)
{
    return pool == ORDINARY
               ? "memory"
               : scene_printf(scene, "%s pages", size_exact(view->machine->page_size[pool]).text);
}

static const char *amount_of(struct scene *scene, int pool, int64_t pages)
{
    return pool == ORDINARY && pages ? scene_printf(scene, "%s", size_rounded(pages * BASE_PAGE).text)
                                     : scene_printf(scene, "%" PRId64, pages);
}

const char *pool_usage(struct scene *scene, const struct host_view *view, int node, int pool)
{
    int64_t installed = view->machine->nodes[node].installed[pool];
    int64_t free = usage_free_pages(&view->usage, node, pool);

    if (free == installed)
        return scene_printf(scene, "%s free", amount_of(scene, pool, free));
    return scene_printf(scene, "%s of %s free", amount_of(scene, pool, free),
                        amount_of(scene, pool, installed));
}

/* The next stretch of the bar. However little a job has, it shows. */
static struct rect take(struct bar *bar, int64_t pages)
{
    double share = (double)pages / (double)bar->view->machine->nodes[bar->node].installed[bar->pool];
    struct rect rect = bar->rect;

    rect.x += bar->used;
    rect.width = MIN(MAX((int)(MIN(share, 1) * rect.width + 0.5), THINNEST), rect.width - bar->used);
    bar->used += rect.width;
    return rect;
}

static void open_group(const struct bar *bar, int64_t pages, const char *state, const char *whose)
{
    struct scene *scene = bar->canvas->scene;

    svg_group_open(&bar->canvas->svg,
                   scene_printf(scene, "node %d, %s: %s %s%s", bar->view->machine->nodes[bar->node].id,
                                pool_name(scene, bar->view, bar->pool), amount_of(scene, bar->pool, pages),
                                state, whose));
}

static void paint_held(struct bar *bar, const struct drawn_grant *holder, int64_t pages, bool idle,
                       bool remote)
{
    struct strbuf *svg = &bar->canvas->svg;

    if (pages <= 0)
        return;
    struct rect rect = take(bar, pages);
    open_group(bar, pages, idle ? "kept idle for " : remote ? "held remotely by " : "held by ", holder->name);
    paint_colour(bar->canvas, rect, 0, holder, idle);
    if (remote)
        paint_sign(bar->canvas, rect, 0, SIGN_REMOTE);
    else
        svg_rect(svg, rect, 0, holder->planned && !idle ? "planned" : "edge");
    if (rect.width >= svg_width(holder->letters, FONT_SMALL) + 2)
        svg_label_within(svg, rect, idle ? "" : "bold on-colour", holder->letters);
    svg_group_close(svg);
}

static void paint_withheld(struct bar *bar, int64_t pages, enum sign sign, const char *state)
{
    if (pages <= 0)
        return;
    open_group(bar, pages, state, "");
    paint_sign(bar->canvas, take(bar, pages), 0, sign);
    svg_group_close(&bar->canvas->svg);
}

/* Returns whether the holder keeps all the rest of the node's memory from others. */
static bool paint_holder(struct bar *bar, const struct drawn_grant *holder)
{
    const berth_machine *machine = bar->view->machine;
    const struct placement *placement = holder->placement;
    int64_t page_size = machine_huge_page_size(machine, bar->pool);
    int64_t unit = machine->page_size[bar->pool];
    int id = machine->nodes[bar->node].id;
    int64_t pages[2] = {0}; /* local and remote */
    bool holds_rest = false;

    for (int task = 0; task < placement->task_count; task++) {
        const struct task_alloc *alloc = &placement->tasks[task];

        if (!view_has_task(bar->view, holder, task))
            continue;
        int64_t bytes = task_alloc_bytes(alloc, id, page_size);
        if (bytes)
            pages[memory_is_remote(machine, alloc, bar->node)] += divide_up(bytes, unit);
        holds_rest |= placement->whole_host || idset_has(&alloc->exclusive_nodes, id);
    }
    paint_held(bar, holder, pages[0], false, false);
    paint_held(bar, holder, pages[1], false, true);
    if (placement->held_hugepages)
        paint_held(bar, holder, task_alloc_bytes(placement->held_hugepages, id, page_size) / unit, true,
                   false);
    return holds_rest;
}

void paint_pool(struct canvas *canvas, const struct host_view *view, const struct box *box)
{
    struct scene *scene = canvas->scene;
    const struct node *node = &view->machine->nodes[box->index];
    const struct rect area = box->rect;
    struct bar bar = {canvas,
                      view,
                      box->index,
                      box->pool,
                      {area.x, area.y + area.height - BAR_HEIGHT, area.width, BAR_HEIGHT},
                      0};
    int64_t booked = view->usage.nodes[bar.node].booked[bar.pool];
    int64_t rest = node->capacity[bar.pool] - booked;
    int64_t withheld = node->installed[bar.pool] - MAX(node->capacity[bar.pool], booked);
    const struct drawn_grant *exclusive_holder = NULL;

    svg_label(&canvas->svg, (struct point){area.x, area.y + FONT_SMALL - 1}, "small",
              pool_name(scene, view, bar.pool));
    svg_label(&canvas->svg, (struct point){area.x + area.width, area.y + FONT_SMALL - 1}, "small faint end",
              pool_usage(scene, view, bar.node, bar.pool));
    svg_rect(&canvas->svg, bar.rect, 0, "free");
    svg_rect(&canvas->svg, bar.rect, 0, "edge");
    if (node->has_memory)
        paint_withheld(&bar, withheld, SIGN_RESERVED, "reserved");
    for (int i = 0; i < scene->holder_count; i++)
        if (paint_holder(&bar, &scene->holders[i]))
            exclusive_holder = &scene->holders[i];
    if (!node->has_memory)
        paint_withheld(&bar, withheld, SIGN_DISALLOWED, "outside the cpuset");
    else if (exclusive_holder)
        paint_held(&bar, exclusive_holder, rest, true, false);
    else if (idset_has(&view->usage.drains->nodes, node->id))
        paint_withheld(&bar, rest, SIGN_DRAINED, "drained");
}
