/*
 * What lies around a host's nodes. A group, socket or L3 cache is drawn around the nodes that lie wholly in
 * it, and otherwise within each node, so that hardware which does not nest is still drawn truly.
 */
#include "report/picture/canvas.h"

enum level { LEVEL_GROUP, LEVEL_SOCKET, LEVEL_CACHE, LEVELS };

enum { HOST_ROW = 1400, LARGE_HOST_ROW = 1900, SOCKET_ROW = 1360, OUTER_GAP = 20, MAX_NAME = 320 };

struct host_frame {
    struct scene *scene;
    const struct host_view *view;
    int (*around)[LEVELS]; /* by node: what is drawn around it, or NONE */
    struct box **nodes;
};

static int first_group(const berth_machine *machine, int node)
{
    for (int group = 0; group < machine->groups.count; group++)
        if (idset_has(&machine->groups.item[group].nodes, machine->nodes[node].id))
            return group;
    return NONE;
}

/* NONE if it would cut through a socket. */
static int group_around(const berth_machine *machine, int node)
{
    int socket = machine->nodes[node].socket;
    int group = first_group(machine, node);

    for (int other = 0; other < machine->node_count && socket != NONE; other++)
        if (machine->nodes[other].socket == socket && machine->nodes[other].core_count &&
            first_group(machine, other) != group)
            return NONE;
    return group;
}

static int only_cache(const berth_machine *machine, int node)
{
    int found = NONE;

    for (int l3 = 0; l3 < machine->l3_count; l3++) {
        if (!machine_in_l3(machine, node, l3))
            continue;
        if (found != NONE)
            return NONE;
        found = l3;
    }
    return found;
}

/* Only a cache that several nodes with CPUs share. */
static int cache_around(const berth_machine *machine, int node)
{
    int l3 = only_cache(machine, node);
    int sharers = 0;

    for (int other = 0; other < machine->node_count && l3 != NONE; other++)
        sharers += machine->nodes[other].core_count && machine_in_l3(machine, other, l3) &&
                   machine->nodes[other].socket == machine->nodes[node].socket &&
                   only_cache(machine, other) == l3;
    return sharers > 1 ? l3 : NONE;
}

static void find_surroundings(struct host_frame *frame)
{
    const berth_machine *machine = frame->view->machine;

    for (int node = 0; node < machine->node_count; node++) {
        int first = 0;

        /* A node without CPUs is in no group, but stays with its socket. */
        while (first < node && (machine->nodes[node].socket == NONE || !machine->nodes[first].core_count ||
                                machine->nodes[first].socket != machine->nodes[node].socket))
            first++;
        frame->around[node][LEVEL_GROUP] = group_around(machine, first);
        frame->around[node][LEVEL_SOCKET] = machine->nodes[node].socket;
        frame->around[node][LEVEL_CACHE] = cache_around(machine, node);
    }
}

/* Whether more of the socket or cache is drawn elsewhere. */
static bool is_split(const struct host_frame *frame, enum level level, int index)
{
    const berth_machine *machine = frame->view->machine;

    for (const struct core *core = machine->cores; core < machine->cores + machine->core_count; core++)
        if ((level == LEVEL_SOCKET ? core->socket : core->l3) == index &&
            frame->around[core->node][level] != index)
            return true;
    return false;
}

static struct box describe(const struct host_frame *frame, enum level level, int index)
{
    struct scene *scene = frame->scene;
    const berth_machine *machine = frame->view->machine;
    struct box box = {.index = index};

    if (level == LEVEL_GROUP) {
        box.kind = BOX_GROUP;
        box.title =
            svg_shortened(&scene->arena, scene_printf(scene, "group %s", machine->groups.item[index].name),
                          FONT_PLAIN, MAX_NAME);
        return box;
    }
    box.kind = level == LEVEL_SOCKET ? BOX_SOCKET : BOX_CACHE;
    box.title = level == LEVEL_SOCKET ? scene_printf(scene, "socket %d", machine->socket_ids[index])
                                      : scene_printf(scene, "L3 %d", index);
    box.detail = is_split(frame, level, index) ? "in part" : NULL;
    return box;
}

static struct box *add_flow(const struct host_frame *frame, struct box *parent, int widest_row)
{
    return box_add(
        &frame->scene->arena, parent,
        (struct box){.kind = BOX_FLOW, .widest_row = widest_row, .gap = OUTER_GAP, .stretches = true});
}

/* The flow inside that group, socket or cache, which is added to `flow` if it is not there yet. */
static struct box *enter(const struct host_frame *frame, struct box *flow, enum level level, int index)
{
    static const enum box_kind kinds[LEVELS] = {BOX_GROUP, BOX_SOCKET, BOX_CACHE};

    box_foreach(box, flow) if (box->kind == kinds[level] && box->index == index) return box->first;
    struct box *box = box_add(&frame->scene->arena, flow, describe(frame, level, index));
    return box ? add_flow(frame, box, SOCKET_ROW) : NULL;
}

static bool is_within(const struct box *box, const struct box *outer)
{
    while (box && box != outer)
        box = box->parent;
    return box != NULL;
}

/* The smallest box around all the nodes of a locality. */
static struct box *box_around(const struct host_frame *frame, struct box *root,
                              const struct locality *locality)
{
    struct box *box = NULL;

    for (int node = 0; node < frame->view->machine->node_count && locality->known; node++) {
        if (!idset_has(&locality->nodes, frame->view->machine->nodes[node].id))
            continue;
        if (!box)
            box = frame->nodes[node];
        while (box != root && (box->kind == BOX_FLOW || !is_within(frame->nodes[node], box)))
            box = box->parent;
    }
    return box ? box : root;
}

static void add_locality(const struct host_frame *frame, struct box *root, int index)
{
    enum { NODE_ROW = 340, DEVICE_GAP = 6 };
    const berth_machine *machine = frame->view->machine;
    const struct locality *locality = &machine->localities[index];
    struct arena *arena = &frame->scene->arena;
    struct box *box = machine->node_count == 1 ? frame->nodes[0] : box_around(frame, root, locality);
    bool used = false;

    for (int device = 0; device < machine->device_count; device++)
        used |= machine->devices[device].locality == index;
    if (!used)
        return;
    const char *title = locality->known ? scene_printf(frame->scene, "devices of %s",
                                                       idset_named("node", &locality->nodes).text)
                                        : "devices of unknown locality";
    int widest_row = box->kind == BOX_NODE ? NODE_ROW : 2 * NODE_ROW;
    if (box->kind != BOX_NODE)
        box = box_add(arena, box, (struct box){.kind = BOX_DEVICE_GROUP, .title = title});
    box = box_add(arena, box, (struct box){.kind = BOX_FLOW, .widest_row = widest_row, .gap = DEVICE_GAP});
    if (box)
        frame_devices(frame->scene, frame->view, box, index);
}

static struct box describe_host(struct scene *scene, const struct host_view *view)
{
    const berth_machine *machine = view->machine;
    struct strbuf detail = {0};

    if (!view->in_cluster)
        return (struct box){.kind = BOX_FLOW, .gap = OUTER_GAP};
    if (view->hosts > 1)
        strbuf_printf(&detail, "%d hosts, each with ", view->hosts);
    strbuf_add_hardware_summary(&detail, machine);
    for (int i = 0; i < machine->partitions.count; i++)
        strbuf_printf(&detail, "%s%s", i ? ", " : "; in ", machine->partitions.item[i]);
    return (struct box){
        .kind = BOX_HOST,
        .title = svg_shortened(&scene->arena, view->name, FONT_PLAIN, MAX_NAME),
        .detail = svg_shortened(&scene->arena, arena_take(&scene->arena, &detail), FONT_SMALL, 2 * MAX_NAME),
    };
}

struct box *frame_host(struct scene *scene, const struct host_view *view)
{
    const berth_machine *machine = view->machine;
    struct box *root = box_add(&scene->arena, NULL, describe_host(scene, view));

    if (!root || view->folded)
        return root;
    struct host_frame frame = {
        .scene = scene,
        .view = view,
        .around = arena_alloc(&scene->arena, (size_t)machine->node_count, sizeof *frame.around),
        .nodes = arena_array(&scene->arena, struct box *, machine->node_count),
    };
    struct box *top = add_flow(&frame, root, machine->node_count > 16 ? LARGE_HOST_ROW : HOST_ROW);
    if (!top || !frame.around || !frame.nodes)
        return NULL;
    find_surroundings(&frame);
    for (int node = 0; node < machine->node_count; node++) {
        struct box *flow = top;

        for (enum level level = 0; level < LEVELS && flow; level++)
            if (frame.around[node][level] != NONE)
                flow = enter(&frame, flow, level, frame.around[node][level]);
        if (!flow || !(frame.nodes[node] = frame_node(scene, view, flow, node)))
            return NULL;
    }
    for (int locality = 0; locality < machine->locality_count; locality++)
        add_locality(&frame, root, locality);
    return scene->arena.failed ? NULL : root;
}
