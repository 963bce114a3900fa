/* Boxes, cores and devices. Each state has a letter, a symbol or an outline, so that none rests on colour. */
#include <stdio.h>

#include "report/picture/canvas.h"

enum { BADGE_RADIUS = 8, MAX_BADGES = 3 };

/* A CPU or a device. */
struct cell {
    const char *label, *name;
    struct occupancy occupancy;
    enum sign sign; /* free, reserved, drained or barred */
};

static const struct {
    const char *classes, *symbol, *word;
} signs[SIGNS] = {
    [SIGN_FREE] = {"free", "", "free"},           [SIGN_RESERVED] = {"reserved", "#", "reserved"},
    [SIGN_DRAINED] = {"drained", "!", "drained"}, [SIGN_DISALLOWED] = {"barred", "-", "outside the cpuset"},
    [SIGN_REMOTE] = {"remote", "", ""},           [SIGN_FAULT] = {"fault", "", ""},
};

void paint_sign(struct canvas *canvas, struct rect rect, int radius, enum sign sign)
{
    canvas->shown[sign] = true;
    svg_rect(&canvas->svg, rect, radius, signs[sign].classes);
}

void paint_colour(struct canvas *canvas, struct rect rect, int radius, const struct drawn_grant *holder,
                  bool idle)
{
    char classes[32];

    canvas->shown[SIGN_IDLE] |= idle;
    snprintf(classes, sizeof classes, "c%d%s", holder->colour, idle ? " idle" : "");
    svg_rect(&canvas->svg, rect, radius, classes);
}

void paint_badge(struct canvas *canvas, struct point middle, int finding)
{
    struct rect disc = rect_grown((struct rect){middle.x, middle.y, 0, 0}, BADGE_RADIUS);

    svg_rect(&canvas->svg, disc, BADGE_RADIUS, canvas->scene->findings[finding].verdict);
    svg_label_within(&canvas->svg, disc, "bold on-verdict", number_text(finding + 1).text);
}

static const char *tip_of(struct scene *scene, const struct cell *cell)
{
    const struct drawn_grant *holder = cell->occupancy.holder;
    struct strbuf tip = {0};

    strbuf_printf(&tip, "%s: ", cell->name);
    if (holder)
        strbuf_printf(&tip, "%s %s", cell->occupancy.idle ? "kept idle for" : "held by", holder->name);
    if (holder && holder->placement->has_tasks && !cell->occupancy.idle)
        strbuf_printf(&tip, ", task %d", cell->occupancy.task);
    if (cell->occupancy.remote)
        strbuf_add(&tip, ", remote");
    if (!holder || cell->sign != SIGN_FREE)
        strbuf_printf(&tip, "%s%s", holder ? ", " : "", signs[cell->sign].word);
    return arena_take(&scene->arena, &tip);
}

/* An idle holding has its letters in plain type, where one in use has them bold. */
static void paint_cell(struct canvas *canvas, struct rect rect, int radius, const struct cell *cell)
{
    const struct drawn_grant *holder = cell->occupancy.holder;
    const char *mark = holder ? holder->letters : signs[cell->sign].symbol;
    bool solid = holder && !cell->occupancy.idle;
    int baseline = rect_middle(rect).y + 3;

    svg_group_open(&canvas->svg, tip_of(canvas->scene, cell));
    if (holder)
        paint_colour(canvas, rect, radius, holder, cell->occupancy.idle);
    if (cell->sign != SIGN_FREE)
        paint_sign(canvas, rect, radius, cell->sign);
    canvas->shown[SIGN_FREE] |= !*mark;
    svg_rect(&canvas->svg, rect, radius, "seam");
    if (*mark) {
        svg_label(&canvas->svg, (struct point){rect.x + 3, baseline}, solid ? "small on-colour" : "small",
                  cell->label);
        svg_label(&canvas->svg, (struct point){rect.x + rect.width - 3, baseline},
                  solid ? "small end bold on-colour" : "small end", mark);
    } else {
        svg_label_within(&canvas->svg, rect, "faint", cell->label);
    }
    svg_group_close(&canvas->svg);
}

static bool is_planned(const struct occupancy *occupancy)
{
    return occupancy->holder && occupancy->holder->planned && !occupancy->idle;
}

static bool is_at_fault(const struct scene *scene, const struct core *core)
{
    for (int i = 0; i < scene->finding_count; i++)
        if (core_overlaps(core, &scene->findings[i].cpus))
            return true;
    return false;
}

static enum sign sign_of_cpu(const struct host_view *view, int cpu)
{
    if (!idset_has(&view->machine->allowed_cpus, cpu) && !view->cpus[cpu].holder)
        return SIGN_DISALLOWED;
    if (idset_has(&view->machine->reserved_cpus, cpu))
        return SIGN_RESERVED;
    return idset_has(&view->usage.drains->cpus, cpu) ? SIGN_DRAINED : SIGN_FREE;
}

static void paint_core(struct canvas *canvas, const struct host_view *view, const struct box *box)
{
    const struct core *core = &view->machine->cores[box->index];
    bool small = core->kind == CORE_EFFICIENCY;
    int radius = small ? EFFICIENCY_RADIUS : 0;
    bool planned = false;

    canvas->shown[SIGN_EFFICIENCY] |= small;
    svg_rect(&canvas->svg, box->rect, radius, "free");
    for (int i = 0; i < core->cpu_count; i++) {
        int cpu = core->cpus[i];
        const struct cell cell = {scene_printf(canvas->scene, "%d", cpu),
                                  scene_printf(canvas->scene, "CPU %d", cpu), view->cpus[cpu],
                                  sign_of_cpu(view, cpu)};

        planned |= is_planned(&cell.occupancy);
        paint_cell(canvas,
                   (struct rect){box->rect.x, box->rect.y + i * CELL_HEIGHT, box->rect.width, CELL_HEIGHT},
                   radius, &cell);
    }
    svg_rect(&canvas->svg, box->rect, radius, planned ? "planned" : "edge");
    if (is_at_fault(canvas->scene, core))
        paint_sign(canvas, box->rect, radius, SIGN_FAULT);
}

static void paint_unit(struct canvas *canvas, const struct host_view *view, const struct box *box)
{
    enum { RADIUS = 3 };
    const struct device *device = &view->machine->devices[box->index];
    bool has_address = device->pci && strcmp(device->pci, device->name) != 0;
    const struct cell cell = {
        .label = box->title,
        .name = scene_printf(canvas->scene, "%s %s%s%s", view->machine->kinds.item[device->kind],
                             device->name, has_address ? " at " : "", has_address ? device->pci : ""),
        .occupancy = view->devices[box->index],
        .sign =
            strings_find(&view->usage.drains->devices, device_key(device)) == NONE ? SIGN_FREE : SIGN_DRAINED,
    };

    svg_rect(&canvas->svg, box->rect, RADIUS, box->parent->parent->kind == BOX_DEVICE ? "free" : "device");
    paint_cell(canvas, box->rect, RADIUS, &cell);
    if (cell.occupancy.remote)
        paint_sign(canvas, box->rect, RADIUS, SIGN_REMOTE);
    else if (cell.occupancy.holder)
        svg_rect(&canvas->svg, box->rect, RADIUS, is_planned(&cell.occupancy) ? "planned" : "edge");
}

static void paint_frame(struct canvas *canvas, const struct box *box)
{
    static const char *const classes[] = {
        [BOX_HOST] = "host", [BOX_GROUP] = "group",        [BOX_SOCKET] = "socket", [BOX_CACHE] = "cache",
        [BOX_NODE] = "node", [BOX_DEVICE_GROUP] = "group", [BOX_DEVICE] = "device"};
    bool major = box->kind == BOX_HOST || box->kind == BOX_NODE;
    bool minor = box->kind == BOX_CACHE || box->kind == BOX_DEVICE_GROUP || box->kind == BOX_DEVICE;
    struct rect title = box_title_rect(box);
    int baseline = title.y + FONT_PLAIN - 1;

    svg_rect(&canvas->svg, box->rect, 4, classes[box->kind]);
    svg_label(&canvas->svg, (struct point){title.x, baseline},
              major   ? "bold"
              : minor ? "small faint"
                      : "faint",
              box->title);
    if (box->detail)
        svg_label(&canvas->svg, (struct point){title.x + title.width, baseline}, "small faint end",
                  box->detail);
}

/* The numbers of the findings about a node's memory or CPUs, on its upper edge. */
static void paint_badges(struct canvas *canvas, const berth_machine *machine, const struct box *box)
{
    struct point at = {box->rect.x + box->rect.width - 2 * BADGE_RADIUS, box->rect.y};
    struct idset cpus;

    machine_node_cpus(machine, box->index, &cpus);
    for (int i = 0, shown = 0; i < canvas->scene->finding_count && shown < MAX_BADGES; i++) {
        const struct drawn_finding *finding = &canvas->scene->findings[i];

        if (!idset_has(&finding->nodes, machine->nodes[box->index].id) &&
            !idset_overlaps(&finding->cpus, &cpus))
            continue;
        paint_badge(canvas, at, i);
        at.x -= 2 * BADGE_RADIUS + 2;
        shown++;
    }
}

void paint_boxes(struct canvas *canvas, const struct host_view *view, const struct box *root)
{
    for (const struct box *box = root; box; box = box_after(box)) {
        if (box->kind == BOX_CORE)
            paint_core(canvas, view, box);
        else if (box->kind == BOX_UNIT)
            paint_unit(canvas, view, box);
        else if (box->kind == BOX_POOL)
            paint_pool(canvas, view, box);
        else if (box->kind != BOX_FLOW)
            paint_frame(canvas, box);
        if (box->kind == BOX_NODE)
            paint_badges(canvas, view->machine, box);
    }
}
