/* What lies within a node: its memory, its cores, and the sockets and caches that are not drawn around it. */
#include "report/picture/canvas.h"

enum { CORE_GAP = 3, INNER_GAP = 6, INNER_ROW = 600, MAX_DETAIL = 220 };

struct cores {
    const struct core *first;
    int count;
};

int cell_width(const struct scene *scene, const char *label)
{
    enum { MARGINS = 8, LETTER = 8 };
    size_t letters = scene->holder_count ? strlen(scene->holders[scene->holder_count - 1].letters) : 1;

    return svg_width(label, FONT_SMALL) + MARGINS + LETTER * (int)letters;
}

static int core_width(struct scene *scene, const berth_machine *machine)
{
    int last_cpu = 10;

    idset_foreach (cpu, &machine->cpus)
        last_cpu = MAX(last_cpu, cpu);
    return cell_width(scene, number_text(last_cpu).text);
}

/* Hosts with many nodes get narrow ones, so that many fit in a row. */
static int cores_in_a_row(const berth_machine *machine, int count)
{
    if (count > 32)
        return 16;
    if (count <= 8 && machine->node_count > 8)
        return 4;
    return count % 10 ? 8 : 10;
}

static void add_cores(struct scene *scene, const berth_machine *machine, struct box *parent,
                      struct cores cores)
{
    int width = core_width(scene, machine);
    struct box *flow =
        box_add(&scene->arena, parent,
                (struct box){.kind = BOX_FLOW,
                             .widest_row = cores_in_a_row(machine, cores.count) * (width + CORE_GAP),
                             .gap = CORE_GAP});

    for (const struct core *core = cores.first; core < cores.first + cores.count; core++)
        box_add(&scene->arena, flow,
                (struct box){.kind = BOX_CORE,
                             .index = (int)(core - machine->cores),
                             .rect = {.width = width, .height = core->cpu_count * CELL_HEIGHT}});
}

static int index_in(enum box_kind kind, const struct core *core)
{
    return kind == BOX_SOCKET ? core->socket : core->l3;
}

static bool is_drawn_around(const struct box *box, enum box_kind kind)
{
    while (box && box->kind != kind)
        box = box->parent;
    return box != NULL;
}

/* The first of `cores` that share a socket or a cache. */
static struct cores first_run(struct cores cores, enum box_kind kind)
{
    struct cores run = {cores.first, 1};

    while (run.count < cores.count && index_in(kind, &cores.first[run.count]) == index_in(kind, cores.first))
        run.count++;
    return run;
}

static struct box describe_run(struct scene *scene, const berth_machine *machine, struct cores run,
                               enum box_kind kind)
{
    int index = index_in(kind, run.first);
    int all = 0;

    for (int core = 0; core < machine->core_count; core++)
        all += index_in(kind, &machine->cores[core]) == index;
    return (struct box){
        .kind = kind,
        .index = index,
        .title = kind == BOX_SOCKET ? scene_printf(scene, "socket %d", machine->socket_ids[index])
                 : index == NONE    ? "no L3"
                                    : scene_printf(scene, "L3 %d", index),
        .detail = all > run.count && index != NONE ? "in part" : NULL,
    };
}

/* Groups the cores by socket, and then by cache. */
static void add_core_groups(struct scene *scene, const berth_machine *machine, struct box *parent,
                            struct cores cores, enum box_kind kind)
{
    bool needless = is_drawn_around(parent, kind) ||
                    (index_in(kind, cores.first) == NONE && first_run(cores, kind).count == cores.count);
    struct box *flow =
        needless ? NULL
                 : box_add(&scene->arena, parent,
                           (struct box){.kind = BOX_FLOW,
                                        .widest_row = machine->node_count > 8 ? INNER_ROW / 2 : INNER_ROW,
                                        .gap = INNER_GAP,
                                        .stretches = true});

    while (cores.count) {
        struct cores run = needless ? cores : first_run(cores, kind);
        struct box *box =
            needless ? parent : box_add(&scene->arena, flow, describe_run(scene, machine, run, kind));

        if (kind == BOX_SOCKET)
            add_core_groups(scene, machine, box, run, BOX_CACHE);
        else
            add_cores(scene, machine, box, run);
        cores = (struct cores){cores.first + run.count, cores.count - run.count};
    }
}

static void add_pools(struct scene *scene, const struct host_view *view, struct box *box)
{
    enum { LABEL_GAP = 10 };

    for (int pool = 0; pool < view->machine->pool_count; pool++) {
        if (!view->machine->nodes[box->index].installed[pool])
            continue;
        int width = svg_width(pool_name(scene, view, pool), FONT_SMALL) + LABEL_GAP +
                    svg_width(pool_usage(scene, view, box->index, pool), FONT_SMALL);
        box_add(&scene->arena, box,
                (struct box){.kind = BOX_POOL,
                             .index = box->index,
                             .pool = pool,
                             .rect = {.width = width, .height = POOL_HEIGHT}});
    }
}

static bool is_in_group_box(const struct box *box, int group)
{
    while (box && (box->kind != BOX_GROUP || box->index != group))
        box = box->parent;
    return box != NULL;
}

/* What the boxes around and within it do not tell. */
static const char *node_detail(struct scene *scene, const berth_machine *machine, const struct box *parent,
                               int node)
{
    const struct node *hardware = &machine->nodes[node];
    struct strbuf detail = {0};
    struct idset served = {0};
    int64_t pages = 0;

    for (int other = 0; other < machine->node_count; other++)
        if (machine->nodes[other].core_count && machine_serves(machine, node, other))
            idset_add(&served, machine->nodes[other].id);
    for (int pool = 0; pool < machine->pool_count; pool++)
        pages += hardware->installed[pool];
    if (!hardware->core_count)
        strbuf_printf(&detail, "%s, %s%s", memory_kind_names[hardware->kind],
                      idset_is_empty(&served) ? "no CPUs" : "for ",
                      idset_is_empty(&served) ? "" : idset_named("node", &served).text);
    else if (!pages)
        strbuf_add(&detail, "no memory");
    for (int group = 0; group < machine->groups.count; group++) {
        if (!idset_has(&machine->groups.item[group].nodes, hardware->id) || is_in_group_box(parent, group))
            continue;
        strbuf_separate(&detail, 0, ", ");
        strbuf_printf(&detail, "in %s", machine->groups.item[group].name);
    }
    const char *whole = arena_take(&scene->arena, &detail);
    return *whole ? svg_shortened(&scene->arena, whole, FONT_SMALL, MAX_DETAIL) : NULL;
}

struct box *frame_node(struct scene *scene, const struct host_view *view, struct box *parent, int node)
{
    const berth_machine *machine = view->machine;
    const struct node *hardware = &machine->nodes[node];
    struct box *box = box_add(&scene->arena, parent,
                              (struct box){.kind = BOX_NODE,
                                           .index = node,
                                           .title = scene_printf(scene, "node %d", hardware->id),
                                           .detail = node_detail(scene, machine, parent, node)});

    if (box)
        add_pools(scene, view, box);
    if (box && hardware->core_count)
        add_core_groups(scene, machine, box,
                        (struct cores){&machine->cores[hardware->first_core], hardware->core_count},
                        BOX_SOCKET);
    return box;
}
