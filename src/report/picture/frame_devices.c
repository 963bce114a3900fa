/* Devices as boxes: the VFs of a parent together, and all under their PCIe switch. */
#include "report/picture/canvas.h"

enum { UNIT_GAP = 3, UNITS_IN_A_ROW = 8, SWITCH_ROW = 320, SWITCH_GAP = 5, MAX_NAME = 190 };

static struct box *flow_in(struct scene *scene, struct box *parent, struct box box, int widest_row, int gap)
{
    return box_add(&scene->arena, box_add(&scene->arena, parent, box),
                   (struct box){.kind = BOX_FLOW, .widest_row = widest_row, .gap = gap});
}

/* The flow that the device goes into. */
static struct box *flow_for_device(struct scene *scene, struct box *flow, const struct device *device)
{
    if (device->inner_switch == NONE)
        return flow;
    box_foreach(box,
                flow) if (box->kind == BOX_DEVICE_GROUP && box->index == device->fabric) return box->first;
    return flow_in(scene, flow,
                   (struct box){.kind = BOX_DEVICE_GROUP, .index = device->fabric, .title = "PCIe switch"},
                   SWITCH_ROW, SWITCH_GAP);
}

static struct box unit(const struct scene *scene, int device, const char *label)
{
    return (struct box){.kind = BOX_UNIT,
                        .index = device,
                        .title = label,
                        .rect = {.width = cell_width(scene, label), .height = CELL_HEIGHT}};
}

static struct box named_unit(struct scene *scene, const berth_machine *machine, int index)
{
    const struct device *device = &machine->devices[index];
    const char *kind = machine->kinds.item[device->kind];
    bool names_kind = strncmp(device->name, kind, strlen(kind)) == 0;
    const char *label = names_kind ? device->name : scene_printf(scene, "%s %s", kind, device->name);
    struct box box = unit(scene, index, svg_shortened(&scene->arena, label, FONT_SMALL, MAX_NAME));

    box.rect.width += 4;
    box.rect.height += 4;
    return box;
}

static void add_vf_group(struct scene *scene, const berth_machine *machine, struct box *flow, int first,
                         int end)
{
    const struct device *vf = &machine->devices[first];
    int width = cell_width(scene, number_text(end - first - 1).text);
    const char *title =
        scene_printf(scene, "VFs %s %s", vf->parent ? "of" : "from", vf->parent ? vf->parent : vf->name);
    struct box *vf_group = box_add(
        &scene->arena, flow,
        (struct box){.kind = BOX_DEVICE, .title = svg_shortened(&scene->arena, title, FONT_PLAIN, MAX_NAME)});
    struct box *units = box_add(
        &scene->arena, vf_group,
        (struct box){.kind = BOX_FLOW, .widest_row = UNITS_IN_A_ROW * (width + UNIT_GAP), .gap = UNIT_GAP});

    for (int device = first; device < end; device++) {
        struct box box = unit(scene, device, scene_printf(scene, "%d", device - first));

        box.rect.width = width;
        box_add(&scene->arena, units, box);
    }
}

void frame_devices(struct scene *scene, const struct host_view *view, struct box *flow, int locality)
{
    const berth_machine *machine = view->machine;

    for (int first = 0, end; first < machine->device_count; first = end) {
        const struct device *device = &machine->devices[first];

        end = vf_group_end(machine, first);
        if (device->locality != locality)
            continue;
        struct box *parent = flow_for_device(scene, flow, device);
        if (end - first > 1)
            add_vf_group(scene, machine, parent, first, end);
        else
            box_add(&scene->arena, parent, named_unit(scene, machine, first));
    }
}
